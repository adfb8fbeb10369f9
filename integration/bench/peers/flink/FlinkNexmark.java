import java.io.IOException;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.graph.StreamGraph;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/**
 * Runs the Nexmark query in the file query.sql. That has any SET statements, a CREATE TABLE with
 * no options and only the fields that the query reads, and the query.
 */
public final class FlinkNexmark {
    private static final Map<String, String> SETTINGS = Map.ofEntries(
        Map.entry("execution.runtime-mode", "STREAMING"),
        Map.entry("pipeline.object-reuse", "true"),
        Map.entry("state.backend.type", "hashmap"),
        Map.entry("heartbeat.timeout", "10min"), // For a busy machine.
        Map.entry("pekko.ask.timeout", "10min"),
        Map.entry("restart-strategy.type", "none"),
        Map.entry("taskmanager.memory.managed.size", "512m"), // Window aggregates buffer their input there.
        Map.entry("table.local-time-zone", "UTC"),
        Map.entry("table.exec.mini-batch.enabled", "true"),
        Map.entry("table.exec.mini-batch.allow-latency", "1s"),
        Map.entry("table.exec.mini-batch.size", "1000000"),
        Map.entry("table.optimizer.agg-phase-strategy", "TWO_PHASE"));
    private static final Pattern SET = Pattern.compile("SET '(.+)' = '(.+)'");

    private static Writer changes; // It is static so that the tasks can reach it.

    /**
     * Runs the command line "SAMPLE INPUT [CHECKED COLUMN...]". It warms up on SAMPLE, and writes the time
     * for INPUT to the file "report". Then it writes some columns of the rows for CHECKED to the file "changes".
     */
    public static void main(String[] args) {
        Job.haltAfter(() -> measure(List.of(args)));
    }

    private static void measure(List<String> args) throws Exception {
        BlockFileSystem.register();
        MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
            .setConfiguration(settings()).withRandomPorts().setNumSlotsPerTaskManager(Job.CORES).build());
        cluster.start();
        cluster.executeJobBlocking(plan(args.get(0), FlinkNexmark::discard));

        JobGraph timed = plan(args.get(1), FlinkNexmark::discard);
        System.gc();
        Clock.start();
        cluster.executeJobBlocking(timed);
        Clock.stop();
        Files.writeString(Path.of("report"), Clock.figures() + "\n");

        if (args.size() > 2) {
            String[] columns = args.subList(3, args.size()).toArray(String[]::new);
            changes = Files.newBufferedWriter(Path.of("changes"));
            cluster.executeJobBlocking(plan(args.get(2),
                (sql, rows) -> sql.toChangelogStream(rows, Schema.newBuilder().build(), ChangelogMode.all())
                    .map(row -> write(row, columns), Types.BOOLEAN)));
            changes.close();
        }
    }

    private static Configuration settings() {
        Configuration conf = Configuration.fromMap(FlinkPeer.LOOPBACK);
        SETTINGS.forEach(conf::setString);
        return conf;
    }

    private static JobGraph plan(String input, BiConsumer<StreamTableEnvironment, Table> sink) throws IOException {
        StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(Job.CORES, settings());
        StreamTableEnvironment sql = StreamTableEnvironment.create(env);
        sql.createTemporarySystemFunction("all_greatest", AllGreatest.class);
        String script = Files.readString(Path.of("query.sql")).replaceAll("(?m)^--.*", "");
        for (String part : script.strip().split(";")) {
            String statement = part.strip();
            Matcher set = SET.matcher(statement);
            if (set.matches()) {
                sql.getConfig().set(set.group(1), set.group(2));
            } else if (statement.startsWith("CREATE TABLE")) {
                sql.executeSql("%s WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = '%s:%s')"
                    .formatted(statement, BlockFileSystem.SCHEME, input.replace("'", "''")));
            } else {
                sink.accept(sql, sql.sqlQuery(statement));
            }
        }
        StreamGraph graph = env.getStreamGraph();
        if (graph.getSourceIDs().size() != 1) {
            throw new IllegalStateException("the plan should read the input once:\n" + graph.getStreamingPlanAsJSON());
        }
        return graph.getJobGraph();
    }

    private static void discard(StreamTableEnvironment sql, Table rows) {
        sql.createStatementSet().add(rows.insertInto(TableDescriptor.forConnector("blackhole").build())).attachAsDataStream();
    }

    /** Writes "+" for a row or "-" for its retraction, and each column after a tab. Times are Unix milliseconds. */
    private static synchronized boolean write(Row row, String[] columns) throws IOException {
        changes.write(row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER ? "+" : "-");
        for (String column : columns) {
            Object value = row.getField(column);
            changes.write("\t" + (value instanceof LocalDateTime time ? time.toInstant(ZoneOffset.UTC).toEpochMilli() : value));
        }
        changes.write("\n");
        return true;
    }
}
