import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Semaphore;
import java.util.function.ObjLongConsumer;
import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.core.config.Configurator;
import org.apache.storm.Config;
import org.apache.storm.DaemonConfig;
import org.apache.storm.LocalCluster;
import org.apache.storm.generated.KillOptions;
import org.apache.storm.shade.org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServer;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.trident.TridentTopology;
import org.apache.storm.trident.operation.BaseFunction;
import org.apache.storm.trident.operation.TridentCollector;
import org.apache.storm.trident.operation.builtin.Sum;
import org.apache.storm.trident.spout.ITridentSpout;
import org.apache.storm.trident.state.StateFactory;
import org.apache.storm.trident.state.TransactionalValue;
import org.apache.storm.trident.state.map.IBackingMap;
import org.apache.storm.trident.state.map.TransactionalMap;
import org.apache.storm.trident.topology.TransactionAttempt;
import org.apache.storm.trident.tuple.TridentTuple;
import org.apache.storm.tuple.Fields;

/** Trident in one worker of a LocalCluster. Its state is transactional, but only in memory: no other peer is spared the disk. */
@SuppressWarnings("rawtypes") // As TransactionalMap's own signature is.
public final class TridentPeer implements Job.Engine {
    private static final int PATIENCE_SECONDS = 600; // So that a busy machine does not look like a failure.
    private static final List<Partition> PARTITIONS = new CopyOnWriteArrayList<>();
    private static final Semaphore COMMITTED = new Semaphore(0);

    private final LocalCluster cluster;

    public static void main(String[] args) {
        Job.main(args, TridentPeer::new);
    }

    private TridentPeer() throws Exception {
        Configurator.setRootLevel(Level.WARN);
        System.setProperty("zookeeper.forceSync", "no");
        // Left to start a ZooKeeper itself, the cluster would open its port to the network.
        File data = Job.directory("zookeeper").toFile();
        ServerCnxnFactory server = ServerCnxnFactory.createFactory(new InetSocketAddress("127.0.0.1", 0), 0);
        server.startup(new ZooKeeperServer(data, data, PATIENCE_SECONDS * 1000 / 2));
        cluster = new LocalCluster.Builder().withSupervisors(1).withDaemonConf(Map.of(
            Config.STORM_ZOOKEEPER_SERVERS, List.of("127.0.0.1"),
            Config.STORM_ZOOKEEPER_PORT, server.getLocalPort(),
            Config.STORM_ZOOKEEPER_SESSION_TIMEOUT, PATIENCE_SECONDS * 1000,
            Config.SUPERVISOR_WORKER_TIMEOUT_SECS, PATIENCE_SECONDS,
            DaemonConfig.NIMBUS_TASK_TIMEOUT_SECS, PATIENCE_SECONDS,
            DaemonConfig.NIMBUS_SUPERVISOR_TIMEOUT_SECS, PATIENCE_SECONDS,
            Config.STORM_LOCAL_HOSTNAME, "127.0.0.1")).build();
    }

    @Override
    public void run(Job job) throws Exception {
        String name = job.input().getFileName().toString();
        StateFactory state = (conf, metrics, index, count) -> {
            Partition partition = new Partition(new HashMap<>());
            PARTITIONS.add(partition);
            return TransactionalMap.build(partition);
        };
        // Bytes of each file. Large batches combine better, but those of spend only outlive the young heap.
        long batchBytes = job.workload() == Job.Workload.spend ? 256 << 10 : 4 << 20;
        Blocks spout = new Blocks(Job.list(job.input()).stream().map(Path::toFile).toList(), batchBytes);
        TridentTopology topology = new TridentTopology();
        topology.newStream(name, spout).parallelismHint(Job.CORES)
            .each(new Fields("lines"), new Parse(new Parser(job.workload(), job.campaigns())), new Fields("key", "amount"))
            .parallelismHint(Job.CORES)
            .groupBy(new Fields("key"))
            .persistentAggregate(state, new Fields("amount"), new Sum(), new Fields("sum")).parallelismHint(Job.CORES);

        PARTITIONS.clear();
        cluster.submitTopology(name, settings(), topology.build());
        COMMITTED.acquire();
        KillOptions now = new KillOptions();
        now.set_wait_secs(0);
        cluster.killTopologyWithOpts(name, now);
        Parse.awaitCleanup();
    }

    private static Config settings() {
        Config conf = new Config();
        conf.setNumWorkers(1);
        conf.setMaxSpoutPending(3);
        conf.setMessageTimeoutSecs(PATIENCE_SECONDS);
        conf.setStatsSampleRate(0.001);
        conf.put(Config.TOPOLOGY_TRIDENT_BATCH_EMIT_INTERVAL_MILLIS, 1);
        conf.put(Config.TOPOLOGY_DISABLE_LOADAWARE_MESSAGING, true);
        // The producers' batch size stays at one: with 1,000, spend stalled.
        conf.put(Config.TOPOLOGY_EXECUTOR_RECEIVE_BUFFER_SIZE, 1 << 20);
        // An idle executor sleeps at once, since spinning would take the cores from the busy ones.
        conf.put(Config.TOPOLOGY_BOLT_WAIT_PROGRESSIVE_LEVEL2_COUNT, 0);
        conf.put(Config.TOPOLOGY_BACKPRESSURE_WAIT_PROGRESSIVE_LEVEL2_COUNT, 0);
        return conf;
    }

    @Override
    public void dump(Job job, ObjLongConsumer<String> table) {
        for (Partition partition : PARTITIONS) {
            partition.sums.forEach((key, sum) -> table.accept((String) key, (Long) sum.getVal()));
        }
    }

    private record Partition(Map<Object, TransactionalValue> sums) implements IBackingMap<TransactionalValue> {
        @Override
        public List<TransactionalValue> multiGet(List<List<Object>> keys) {
            List<TransactionalValue> found = new ArrayList<>(keys.size());
            keys.forEach(key -> found.add(sums.get(key.get(0))));
            return found;
        }

        @Override
        public void multiPut(List<List<Object>> keys, List<TransactionalValue> values) {
            for (int i = 0; i < keys.size(); i++) {
                sums.put(keys.get(i).get(0), values.get(i));
            }
        }
    }

    private static final class Parse extends BaseFunction {
        private static final Semaphore CLEANED = new Semaphore(0);
        private final Parser parser;

        Parse(Parser parser) {
            this.parser = parser;
        }

        @Override
        public void execute(TridentTuple block, TridentCollector out) {
            ObjLongConsumer<String> emit = (key, amount) -> out.emit(List.of(key, amount));
            String lines = new String(block.getBinary(0), StandardCharsets.UTF_8);
            for (int start = 0, end; (end = lines.indexOf('\n', start)) >= 0; start = end + 1) {
                parser.parse(lines.substring(start, end), emit);
            }
        }

        @Override
        public void cleanup() {
            CLEANED.release();
        }

        /** Waits for a killed topology to stop, so that it does not run beside the next. */
        static void awaitCleanup() throws InterruptedException {
            CLEANED.acquire(Job.CORES);
        }
    }

    /**
     * A transactional spout: a txid always stands for the lines that start in the same range of each file.
     * A tuple holds many lines, because tuples from a spout cross a queue.
     */
    private record Blocks(List<File> files, long batchBytes) implements ITridentSpout<Long> {
        private static final int BLOCK_BYTES = 64 << 10;

        @Override
        public BatchCoordinator<Long> getCoordinator(String id, Map<String, Object> conf, TopologyContext context) {
            long last = 1 + files.stream().mapToLong(File::length).max().orElseThrow() / batchBytes;
            return new BatchCoordinator<>() {
                @Override
                public boolean isReady(long txid) {
                    return txid <= last;
                }

                @Override
                public Long initializeTransaction(long txid, Long previous, Long current) {
                    return (txid - 1) * batchBytes;
                }

                @Override
                public void success(long txid) {
                    if (txid == last) {
                        Clock.stop();
                        COMMITTED.release();
                    }
                }

                @Override
                public void close() {}
            };
        }

        @Override
        public Emitter<Long> getEmitter(String id, Map<String, Object> conf, TopologyContext context) {
            return new Emitter<>() {
                @Override
                public void emitBatch(TransactionAttempt attempt, Long offset, TridentCollector out) {
                    Clock.start();
                    for (int i = context.getThisTaskIndex(); i < files.size(); i += Job.CORES) {
                        emit(files.get(i), offset, out);
                    }
                }

                @Override
                public void success(TransactionAttempt attempt) {}

                @Override
                public void close() {}
            };
        }

        private void emit(File path, long offset, TridentCollector out) {
            try (RandomAccessFile file = new RandomAccessFile(path, "r")) {
                long end = nextLine(file, offset + batchBytes);
                for (long at = nextLine(file, offset); at < end; at = file.getFilePointer()) {
                    byte[] block = new byte[(int) (Math.min(end, nextLine(file, at + BLOCK_BYTES)) - at)];
                    file.seek(at);
                    file.readFully(block);
                    out.emit(List.of(block));
                }
            } catch (IOException failure) {
                throw new UncheckedIOException(failure);
            }
        }

        /** Returns where the first line starts that does not start before the offset, or else the file's length. */
        private static long nextLine(RandomAccessFile file, long offset) throws IOException {
            if (offset == 0) {
                return 0;
            }
            byte[] ahead = new byte[512];
            file.seek(offset - 1);
            for (int n; (n = file.read(ahead)) > 0; offset += n) {
                for (int i = 0; i < n; i++) {
                    if (ahead[i] == '\n') {
                        return offset + i;
                    }
                }
            }
            return file.length();
        }

        @Override
        public Map<String, Object> getComponentConfiguration() {
            return null;
        }

        @Override
        public Fields getOutputFields() {
            return new Fields("lines");
        }
    }
}
