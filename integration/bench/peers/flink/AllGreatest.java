import java.util.Arrays;
import java.util.Optional;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.catalog.DataTypeFactory;
import org.apache.flink.table.functions.AggregateFunction;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.inference.CallContext;
import org.apache.flink.table.types.inference.TypeInference;
import org.apache.flink.types.Row;

/**
 * The aggregate all_greatest(score, row): the rows that share the greatest score. Flink's streaming
 * Top-N drops ties, and a join with the maximum would shuffle and keep every row.
 */
public final class AllGreatest extends AggregateFunction<Row[], Row> {
    // The fields of the accumulator.
    private static final int SCORE = 0;
    private static final int ROWS = 1;

    @Override
    public TypeInference getTypeInference(DataTypeFactory types) {
        return TypeInference.newBuilder()
            .accumulatorTypeStrategy(call -> Optional.of(DataTypes.ROW(DataTypes.BIGINT(), rowsOf(call))))
            .outputTypeStrategy(call -> Optional.of(rowsOf(call)))
            .build();
    }

    private static DataType rowsOf(CallContext call) {
        return DataTypes.ARRAY(call.getArgumentDataTypes().get(1));
    }

    @Override
    public Row createAccumulator() {
        return Row.of(Long.MIN_VALUE, new Row[0]);
    }

    public void accumulate(Row best, Long score, Row row) {
        long highest = best.getFieldAs(SCORE);
        if (score < highest) {
            return;
        }
        Row[] kept = getValue(best);
        Row[] rows = score > highest ? new Row[1] : Arrays.copyOf(kept, kept.length + 1);
        rows[rows.length - 1] = row;
        best.setField(SCORE, score);
        best.setField(ROWS, rows);
    }

    public void merge(Row best, Iterable<Row> others) {
        for (Row other : others) {
            for (Row row : getValue(other)) {
                accumulate(best, other.getFieldAs(SCORE), row);
            }
        }
    }

    @Override
    public Row[] getValue(Row best) {
        return best.getFieldAs(ROWS);
    }
}
