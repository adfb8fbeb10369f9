import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Measures from the first start to the last stop. It is static so that an engine's tasks can reach it. */
final class Clock {
    private record Reading(long nanos, long cpuNanos) {
        static Reading now() {
            return new Reading(System.nanoTime(), ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos());
        }
    }

    private static Reading started;
    private static Reading stopped;
    private static long peakBytes;

    static synchronized void reset() {
        started = stopped = null;
    }

    static synchronized void start() {
        if (started == null) {
            started = Reading.now();
        }
    }

    static synchronized void stop() {
        stopped = Reading.now();
        Path status = Path.of("/proc/self/status");
        if (!Files.exists(status)) {
            return;
        }
        try {
            peakBytes = 1024 * Long.parseLong(Files.readString(status).split("VmHWM:\\s*")[1].split(" ")[0]);
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    static synchronized String figures() {
        return (stopped.nanos - started.nanos) + " " + (stopped.cpuNanos - started.cpuNanos) + " " + peakBytes;
    }
}
