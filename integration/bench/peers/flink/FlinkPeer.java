import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.ObjLongConsumer;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.runtime.checkpoint.OperatorState;
import org.apache.flink.runtime.state.hashmap.HashMapStateBackend;
import org.apache.flink.state.api.OperatorIdentifier;
import org.apache.flink.state.api.SavepointReader;
import org.apache.flink.state.api.functions.KeyedStateReaderFunction;
import org.apache.flink.state.api.runtime.SavepointLoader;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.table.functions.TableFunction;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.BigIntType;
import org.apache.flink.table.types.logical.VarCharType;
import org.apache.flink.util.Collector;

/** Flink in streaming mode, through DataStream and through SQL. The table is the keyed state in the last checkpoint. */
public abstract class FlinkPeer implements Job.Engine {
    private static final TypeInformation<Tuple2<String, Long>> AMOUNT = Types.TUPLE(Types.STRING, Types.LONG);
    private static final Queue<Tuple2<String, Long>> DUMPED = new ConcurrentLinkedQueue<>();
    static final Map<String, String> LOOPBACK = Map.of(
        "rest.address", "127.0.0.1", "rest.bind-address", "127.0.0.1",
        "jobmanager.rpc.address", "127.0.0.1", "jobmanager.bind-host", "127.0.0.1",
        "taskmanager.host", "127.0.0.1", "taskmanager.bind-host", "127.0.0.1");

    /** Builds the job, and returns the stream that leaves its one keyed operator. */
    abstract DataStream<?> sums(StreamExecutionEnvironment env, Job job);

    abstract StateReader<?, ?> reader(Job job);

    @Override
    public void run(Job job) throws Exception {
        Configuration conf = Configuration.fromMap(LOOPBACK);
        conf.setString("execution.runtime-mode", "STREAMING");
        conf.setString("pipeline.object-reuse", "true");
        conf.setString("state.backend.type", "hashmap");
        conf.setString("heartbeat.timeout", "10min"); // For a busy machine.
        conf.setString("restart-strategy.type", "none");
        conf.setString("execution.checkpointing.mode", "EXACTLY_ONCE");
        conf.setString("execution.checkpointing.interval", "1s");
        conf.setString("execution.checkpointing.min-pause", "1s"); // Or large ones would follow each other with no gap.
        conf.setString("execution.checkpointing.dir", job.state().resolve("checkpoints").toUri().toString());
        StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(Job.CORES, conf);
        sums(env, job).transform("end", Types.VOID, new End<>(job.state().toString()));
        env.execute();
    }

    @Override
    public void dump(Job job, ObjLongConsumer<String> table) throws Exception {
        String checkpoint = job.state().resolve("last").toString();
        OperatorState keyed = SavepointLoader.loadSavepointMetadata(checkpoint).getOperatorStates().stream()
            .filter(operator -> operator.getStates().stream().anyMatch(task -> task.getManagedKeyedState().hasState()))
            .findAny().orElseThrow();
        StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(Job.CORES, Configuration.fromMap(LOOPBACK));
        reader(job).read(SavepointReader.read(env, checkpoint, new HashMapStateBackend()), keyed.getOperatorID().toHexString())
            .map(row -> DUMPED.add(row), Types.BOOLEAN);
        env.execute();
        DUMPED.forEach(row -> table.accept(row.f0, row.f1));
    }

    public static final class Streams extends FlinkPeer {
        public static void main(String[] args) {
            Job.main(args, Streams::new);
        }

        @Override
        DataStream<?> sums(StreamExecutionEnvironment env, Job job) {
            Parser parser = new Parser(job.workload(), job.campaigns());
            FileSource<String> files = FileSource
                .forRecordStreamFormat(new TextLineInputFormat(), new org.apache.flink.core.fs.Path(job.input().toUri())).build();
            DataStream<String> lines = env.fromSource(files, WatermarkStrategy.noWatermarks(), "lines");
            // Between two checkpoints spend seldom repeats a key, so combining it would only add work.
            DataStream<Tuple2<String, Long>> amounts = job.workload() == Job.Workload.spend
                ? lines.flatMap((line, out) -> parser.parse(line, (key, amount) -> out.collect(Tuple2.of(key, amount))), AMOUNT)
                : lines.transform("combine", AMOUNT, new Combine(parser));
            return amounts.keyBy(amount -> amount.f0, Types.STRING).process(new Add());
        }

        @Override
        StateReader<?, ?> reader(Job job) {
            return new StateReader<>(Types.STRING, new ValueStateDescriptor<>("sum", Types.LONG), Tuple2::of);
        }
    }

    /** Sums before the shuffle, which DataStream leaves to its users. It is empty at each barrier, so it needs no state. */
    private static final class Combine extends AbstractStreamOperator<Tuple2<String, Long>>
            implements OneInputStreamOperator<String, Tuple2<String, Long>> {
        private final Parser parser;
        private final Map<String, long[]> sums = new HashMap<>();

        Combine(Parser parser) {
            this.parser = parser;
        }

        @Override
        public void processElement(StreamRecord<String> line) {
            parser.parse(line.getValue(), (key, amount) -> sums.computeIfAbsent(key, unseen -> new long[1])[0] += amount);
        }

        @Override
        public void prepareSnapshotPreBarrier(long checkpoint) {
            finish();
        }

        @Override
        public void finish() {
            sums.forEach((key, sum) -> output.collect(new StreamRecord<>(Tuple2.of(key, sum[0]))));
            sums.clear();
        }
    }

    private static final class Add extends KeyedProcessFunction<String, Tuple2<String, Long>, Void> {
        private transient ValueState<Long> sum;

        @Override
        public void open(OpenContext context) {
            sum = getRuntimeContext().getState(new ValueStateDescriptor<>("sum", Types.LONG));
        }

        @Override
        public void processElement(Tuple2<String, Long> amount, Context context, Collector<Void> out) throws IOException {
            Long before = sum.value();
            sum.update(before == null ? amount.f1 : before + amount.f1);
        }
    }

    public static final class Sql extends FlinkPeer {
        public static void main(String[] args) {
            Job.main(args, Sql::new);
        }

        @Override
        DataStream<?> sums(StreamExecutionEnvironment env, Job job) {
            StreamTableEnvironment sql = StreamTableEnvironment.create(env);
            sql.getConfig()
                .set("table.exec.mini-batch.enabled", "true")
                .set("table.exec.mini-batch.allow-latency", "1s")
                .set("table.exec.mini-batch.size", "1000000")
                .set("table.optimizer.agg-phase-strategy", "TWO_PHASE");
            sql.createTemporarySystemFunction("campaign_of", new CampaignOf(job.campaigns()));
            sql.createTemporarySystemFunction("words_of", new WordsOf());
            boolean ads = job.workload() == Job.Workload.ads;
            sql.executeSql("CREATE TABLE records (%s) WITH ('connector' = 'filesystem', 'format' = '%s', 'path' = '%s')".formatted(
                ads ? "ad_id STRING, event_type STRING, event_time STRING" : "line STRING", ads ? "json" : "raw",
                job.input().toString().replace("'", "''")));
            Table sums = sql.sqlQuery(switch (job.workload()) {
                case words -> "SELECT word, COUNT(*) FROM records, LATERAL TABLE(words_of(line)) AS words (word) GROUP BY word";
                case spend -> """
                    SELECT payer, SUM(cents)
                    FROM (SELECT SPLIT_INDEX(line, ',', 0) AS payer, CAST(SPLIT_INDEX(line, ',', 1) AS BIGINT) AS cents FROM records)
                    GROUP BY payer""";
                case ads -> """
                    SELECT campaign, since, COUNT(*)
                    FROM (SELECT campaign_of(ad_id) AS campaign, CAST(event_time AS BIGINT) / %1$d * %1$d AS since
                          FROM records WHERE event_type = 'view')
                    GROUP BY campaign, since""".formatted(Job.WINDOW_MILLIS);
            });
            return sql.toChangelogStream(sums, Schema.derived(), ChangelogMode.upsert()); // So that nothing is retracted.
        }

        @Override
        StateReader<?, ?> reader(Job job) {
            ValueStateDescriptor<RowData> sums = new ValueStateDescriptor<>("accState", InternalTypeInfo.ofFields(new BigIntType()));
            return job.workload() == Job.Workload.ads
                ? new StateReader<>(InternalTypeInfo.ofFields(VarCharType.STRING_TYPE, new BigIntType()), sums,
                    (key, sum) -> Tuple2.of(key.getString(0) + " " + key.getLong(1), sum.getLong(0)))
                : new StateReader<>(InternalTypeInfo.ofFields(VarCharType.STRING_TYPE), sums,
                    (key, sum) -> Tuple2.of(key.getString(0).toString(), sum.getLong(0)));
        }
    }

    /** A little faster than UNNEST of the built-in SPLIT. */
    public static final class WordsOf extends TableFunction<String> {
        public void eval(String line) {
            Parser.words(line, (word, one) -> collect(word));
        }
    }

    /** A look-up in memory, since a join of two streams would keep every event. */
    public static final class CampaignOf extends ScalarFunction {
        private final Map<String, String> campaigns;

        CampaignOf(Map<String, String> campaigns) {
            this.campaigns = campaigns;
        }

        public String eval(String ad) {
            return campaigns.get(ad);
        }
    }

    /** Drops the job's output, works the clock, and keeps the last checkpoint, which Flink deletes when a job ends. */
    private static final class End<T> extends AbstractStreamOperator<Void> implements OneInputStreamOperator<T, Void> {
        private final String state;
        private boolean finished;
        private long firstComplete = Long.MAX_VALUE; // The first checkpoint that has all the input.

        End(String state) {
            this.state = state;
        }

        @Override
        public void open() {
            Clock.start();
        }

        @Override
        public void processElement(StreamRecord<T> update) {}

        @Override
        public void finish() {
            finished = true;
        }

        @Override
        public void prepareSnapshotPreBarrier(long checkpoint) {
            if (finished) {
                firstComplete = Math.min(firstComplete, checkpoint);
            }
        }

        @Override
        public void notifyCheckpointComplete(long checkpoint) throws IOException {
            Path last = Path.of(state, "last");
            if (checkpoint < firstComplete || getRuntimeContext().getTaskInfo().getIndexOfThisSubtask() > 0 || Files.exists(last)) {
                return;
            }
            Clock.stop();
            Files.createDirectory(last);
            for (Path file : Job.list(Path.of(state, "checkpoints", getRuntimeContext().getJobInfo().getJobId().toString(), "chk-" + checkpoint))) {
                Files.createLink(last.resolve(file.getFileName()), file);
            }
        }
    }

    /** Lists a checkpoint's keys of type K, with their values of type V. */
    static final class StateReader<K, V> extends KeyedStateReaderFunction<K, Tuple2<String, Long>> {
        interface ToRow<K, V> extends java.io.Serializable {
            Tuple2<String, Long> apply(K key, V value);
        }

        private final TypeInformation<K> keys;
        private final ValueStateDescriptor<V> values;
        private final ToRow<K, V> toRow;
        private transient ValueState<V> value;

        StateReader(TypeInformation<K> keys, ValueStateDescriptor<V> values, ToRow<K, V> toRow) {
            this.keys = keys;
            this.values = values;
            this.toRow = toRow;
        }

        DataStream<Tuple2<String, Long>> read(SavepointReader checkpoint, String operator) throws IOException {
            return checkpoint.readKeyedState(OperatorIdentifier.forUidHash(operator), this, keys, AMOUNT);
        }

        @Override
        public void open(OpenContext context) {
            value = getRuntimeContext().getState(values);
        }

        @Override
        public void readKey(K key, Context context, Collector<Tuple2<String, Long>> out) throws IOException {
            out.collect(toRow.apply(key, value.value()));
        }
    }
}
