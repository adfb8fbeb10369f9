package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"time"
)

// outcome is one run whose result was right. Its memory is zero if that is not measured.
type outcome struct {
	written int64 // Bytes, as the disk counts them.
	took    time.Duration
	cpu     time.Duration // Zero if it is not measured.
	memory  int64
}

// engine is a way to do a workload's job.
type engine struct {
	name   string
	isPeer bool
	run    func() (outcome, error)

	times  []time.Duration
	memory int64
}

// comparison has the plain loop first, and then Tine.
type comparison struct {
	workload
	engines []*engine
}

// compareEngines has them take turns, so that a noisy machine affects all alike.
func (w workload) compareEngines(s *session) error {
	w, files, err := s.input(w, 1)
	if err != nil {
		return err
	}
	var want map[string]*int64
	c := comparison{w, []*engine{
		{name: "plain loop", run: func() (_ outcome, err error) {
			start := time.Now()
			want, err = plainLoop(files, w.loop)
			return outcome{took: time.Since(start)}, err
		}},
		{name: "Tine", run: func() (outcome, error) { return w.onBolt(s.dir, files, want) }},
		{name: "Tine on Redis", run: func() (outcome, error) { return w.onRedis(s.dir, files, want) }},
	}}
	if s.peers && w.hasPeers {
		peers, err := w.peers(s, files, &want)
		if err != nil {
			return err
		}
		c.engines = append(c.engines, peers...)
	}
	for run := range s.runs * len(c.engines) {
		e := c.engines[run%len(c.engines)]
		if err := s.settle(files); err != nil {
			return err
		}
		o, err := e.run()
		if err != nil {
			return fmt.Errorf("%s: %w", e.name, err)
		}
		e.times, e.memory = append(e.times, o.took), max(e.memory, o.memory)
	}
	c.print()
	if s.peers && w.hasPeers {
		s.panels = append(s.panels, c.panel())
	}
	return nil
}

// settle gives every run the same start: the input in the file cache, and the machine done with
// the gigabytes that the last engine has written and freed.
func (s *session) settle(files []string) error {
	debug.FreeOSMemory()
	time.Sleep(time.Duration(min(1, s.scale) * float64(5*time.Second)))
	for _, path := range files {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, f)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (c comparison) print() {
	fmt.Printf("\n%s: %d lines, median of %d\n%-18s %9s %17s %14s %12s\n",
		c.name, c.lines, len(c.engines[0].times), "", "time", "range", "of Tine's time", "peak memory")
	for _, e := range c.engines {
		fmt.Printf("%-18s %7.2f s %6.2f to %6.2f s %13.2f",
			e.name, median(e.times), slices.Min(e.times).Seconds(), slices.Max(e.times).Seconds(),
			median(e.times)/median(c.engines[1].times))
		if e.memory > 0 {
			fmt.Printf(" %9d MB", e.memory/1e6)
		}
		fmt.Println()
	}
}
