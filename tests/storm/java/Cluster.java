package tests;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.Field;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.storm.LocalCluster;
import org.apache.storm.ProcessSimulator;
import org.apache.storm.daemon.worker.Worker;
import org.apache.storm.daemon.worker.WorkerState;
import org.apache.storm.executor.Executor;
import org.apache.storm.executor.spout.SpoutExecutor;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.hooks.BaseWorkerHook;
import org.apache.storm.shade.net.minidev.json.JSONValue;
import org.apache.storm.shade.org.apache.zookeeper.server.NIOServerCnxnFactory;
import org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServer;
import org.apache.storm.task.WorkerUserContext;
import org.apache.storm.thrift.TDeserializer;
import org.apache.storm.utils.Utils;

/** A LocalCluster that calls the test back on a loopback port, and answers each line of JSON with another. */
public final class Cluster {
    private static final String LOOPBACK = "127.0.0.1";
    private static final Map<String, Integer> WORKERS = new ConcurrentHashMap<>();

    /** Counts a topology's running workers. Nimbus forgets a killed topology before they have stopped. */
    public static final class Presence extends BaseWorkerHook {
        private String name;

        @Override
        public void start(Map<String, Object> conf, WorkerUserContext context) {
            name = (String) conf.get("topology.name");
            WORKERS.merge(name, 1, Integer::sum);
        }

        @Override
        public void shutdown() {
            WORKERS.merge(name, -1, Integer::sum);
        }
    }

    public static void main(String[] args) {
        try {
            serve(Integer.parseInt(args[0]), Integer.parseInt(args[1]));
        } catch (Throwable error) {
            error.printStackTrace();
        }
        Runtime.getRuntime().halt(1);
    }

    private static void serve(int port, int slots) throws Exception {
        LocalCluster cluster = new LocalCluster.Builder()
            .withSupervisors(1)
            .withPortsPerSupervisor(slots)
            .withDaemonConf("storm.zookeeper.servers", List.of(LOOPBACK))
            .withDaemonConf("storm.zookeeper.port", zookeeper())
            .withDaemonConf("storm.local.hostname", LOOPBACK)
            .withDaemonConf("storm.metricstore.class", "org.apache.storm.metricstore.NoOpMetricStore")
            .withDaemonConf("storm.daemon.metrics.reporter.plugins", List.of())
            .withDaemonConf("supervisor.worker.shutdown.sleep.secs", 1)
            .withDaemonConf("topology.enable.message.timeouts", true)
            .build();
        try (Socket test = new Socket(LOOPBACK, port)) {
            BufferedReader requests = new BufferedReader(new InputStreamReader(test.getInputStream(), UTF_8));
            PrintStream answers = new PrintStream(test.getOutputStream(), true, UTF_8);
            for (String line; (line = requests.readLine()) != null;) {
                Map<String, Object> answer = new HashMap<>();
                try {
                    answer.put("result", obey(cluster, Utils.parseJson(line)));
                } catch (Exception error) {
                    error.printStackTrace();
                    answer.put("error", error.toString());
                }
                answers.println(JSONValue.toJSONString(answer));
            }
        }
    }

    /** LocalCluster's own ZooKeeper would listen on every interface. */
    private static int zookeeper() throws Exception {
        File folder = new File("zookeeper");
        NIOServerCnxnFactory listener = new NIOServerCnxnFactory();
        listener.configure(new InetSocketAddress(LOOPBACK, 0), 0);
        listener.startup(new ZooKeeperServer(folder, folder, 2000));
        return listener.getLocalPort();
    }

    private static Map<Worker, WorkerState> workers(String name) throws Exception {
        Map<Worker, WorkerState> found = new HashMap<>();
        for (Object worker : ProcessSimulator.getAllProcessHandles()) {
            WorkerState state = field(worker, "workerState");
            if (name.equals(state.getTopologyConf().get("topology.name"))) {
                found.put((Worker) worker, state);
            }
        }
        return found;
    }

    private static List<?> executors(Worker worker) throws Exception {
        return Cluster.<AtomicReference<List<?>>>field(worker, "executorsAtom").get();
    }

    /** How many of its workers have opened or prepared all their components. */
    private static int ready(String name) throws Exception {
        int ready = 0;
        for (Worker worker : workers(name).keySet()) {
            boolean isReady = true;
            for (Object each : executors(worker)) {
                isReady &= Cluster.<Executor>field(each, "executor").getOpenOrPrepareWasCalled().get();
            }
            ready += isReady ? 1 : 0;
        }
        return ready;
    }

    /** Storm gives a shell spout only 100 ms to answer before it closes its pipe, and a broken pipe halts the JVM. */
    private static void stopSpouts(Worker worker) throws Exception {
        for (Object each : executors(worker)) {
            if (field(each, "executor") instanceof SpoutExecutor) {
                for (Thread thread : Cluster.<List<Thread>>field(each, "threads")) {
                    thread.interrupt();
                    thread.join(10_000);
                }
            }
        }
    }

    /** Ends the worker that has that task, and starts another in its slot: a local supervisor would not. */
    private static List<Integer> crash(String name, int task) throws Exception {
        for (Map.Entry<Worker, WorkerState> each : workers(name).entrySet()) {
            Worker old = each.getKey();
            WorkerState state = each.getValue();
            if (state.getLocalTaskIds().contains(task)) {
                stopSpouts(old);
                ProcessSimulator.killProcess(state.getWorkerId());
                Worker worker = new Worker(
                    state.getConf(), field(old, "context"), state.getTopologyId(), field(old, "assignmentId"),
                    field(old, "supervisorPort"), state.getPort(), state.getWorkerId(),
                    field(old, "supervisorIfaceSupplier"));
                worker.start();
                ProcessSimulator.registerProcess(state.getWorkerId(), worker);
                return state.getLocalTaskIds();
            }
        }
        throw new IllegalArgumentException("no worker has task " + task);
    }

    @SuppressWarnings("unchecked")
    private static <T> T field(Object owner, String name) throws ReflectiveOperationException {
        Field field = owner.getClass().getDeclaredField(name);
        field.setAccessible(true);
        return (T) field.get(owner);
    }

    @SuppressWarnings("unchecked")
    private static Object obey(LocalCluster cluster, Map<String, Object> request) throws Exception {
        String name = (String) request.get("name");
        switch ((String) request.get("do")) {
            case "submit":
                StormTopology topology = new StormTopology();
                new TDeserializer().deserialize(topology, Base64.getDecoder().decode((String) request.get("thrift")));
                topology.add_to_worker_hooks(ByteBuffer.wrap(Utils.javaSerialize(new Presence())));
                cluster.submitTopology(name, (Map<String, Object>) request.get("conf"), topology);
                return null;
            case "kill":
                for (Worker worker : workers(name).keySet()) {
                    stopSpouts(worker);
                }
                cluster.killTopologyWithOpts(name, LocalCluster.KILL_NOW);
                return null;
            case "activate":
                cluster.activate(name);
                return null;
            case "deactivate":
                cluster.deactivate(name);
                return null;
            case "crash":
                return crash(name, ((Number) request.get("task")).intValue());
            case "ready":
                return ready(name);
            case "workers":
                return WORKERS.getOrDefault(name, 0);
            default:
                throw new IllegalArgumentException("unknown request: " + request.get("do"));
        }
    }
}
