import java.io.File;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.shade.org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServer;
import org.apache.storm.spout.ShellSpout;
import org.apache.storm.task.ShellBolt;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.FailedException;
import org.apache.storm.topology.IRichBolt;
import org.apache.storm.topology.IRichSpout;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;

/** Runs a Go spout, a Go bolt and a Java bolt in a row, until standard input ends. The argument is the Go program. */
public class GoInStorm {
    public static class GoSpout extends ShellSpout implements IRichSpout {
        GoSpout(String... command) { super(command); changeChildCWD(false); }
        public void declareOutputFields(OutputFieldsDeclarer d) { d.declare(new Fields("n")); }
        public Map<String, Object> getComponentConfiguration() { return null; }
    }

    public static class GoBolt extends ShellBolt implements IRichBolt {
        GoBolt(String... command) { super(command); changeChildCWD(false); }
        public void declareOutputFields(OutputFieldsDeclarer d) {
            d.declare(new Fields("n", "big", "half"));
            d.declareStream("notes", true, new Fields("note"));
        }
        public Map<String, Object> getComponentConfiguration() { return Map.of(Config.TOPOLOGY_TICK_TUPLE_FREQ_SECS, 1); }
    }

    public static class Print extends BaseBasicBolt {
        private boolean failed;

        public void execute(Tuple t, BasicOutputCollector out) {
            if (!failed && t.getValue(0).toString().equals("7")) {
                failed = true;
                throw new FailedException();
            }
            System.out.println("java got " + t.getSourceStreamId() + " " + t.getValues());
        }
        public void declareOutputFields(OutputFieldsDeclarer d) { }
    }

    public static void main(String[] args) throws Exception {
        TopologyBuilder builder = new TopologyBuilder();
        builder.setSpout("numbers", new GoSpout(args[0], "as", "counter", "20", "2"));
        builder.setBolt("go", new GoBolt(args[0], "as", "widener")).shuffleGrouping("numbers");
        builder.setBolt("print", new Print()).fieldsGrouping("go", new Fields("n")).directGrouping("go", "notes");
        Config conf = new Config();
        conf.setMaxSpoutPending(5);
        // The ZooKeeper that a LocalCluster starts by itself would listen on every interface.
        File data = new File("zookeeper");
        ServerCnxnFactory zooKeeper = ServerCnxnFactory.createFactory(new InetSocketAddress("127.0.0.1", 0), 0);
        zooKeeper.startup(new ZooKeeperServer(data, data, 2000));
        LocalCluster cluster = new LocalCluster.Builder()
            .withDaemonConf(Config.STORM_ZOOKEEPER_SERVERS, List.of("127.0.0.1"))
            .withDaemonConf(Config.STORM_ZOOKEEPER_PORT, zooKeeper.getLocalPort())
            .build();
        cluster.submitTopology("go-in-storm", conf, builder.createTopology());
        System.in.readAllBytes();
        Runtime.getRuntime().halt(0);
    }
}
