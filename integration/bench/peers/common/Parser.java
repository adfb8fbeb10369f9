import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.util.Map;
import java.util.function.ObjLongConsumer;

/** Turns a line into keys with amounts to add: the user's code, for the APIs that take Java functions. */
record Parser(Job.Workload workload, Map<String, String> campaigns) implements Serializable {
    private static final JsonFactory JSON = new JsonFactory();

    void parse(String line, ObjLongConsumer<String> out) {
        switch (workload) {
            case words -> words(line, out);
            case spend -> payment(line, out);
            case ads -> view(line, out);
        }
    }

    static void words(String line, ObjLongConsumer<String> out) {
        for (int start = 0, end; start < line.length(); start = end + 1) {
            end = line.indexOf(' ', start);
            if (end < 0) {
                end = line.length();
            }
            out.accept(line.substring(start, end), 1);
        }
    }

    private static void payment(String line, ObjLongConsumer<String> out) {
        int comma = line.indexOf(',');
        out.accept(line.substring(0, comma), Long.parseLong(line, comma + 1, line.length(), 10));
    }

    private void view(String line, ObjLongConsumer<String> out) {
        String ad = null, type = null, time = null;
        try (JsonParser event = JSON.createParser(line)) {
            event.nextToken();
            for (String name; (name = event.nextFieldName()) != null; ) {
                event.nextToken();
                switch (name) {
                    case "ad_id" -> ad = event.getText();
                    case "event_type" -> type = event.getText();
                    case "event_time" -> time = event.getText();
                    default -> event.skipChildren();
                }
            }
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
        if ("view".equals(type)) {
            long millis = Long.parseLong(time);
            out.accept(campaigns.get(ad) + " " + (millis - millis % Job.WINDOW_MILLIS), 1);
        }
    }
}
