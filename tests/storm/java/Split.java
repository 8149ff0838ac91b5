package tests;

import java.util.HashMap;
import java.util.Map;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/** Emits each word of a line. It fails "flaky" twice before it takes it, and never answers "lost". */
public final class Split extends BaseRichBolt {
    private final Map<String, Integer> tries = new HashMap<>();
    private OutputCollector collector;

    @Override
    public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector collector) {
        this.collector = collector;
    }

    @Override
    public void execute(Tuple input) {
        if (input.getSourceStreamId().equals("__tick") || input.getString(0).equals("lost")) {
            return;
        }
        String line = input.getString(0);
        if (line.startsWith("flaky") && tries.merge(line, 1, Integer::sum) <= 2) {
            collector.fail(input);
            return;
        }
        for (String word : line.split(" ")) {
            collector.emit(input, new Values(word));
        }
        collector.ack(input);
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
        declarer.declare(new Fields("word"));
    }
}
