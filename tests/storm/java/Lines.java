package tests;

import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.Iterator;
import java.util.Map;
import java.util.Queue;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Values;

/**
 * Emits (line, id) for each line of a file, and again if it fails. The id is PATH:NUMBER, from 1.
 *
 * <p>With the setting `turn` it emits only that many lines each time that it is activated. When all that it has emitted
 * are acked, it writes the seconds that they took to the file that the setting `done` names. Being deactivated
 * removes that file.
 */
public final class Lines extends BaseRichSpout {
    private final String path;
    private final Map<Object, String> pending = new HashMap<>();
    private final Queue<Object> failed = new ArrayDeque<>();
    private SpoutOutputCollector collector;
    private Iterator<String> lines;
    private String done;
    private long turn;
    private long left;
    private long number;
    private long began;

    public Lines(String path) {
        this.path = path;
    }

    @Override
    public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector collector) {
        this.collector = collector;
        done = (String) conf.get("done");
        turn = ((Number) conf.getOrDefault("turn", Long.MAX_VALUE)).longValue();
        try {
            lines = Files.lines(Path.of(path)).iterator();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    @Override
    public void activate() {
        left = turn;
        began = System.nanoTime();
    }

    @Override
    public void deactivate() {
        if (done != null) {
            new File(done).delete();
        }
    }

    @Override
    public void nextTuple() {
        Object id = failed.poll();
        if (id == null && hasMore()) {
            left--;
            id = path + ":" + ++number;
            pending.put(id, lines.next());
        }
        if (id != null) {
            collector.emit(new Values(pending.get(id), id), id);
        }
    }

    private boolean hasMore() {
        return left > 0 && lines.hasNext();
    }

    @Override
    public void ack(Object id) {
        pending.remove(id);
        if (pending.isEmpty() && !hasMore() && done != null) {
            try {
                Path partial = Files.writeString(Path.of(done + ".partial"), "" + (System.nanoTime() - began) / 1e9);
                Files.move(partial, Path.of(done), StandardCopyOption.ATOMIC_MOVE);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }

    @Override
    public void fail(Object id) {
        failed.add(id);
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
        declarer.declare(new Fields("line", "id"));
    }
}
