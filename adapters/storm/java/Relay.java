package activedata.storm;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.IOException;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A daemon thread that writes a worker's tallies to the standard input of `activedata stream relay`, and keeps that
 * process running. If it is missing or stuck only this thread waits, while the tallies fill up to their bounds.
 *
 * <p>Each line of JSON describes its task in full, so a new process needs nothing from the last.
 */
final class Relay implements Runnable {
    private static final Logger LOG = LoggerFactory.getLogger(Relay.class);
    private static final long PERIOD_MS = 250;
    private static final long FIRST_PAUSE_MS = 500;
    private static final long LONGEST_PAUSE_MS = 60_000;
    /** Storm gives a worker three seconds to shut down. */
    private static final long FAREWELL_MS = 500;
    /** By topology. A worker has one, but local mode runs many in one JVM. */
    private static final Map<String, Relay> RUNNING = new HashMap<>();

    private final String topology;
    private final List<String> command = new ArrayList<>();
    private final List<Tally> tallies = new CopyOnWriteArrayList<>();
    private final Thread thread = new Thread(this, "activedata-relay");
    private volatile boolean ending;

    private Relay(String topology, Object setting) {
        this.topology = topology;
        if (setting instanceof List) {
            ((List<?>) setting).forEach(word -> command.add(word.toString()));
        } else {
            command.addAll(List.of(setting == null ? "activedata" : setting.toString(), "stream", "relay"));
        }
    }

    static Relay join(String topology, Object command, Tally tally) {
        synchronized (RUNNING) {
            Relay relay = RUNNING.get(topology);
            if (relay == null) {
                relay = new Relay(topology, command);
                relay.thread.setDaemon(true);
                relay.thread.start();
                RUNNING.put(topology, relay);
            }
            relay.tallies.add(tally);
            return relay;
        }
    }

    /** The last task to leave waits a moment for the final counts to go out, since the JVM may be about to end. */
    void leave(Tally tally) {
        synchronized (RUNNING) {
            tally.stopped = true;
            if (!tallies.stream().allMatch(each -> each.stopped)) {
                return;
            }
            RUNNING.remove(topology, this);
            ending = true;
        }
        LockSupport.unpark(thread);
        try {
            thread.join(FAREWELL_MS);
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }

    @Override
    public void run() {
        for (long pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
            boolean lastTry = ending;
            long began = System.nanoTime();
            try {
                feed(new ProcessBuilder(command)
                    .redirectOutput(ProcessBuilder.Redirect.DISCARD)
                    .redirectError(ProcessBuilder.Redirect.INHERIT)
                    .start());
                return;
            } catch (IOException | RuntimeException error) {
                LOG.warn("The activedata relay is down, and will be tried again: {}", error.toString());
            }
            if (lastTry) {
                return;
            }
            if (TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - began) > LONGEST_PAUSE_MS) {
                pause = FIRST_PAUSE_MS;
            }
            rest(pause);
        }
    }

    /** Returns when every task has stopped. The process then finishes by itself, as it does if the JVM dies. */
    private void feed(Process process) throws IOException {
        try (OutputStream pipe = process.getOutputStream()) {
            while (!(ending && tallies.isEmpty())) {
                rest(PERIOD_MS);
                for (Tally tally : tallies) {
                    if (!process.isAlive()) {
                        throw new IOException("it ended with status " + process.exitValue());
                    }
                    boolean stopped = tally.stopped;
                    Map<String, Object> report = new HashMap<>(tally.take());
                    report.putAll(tally.description);
                    report.put("stopped", stopped);
                    pipe.write(json(report, new StringBuilder()).append('\n').toString().getBytes(US_ASCII));
                    pipe.flush();
                    if (stopped) {
                        tallies.remove(tally);
                    }
                }
            }
        } catch (IOException | RuntimeException error) {
            process.destroy();
            throw error;
        }
    }

    private void rest(long millis) {
        if (!ending) {
            LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(millis));
        }
    }

    /** Storm's own JSON library is shaded, and not the same one in all of 2.x. */
    private static StringBuilder json(Object value, StringBuilder out) {
        if (value instanceof Map) {
            int start = out.append('{').length();
            ((Map<?, ?>) value).forEach((name, each) ->
                json(each, json(name.toString(), out.append(out.length() > start ? "," : "")).append(':')));
            return out.append('}');
        }
        if (value instanceof List) {
            int start = out.append('[').length();
            ((List<?>) value).forEach(each -> json(each, out.append(out.length() > start ? "," : "")));
            return out.append(']');
        }
        if (value == null || value instanceof Number || value instanceof Boolean) {
            return out.append(value);
        }
        out.append('"');
        for (char each : value.toString().toCharArray()) {
            if (each < ' ' || each > '~' || each == '"' || each == '\\') {
                out.append("\\u").append(Integer.toHexString(0x10000 | each), 1, 5);
            } else {
                out.append(each);
            }
        }
        return out.append('"');
    }
}
