import static org.apache.spark.sql.functions.broadcast;
import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.expr;

import java.util.function.ObjLongConsumer;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.StreamingQuery;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.sql.types.StructType;

/** Structured Streaming with built-in functions. It takes the whole backlog as one batch, as it does by default. */
public final class SparkPeer implements Job.Engine {
    private final SparkSession spark = SparkSession.builder()
        .master("local[" + Job.CORES + "]")
        .config("spark.log.level", "WARN")
        .config("spark.ui.enabled", false)
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.sql.shuffle.partitions", Job.CORES)
        .config("spark.sql.files.maxPartitionBytes", "2g") // A task for each core, so that each combines the most.
        .config("spark.shuffle.compress", false)
        .getOrCreate();

    public static void main(String[] args) {
        Job.main(args, SparkPeer::new);
    }

    @Override
    public void run(Job job) throws Exception {
        StreamingQuery query = sums(job).writeStream().outputMode("update").format("noop")
            .option("checkpointLocation", job.state().toString()).trigger(Trigger.AvailableNow()).start();
        Clock.start();
        query.awaitTermination();
        Clock.stop();
    }

    private Dataset<Row> sums(Job job) {
        String input = job.input().toString();
        return switch (job.workload()) {
            case words -> spark.readStream().text(input).selectExpr("explode(split(value, ' ')) AS word").groupBy("word").count();
            case spend -> spark.readStream().schema("payer STRING, cents BIGINT").csv(input).groupBy("payer").sum("cents");
            case ads -> spark.readStream().schema("ad_id STRING, event_type STRING, event_time STRING").json(input)
                .where("event_type = 'view'")
                .join(broadcast(campaigns(job)), "ad_id")
                .groupBy(col("campaign_id"), expr("bigint(event_time) div %1$d * %1$d".formatted(Job.WINDOW_MILLIS)).as("start"))
                .count();
        };
    }

    private Dataset<Row> campaigns(Job job) {
        return spark.createDataFrame(
            job.campaigns().entrySet().stream().map(ad -> RowFactory.create(ad.getKey(), ad.getValue())).toList(),
            StructType.fromDDL("ad_id STRING, campaign_id STRING"));
    }

    @Override
    public void dump(Job job, ObjLongConsumer<String> table) {
        spark.read().format("statestore").load(job.state().toString()).toLocalIterator()
            .forEachRemaining(row -> table.accept(row.getStruct(0).mkString(" "), row.getStruct(1).getLong(0)));
    }
}
