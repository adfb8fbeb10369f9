package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/tine/tine/integration/programs/grind/digest"
)

var grind = workload{
	name: "grind", lines: 200_000, program: "grind", table: "counts", generator: paymentsOf(2e6, 0), key: textKey,
	loop: func(line []byte, counts map[string]*int64) { add(counts, []byte(digest.Of(string(line))), 1) },
}

// shape is a number of processes, with the cores of each.
type shape struct {
	name             string
	processes, cores int
	clustered        bool
}

var (
	oneWorker  = shape{"one one-core worker", 1, 1, true}
	twoWorkers = shape{"two one-core workers", 2, 1, true}
	oneProcess = shape{"one two-core process", 1, 2, false}
)

func measureCluster(s *session) error {
	dir, runs, scale := s.dir, s.runs, s.scale
	if len(allowedCores()) < 2 {
		return errors.New("the cluster needs two cores")
	}
	fmt.Printf("\ncluster: throughput, median of %d\n%-8s %-22s %10s %16s %6s\n", runs, "workload", "", "time", "lines a second", "ratio")
	if err := grind.compare(dir, runs, scale, oneWorker, twoWorkers); err != nil {
		return fmt.Errorf("grind: %w", err)
	}
	if err := wordsWorkload.compare(dir, runs, scale, oneProcess, twoWorkers); err != nil {
		return fmt.Errorf("words: %w", err)
	}
	if err := wordsWorkload.onRig(dir, nil, (*rig).measureGaps); err != nil {
		return fmt.Errorf("gaps: %w", err)
	}
	return measureTinyBatches(dir, max(20, int(1000*scale)))
}

// compare prints the throughput of each shape, and its ratio to that of the first.
func (w workload) compare(dir string, runs int, scale float64, shapes ...shape) error {
	w.lines = int(float64(w.lines) * scale)
	files, err := w.generate(dir)
	if err != nil {
		return err
	}
	want, err := plainLoop(files, w.loop)
	if err != nil {
		return err
	}
	times := make([][]time.Duration, len(shapes))
	for run := range runs * len(shapes) {
		i := run % len(shapes)
		if err := w.onRig(dir, files, func(r *rig) error {
			took, err := r.drain(shapes[i])
			if err != nil {
				return err
			}
			times[i] = append(times[i], took)
			return w.check(dir, r.redis.URL(), want)
		}); err != nil {
			return err
		}
	}
	for i, s := range shapes {
		took := median(times[i])
		fmt.Printf("%-8s %-22s %8.2f s %16.0f %6.2f\n", w.name, s.name, took, float64(w.lines)/took, median(times[0])/took)
	}
	return nil
}

// drain times the processes from the start of the first to the exit of the last.
func (r *rig) drain(s shape) (_ time.Duration, err error) {
	start, flags := time.Now(), []string{"--drain"}
	if s.clustered {
		flags = append(flags, "--etcd", r.etcd.URL())
	}
	for err == nil && len(r.workers) < s.processes {
		err = r.start(s.cores, flags...)
	}
	for err == nil && len(r.workers) > 0 {
		err = r.end(0, 0)
	}
	return time.Since(start), err
}
