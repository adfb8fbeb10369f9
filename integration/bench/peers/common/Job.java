import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.function.ObjLongConsumer;
import java.util.stream.Stream;

/** One run of a workload on the files in the directory input, with the directory state to write to. */
record Job(Workload workload, Map<String, String> campaigns, Path input, Path state) {
    enum Workload { words, spend, ads }

    static final int CORES = Runtime.getRuntime().availableProcessors();
    static final long WINDOW_MILLIS = 10_000;
    private static final int SAMPLE_LINES = 25_000; // Of each file.

    interface Engine {
        /** Processes all the input, and tells Clock of the first read and the last commit. */
        void run(Job job) throws Exception;

        /** Lists what the run committed. The two parts of a key of ads have a space between them. */
        void dump(Job job, ObjLongConsumer<String> table) throws Exception;
    }

    /** Runs the command line "WORKLOAD [CAMPAIGNS] FILE...", writes the file "report", and ends the JVM. */
    static void main(String[] args, Callable<Engine> start) {
        haltAfter(() -> measure(List.of(args), start.call()));
    }

    interface Work {
        void run() throws Exception;
    }

    /** Ends the JVM when the work is done or has failed, or sooner if the parent process ends. */
    static void haltAfter(Work work) {
        new Thread(Job::haltWithParent).start();
        try {
            work.run();
        } catch (Throwable failure) {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
        Runtime.getRuntime().halt(0);
    }

    private static void measure(List<String> args, Engine engine) throws Exception {
        Workload workload = Workload.valueOf(args.get(0));
        Map<String, String> campaigns = new HashMap<>();
        List<String> files = new ArrayList<>(args.subList(1, args.size()));
        if (workload == Workload.ads) {
            Files.readAllLines(Path.of(files.remove(0))).stream().skip(1)
                .map(row -> row.split(",")).forEach(row -> campaigns.put(row[0], row[1]));
        }
        Job sample = new Job(workload, campaigns, directory("sample"), directory("sample-state"));
        Job full = new Job(workload, campaigns, directory("full"), directory("full-state"));
        for (int i = 0; i < files.size(); i++) {
            Path file = Path.of(files.get(i));
            try (Stream<String> lines = Files.lines(file)) {
                Files.write(sample.input.resolve("part-" + i), lines.limit(SAMPLE_LINES).toList());
            }
            Files.createSymbolicLink(full.input.resolve("part-" + i), file);
        }
        engine.run(sample);
        System.gc();
        Clock.reset();
        engine.run(full);
        try (PrintWriter report = new PrintWriter(Files.newBufferedWriter(Path.of("report")))) {
            report.print(Clock.figures() + "\n");
            engine.dump(full, (key, sum) -> report.print(key + " " + sum + "\n"));
            if (report.checkError()) {
                throw new IOException("could not write the report");
            }
        }
    }

    static Path directory(String name) throws IOException {
        return Files.createDirectory(Path.of(name).toAbsolutePath());
    }

    static List<Path> list(Path directory) throws IOException {
        try (Stream<Path> files = Files.list(directory)) {
            return files.sorted().toList();
        }
    }

    private static void haltWithParent() {
        try {
            System.in.transferTo(OutputStream.nullOutputStream());
        } catch (IOException failure) {
            failure.printStackTrace();
        }
        Runtime.getRuntime().halt(1);
    }
}
