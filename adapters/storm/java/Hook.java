package activedata.storm;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.apache.storm.generated.ComponentObject;
import org.apache.storm.generated.GlobalStreamId;
import org.apache.storm.generated.JavaObject;
import org.apache.storm.generated.ShellComponent;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.hooks.ITaskHook;
import org.apache.storm.hooks.info.BoltAckInfo;
import org.apache.storm.hooks.info.BoltExecuteInfo;
import org.apache.storm.hooks.info.BoltFailInfo;
import org.apache.storm.hooks.info.EmitInfo;
import org.apache.storm.hooks.info.SpoutAckInfo;
import org.apache.storm.hooks.info.SpoutFailInfo;
import org.apache.storm.spout.CheckpointSpout;
import org.apache.storm.spout.ShellSpout;
import org.apache.storm.task.ShellBolt;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.utils.Utils;
import org.slf4j.LoggerFactory;

/**
 * Name this class in {@code topology.auto.task.hooks} to give a topology its life cycles in activedata.
 *
 * <p>Storm calls it on the executors' threads, where an exception would end the worker. So nothing here throws, and only
 * {@link #cleanup}, which runs once the executor has stopped, ever waits.
 */
public final class Hook implements ITaskHook {
    private Relay relay;
    /** Null for a task that is left alone. */
    private Tally tally;

    @Override
    public void prepare(Map<String, Object> conf, TopologyContext context) {
        String component = context.getThisComponentId();
        if (isStorms(component)) {
            return;
        }
        try {
            if (!isWatched(component, context)) {
                return;
            }
            Map<String, Object> settings = settingsOf(component, context);
            // A bolt can name a tuple only if it knows whose it is, and then must sample and name it as that spout does.
            List<String> spouts = spoutsAbove(component, context, new HashSet<>());
            String spout = spouts.size() == 1 && isWatched(spouts.get(0), context) ? spouts.get(0) : null;
            for (String name : List.of("activedata.sample", "activedata.hook.id", "activedata.hook.origin")) {
                settings.put(name, spout == null ? null : settingsOf(spout, context).get(name));
            }
            // What a bolt says of a tuple is stored with that tuple, so it must hide what the spout hides.
            if (spout != null && Tally.redacts(settingsOf(spout, context))) {
                settings.put("activedata.redact", true);
            }
            settings.values().removeIf(Objects::isNull);
            Tally counted = new Tally(settings, context, spout);
            relay = Relay.join(context.getStormId(), conf.get("activedata.hook.relay"), counted);
            tally = counted;
        } catch (Exception | LinkageError error) {
            LoggerFactory.getLogger(Hook.class).warn("activedata does not watch {}: {}", component, error.toString());
        }
    }

    /** Of a component or a stream. Storm's checkpoints, which pass through all bolts, have no system ids. */
    private static boolean isStorms(String id) {
        return Utils.isSystemId(id)
            || CheckpointSpout.CHECKPOINT_STREAM_ID.equals(id)
            || CheckpointSpout.CHECKPOINT_COMPONENT_ID.equals(id);
    }

    /** Storm gives a hook only the topology's settings. */
    private static Map<String, Object> settingsOf(String component, TopologyContext context) {
        Map<String, Object> settings = new HashMap<>(context.getConf());
        settings.putAll(Utils.parseJson(context.getComponentCommon(component).get_json_conf()));
        return settings;
    }

    private static List<String> spoutsAbove(String component, TopologyContext context, Set<String> seen) {
        List<String> spouts = new ArrayList<>();
        if (isStorms(component) || !seen.add(component)) {
            return spouts;
        }
        if (context.getRawTopology().get_spouts().containsKey(component)) {
            return List.of(component);
        }
        for (GlobalStreamId source : context.getSources(component).keySet()) {
            spouts.addAll(spoutsAbove(source.get_componentId(), context, seen));
        }
        return spouts;
    }

    /** A component in another language may report for itself, and nothing in the JVM can tell whether it does. */
    private static boolean isWatched(String component, TopologyContext context) throws ClassNotFoundException {
        Object wanted = settingsOf(component, context).get("activedata.hook.watch");
        if (wanted != null) {
            return Boolean.parseBoolean(wanted.toString());
        }
        StormTopology topology = context.getRawTopology();
        ComponentObject described = topology.get_spouts().containsKey(component)
            ? topology.get_spouts().get(component).get_spout_object()
            : topology.get_bolts().get(component).get_bolt_object();
        Object code = Utils.getSetComponentObject(described);
        Class<?> kind = code instanceof JavaObject
            ? Class.forName(((JavaObject) code).get_full_class_name())
            : code.getClass();
        return kind != ShellComponent.class
            && !ShellBolt.class.isAssignableFrom(kind)
            && !ShellSpout.class.isAssignableFrom(kind);
    }

    @Override
    public void emit(EmitInfo info) {
        if (tally != null && !isStorms(info.stream)) {
            tally.emitted(info.stream, info.values, info.outTasks);
        }
    }

    @Override
    public void spoutAck(SpoutAckInfo info) {
        if (tally != null) {
            tally.settled(info.messageId, true);
        }
    }

    @Override
    public void spoutFail(SpoutFailInfo info) {
        if (tally != null) {
            tally.settled(info.messageId, false);
        }
    }

    @Override
    public void boltExecute(BoltExecuteInfo info) {
        if (tally != null && !isStorms(info.tuple.getSourceStreamId())) {
            tally.executed(info.executeLatencyMs);
        }
    }

    @Override
    public void boltAck(BoltAckInfo info) {
        if (tally != null && !isStorms(info.tuple.getSourceStreamId())) {
            tally.answered(info.tuple, true);
        }
    }

    @Override
    public void boltFail(BoltFailInfo info) {
        if (tally != null && !isStorms(info.tuple.getSourceStreamId())) {
            tally.answered(info.tuple, false);
        }
    }

    @Override
    public void cleanup() {
        if (tally != null) {
            relay.leave(tally);
        }
    }
}
