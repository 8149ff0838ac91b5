package tests;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.storm.LocalCluster;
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
                cluster.killTopologyWithOpts(name, LocalCluster.KILL_NOW);
                return null;
            case "activate":
                cluster.activate(name);
                return null;
            case "deactivate":
                cluster.deactivate(name);
                return null;
            case "workers":
                return WORKERS.getOrDefault(name, 0);
            default:
                throw new IllegalArgumentException("unknown request: " + request.get("do"));
        }
    }
}
