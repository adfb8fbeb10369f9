// Bench generates the workloads, and times the example programs beside a plain Go
// loop that does the same job with no framework and no durability. It checks every
// run's table against the loop's result. Then it measures queries under load,
// Storm tuples, and a cluster.
//
//	go run ./integration/bench [-runs 3] [-scale 1] [-dir DIR] [words] [spend] [ads] [queries] [tuples] [cluster]
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

func main() {
	runs := flag.Int("runs", 3, "runs of each program; the median time is reported")
	scale := flag.Float64("scale", 1, "share of the full number of lines and of tiny batches, and of the minute of queries")
	dir := flag.String("dir", "", "directory for the input and the state, where input is kept for the next time (default: a temporary one)")
	flag.Parse()
	if err := run(*dir, flag.Args(), *runs, *scale); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(dir string, names []string, runs int, scale float64) (err error) {
	if runs < 1 || scale <= 0 {
		return errors.New("-runs and -scale must be above zero")
	}
	if len(names) == 0 {
		for _, w := range workloads {
			names = append(names, w.name)
		}
		names = append(names, queries, tuples, cluster)
	}
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	if dir == "" {
		if dir, err = os.MkdirTemp("", "tine-bench"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	build := exec.Command("go", "build", "-o", dir+"/", module+"/examples/...", module+"/cmd/tine", module+"/integration/programs/grind")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the examples: %w: %s", err, out)
	}
	fmt.Printf("%s, %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	if len(chosen) > 0 {
		fmt.Printf("\nmedian of %d\n%-8s %10s %12s %10s %10s %12s %10s\n", runs, "workload", "lines", "plain loop", "Tine", "Tine/loop", "peak memory", "on Redis")
	}
	for _, w := range chosen {
		w.lines = int(float64(w.lines) * scale)
		if err := w.measure(dir, runs); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	if slices.Contains(names, queries) {
		if err := measureQueries(dir, max(time.Second, time.Duration(scale*float64(time.Minute)))); err != nil {
			return err
		}
	}
	if slices.Contains(names, tuples) {
		if err := measureTuples(dir, runs, scale); err != nil {
			return fmt.Errorf("tuples: %w", err)
		}
	}
	if slices.Contains(names, cluster) {
		return measureCluster(dir, runs, scale)
	}
	return nil
}

const (
	module  = "github.com/tine/tine"
	queries = "queries"
	tuples  = "tuples"
	cluster = "cluster"
)

func choose(names []string) (chosen []workload, err error) {
	for _, name := range names {
		i := slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })
		if i >= 0 {
			chosen = append(chosen, workloads[i])
		} else if name != queries && name != tuples && name != cluster {
			return nil, fmt.Errorf("there is no workload %q", name)
		}
	}
	return chosen, nil
}

// measure has the two take turns, so that a noisy machine affects both alike.
func (w workload) measure(dir string, runs int) error {
	files, err := w.generate(dir)
	if err != nil {
		return err
	}
	var loops, tines, onRedis []time.Duration
	var peak int64
	for range runs {
		start := time.Now()
		want, err := plainLoop(files, w.loop)
		if err != nil {
			return err
		}
		loops = append(loops, time.Since(start))
		runtime.GC() // Now, and not beside the next run.
		took, memory, err := w.onBolt(dir, files, want)
		if err != nil {
			return err
		}
		tines, peak = append(tines, took), max(peak, memory)
		if took, err = w.onRedis(dir, files, want); err != nil {
			return err
		}
		onRedis = append(onRedis, took)
	}
	loop, tine := median(loops), median(tines)
	fmt.Printf("%-8s %10d %10.2f s %8.2f s %10.2f %9d MB %8.2f s\n", w.name, w.lines, loop, tine, tine/loop, peak/1e6, median(onRedis))
	return nil
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return (times[(len(times)-1)/2] + times[len(times)/2]).Seconds() / 2
}
