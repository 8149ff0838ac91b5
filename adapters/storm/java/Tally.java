package activedata.storm;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.utils.ConfigUtils;

/**
 * What one task has done since the relay last took it: counts, and steps of the tuples that are sampled or failing.
 *
 * <p>A tuple is known by its message id, which a replay keeps. Storm tells a hook that id only with a spout's ack or
 * fail, so earlier steps are seen only where a field holds it too. The sample is chosen by the id's hash, so that tasks
 * in all workers choose the same tuples without a word between them.
 */
final class Tally {
    private static final int MAX_STEPS = 2_000;
    private static final int MAX_FATES = 200_000;
    private static final int MAX_FAILING = 10_000;
    private static final int MAX_TEXT = 1_000;

    final Map<String, Object> description;
    volatile boolean stopped;

    private final TopologyContext context;
    private final boolean isSpout;
    private final boolean hasAckers;
    private final boolean redacts;
    private final long timedOneIn;
    private final long sample;
    private final String idField;
    private final long beganNanos = System.nanoTime();
    private final long began = System.currentTimeMillis();
    /** Emitted, and neither acked nor failed, as of the last take. Only the relay's thread uses it. */
    private long pending;
    /** A stream on which a spout's tuple went to no task. Storm acks such a tuple at once. */
    private volatile String unread = "";

    // A bolt may emit and ack from threads of its own.
    private final AtomicLong emitted = new AtomicLong();
    private final AtomicLong executed = new AtomicLong();
    private final AtomicLong acked = new AtomicLong();
    private final AtomicLong failed = new AtomicLong();
    private final AtomicLong replayed = new AtomicLong();
    private final AtomicLong millis = new AtomicLong();
    private final AtomicLong dropped = new AtomicLong();
    private final BlockingQueue<Map<String, Object>> steps = new ArrayBlockingQueue<>(MAX_STEPS);
    /** Each id that is acked, and in a list each that fails. Null unless message ids name their input. */
    private final BlockingQueue<Object> fates;
    /** How often each message has failed, until it is acked. Only a spout's one thread uses it. */
    private final Map<Object, Integer> failing = new LinkedHashMap<>() {
        @Override
        protected boolean removeEldestEntry(Map.Entry<Object, Integer> eldest) {
            return size() > MAX_FAILING;
        }
    };

    /** `spout` is the one that all this task's tuples come from, or null. */
    Tally(Map<String, Object> conf, TopologyContext context, String spout) {
        this.context = context;
        isSpout = context.getThisComponentId().equals(spout);
        // Without ackers Storm acks each message as it is emitted, which says nothing of its fate.
        hasAckers = !context.getComponentTasks("__acker").isEmpty();
        timedOneIn = ConfigUtils.samplingRate(conf);
        redacts = redacts(conf);
        sample = Long.parseLong("" + conf.getOrDefault("activedata.sample", 1000));
        idField = hasAckers ? (String) conf.get("activedata.hook.id") : null;
        fates = isSpout && conf.containsKey("activedata.hook.origin") ? new ArrayBlockingQueue<>(MAX_FATES) : null;

        Map<String, Object> settings = new HashMap<>(conf);
        settings.keySet().removeIf(name -> !name.startsWith("activedata."));
        description = Map.of(
            "topology", "" + conf.get("topology.name"),
            "run", context.getStormId(),
            "component", context.getThisComponentId(),
            "task", context.getThisTaskId(),
            "spout", spout == null ? "" : spout,
            "timeout", context.maxTopologyMessageTimeout(),
            "settings", settings);
    }

    static boolean redacts(Map<String, Object> conf) {
        Object wanted = conf.get("activedata.redact");
        return wanted != null && !"false".equalsIgnoreCase(wanted.toString());
    }

    void emitted(String stream, List<Object> values, Collection<Integer> readers) {
        emitted.incrementAndGet();
        if (fates != null && (readers.isEmpty() || readers.contains(null))) {
            unread = stream;
        }
        if (isSpout && idField != null) {
            try {
                Object id = idIn(context.getThisOutputFields(stream), values);
                if (id != null && (isSampled(id) || failing.containsKey(id))) {
                    note("emitted", id, failing.getOrDefault(id, 0), values);
                }
            } catch (Throwable error) { // from the user's hashCode, equals or toString
                dropped.incrementAndGet();
            }
        }
    }

    void executed(Long latency) {
        executed.incrementAndGet();
        if (latency != null && latency > 0) { // Storm times only some, and gives null or -1 for the others
            millis.addAndGet(latency * timedOneIn);
        }
    }

    /** A bolt has acked or failed its input. */
    void answered(Tuple input, boolean well) {
        (well ? acked : failed).incrementAndGet();
        if (idField != null) {
            try {
                Object id = idIn(input.getFields(), input.getValues());
                if (id != null && (!well || isSampled(id))) {
                    note(well ? "processed" : "rejected", id, 0, input.getValues());
                }
            } catch (Throwable error) {
                dropped.incrementAndGet();
            }
        }
    }

    /** A spout has learnt the fate of a message's whole tree. */
    void settled(Object id, boolean well) {
        if (!hasAckers) {
            return;
        }
        try {
            Integer before = failing.isEmpty() ? null : failing.remove(id);
            int replays = before == null ? 0 : before;
            if (replays > 0) {
                replayed.incrementAndGet();
            }
            if (!well) {
                failing.put(id, replays + 1);
            }
            if (!well || replays > 0 || isSampled(id)) {
                note(well ? "acked" : "failed", id, replays, null);
            }
            if (fates != null && !fates.offer(well ? name(id) : List.of(name(id)))) {
                dropped.incrementAndGet();
            }
        } catch (Throwable error) {
            dropped.incrementAndGet();
        }
        (well ? acked : failed).incrementAndGet();
    }

    /** For the relay's thread. Nothing is taken twice, so a relay that dies may lose counts but never doubles them. */
    Map<String, Object> take() {
        List<Object> taken = new ArrayList<>();
        List<Object> ids = new ArrayList<>();
        // Counted before the fates are taken, and emissions after: so if none is pending, no fate is yet to come.
        long acks = acked.getAndSet(0);
        long fails = failed.getAndSet(0);
        steps.drainTo(taken);
        // One at a time, because drainTo would keep the spout out of the queue until all were copied.
        for (int left = fates == null ? 0 : fates.size(); left > 0; left--) {
            ids.add(fates.poll());
        }
        long emits = emitted.getAndSet(0);
        pending += emits - acks - fails;
        Map<String, Object> counts = Map.of(
            "emitted", emits,
            "executed", executed.getAndSet(0),
            "acked", acks,
            "failed", fails,
            "replayed", replayed.getAndSet(0),
            "unreported", dropped.getAndSet(0),
            "busy", millis.getAndSet(0) / 1000.0);
        // If the clock has been set back, a file that changed since may bear a time before `began`.
        long since = Math.min(began, System.currentTimeMillis() - (System.nanoTime() - beganNanos) / 1_000_000);
        return Map.of(
            "counts", counts, "steps", taken, "fates", ids, "pending", pending, "began", since, "unread", unread);
    }

    private Object idIn(Fields fields, List<Object> values) {
        return fields.contains(idField) ? values.get(fields.fieldIndex(idField)) : null;
    }

    private boolean isSampled(Object id) {
        // The multiplication scatters ids that count up in steps, which might else all miss, or all be taken.
        return sample > 0 && ((id.hashCode() * 0x9E3779B97F4A7C15L) >>> 32) % sample == 0;
    }

    /** Objects become text here and now, because their owner may change them once it has them back. */
    private void note(String step, Object id, int replays, List<Object> values) {
        if (steps.remainingCapacity() > 0) {
            String text = values == null || redacts ? "" : values.toString();
            Map<String, Object> noted = Map.of(
                "step", step, "id", name(id), "replays", replays, "sampled", isSampled(id),
                "values", text.substring(0, Math.min(text.length(), MAX_TEXT)));
            if (steps.offer(noted)) {
                return;
            }
        }
        dropped.incrementAndGet();
    }

    private static String name(Object id) {
        String text = id.toString();
        if (text.length() > MAX_TEXT) {
            throw new IllegalArgumentException("cut short, it might name another message");
        }
        return text;
    }
}
