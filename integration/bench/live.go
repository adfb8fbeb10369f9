package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/examples/nexmark/auction"
	"github.com/tine/tine/trident"
)

const (
	eventsPerTick = 10
	// history is the events that a query has behind it when it goes live. By then big-value has its 10,000 entries.
	history = 600_000
)

func allQueries() (names string) {
	for q := range 23 {
		names += fmt.Sprintf("q%d,", q)
	}
	return names + "big-value"
}

// nexmarkEvents returns some events as JSON Lines.
func nexmarkEvents(g auction.Generator, from, until int) ([]byte, error) {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for n := from; n < until; n++ {
		if err := encoder.Encode(g.Event(int64(n))); err != nil {
			return nil, err
		}
	}
	return lines.Bytes(), nil
}

// liveInput is the file of a live run: what is there at the start, and what each tick appends.
type liveInput struct {
	before []byte
	ticks  [][]byte
}

// liveCost is what a program took while it followed a file.
type liveCost struct {
	cores, commitsPerSecond float64
	written                 int64
	arrivals                []time.Duration
}

// measureLive has each Nexmark query follow 10,000 events a second, beside a drain of the same file.
func measureLive(s *session) (err error) {
	lasts := s.scaled(15 * time.Second)
	f := liveInput{ticks: make([][]byte, lasts/tick)}
	if f.before, err = nexmarkEvents(auction.Generator{}, 0, history); err != nil {
		return err
	}
	appended := 0
	for i := range f.ticks {
		from := history + i*eventsPerTick
		if f.ticks[i], err = nexmarkEvents(auction.Generator{}, from, from+eventsPerTick); err != nil {
			return err
		}
		appended += len(f.ticks[i])
	}

	fmt.Printf("\nlive: %s at 10,000 events a second\n%-10s %12s %8s %8s %10s %13s %9s %9s\n",
		lasts, "", "drain, cores", "live", "allowed", "commits/s", "written/input", "p50", "p99")
	for name := range strings.SplitSeq(s.queries, ",") {
		live, drain, err := f.run(s.dir, name)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		drainCores := drain.Seconds() / float64(history+len(f.ticks)*eventsPerTick) * eventsPerTick / tick.Seconds()
		fmt.Printf("%-10s %12.3f %8.3f %8.3f %10.0f %13.1f %6.0f ms %6.0f ms\n", name, drainCores, live.cores, 3*drainCores+0.1,
			live.commitsPerSecond, float64(live.written)/float64(appended), millisAt(live.arrivals, 0.5), millisAt(live.arrivals, 0.99))
	}
	return nil
}

// run returns the cost of following the file, and the CPU time of a drain of all of it.
func (f liveInput) run(dir, name string) (live liveCost, drain time.Duration, err error) {
	work, err := os.MkdirTemp(dir, "live")
	if err != nil {
		return live, 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()
	input, err := os.Create(filepath.Join(work, "events"))
	if err != nil {
		return live, 0, err
	}
	defer input.Close()
	if _, err := input.Write(f.before); err != nil {
		return live, 0, err
	}
	if err := input.Sync(); err != nil { // Or the commits would wait for it.
		return live, 0, err
	}
	command := func(flags ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(dir, "nexmark"), append(flags, "--query", name, "--input", input.Name())...)
		cmd.Dir = work
		return cmd
	}

	p, err := serve(command("--state", "live.db"))
	if err != nil {
		return live, 0, err
	}
	live, err = f.follow(p, input)
	if err := errors.Join(err, p.end(os.Interrupt)); err != nil {
		return live, 0, err
	}
	drained := command("--state", "drain.db", "--drain")
	if _, err := runCapped(drained, math.MaxInt64); err != nil {
		return live, 0, err
	}
	return live, cpuOf(drained), nil
}

func (f liveInput) follow(p *serving, input *os.File) (cost liveCost, _ error) {
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	if err := p.awaitFolded(history); err != nil {
		return cost, err
	}
	pid := p.Process.Pid
	busy, written, start := cpuTime(pid), fromProc(pid, "io", "write_bytes"), time.Now()
	appended := make(chan time.Time, len(f.ticks))
	commits := 0

	group, ctx := errgroup.WithContext(context.Background())
	group.Go(func() error {
		for i, lines := range f.ticks {
			time.Sleep(time.Until(start.Add(time.Duration(i) * tick)))
			appended <- time.Now()
			if _, err := input.Write(lines); err != nil {
				return err
			}
		}
		return nil
	})
	// A watch is told of a commit once queries see it. Waiting for a txid would hurry the batches.
	for changes, err := range drpc.NewTable[trident.All, int](p.client, "events").Watch(ctx) {
		if err != nil {
			return cost, errors.Join(err, group.Wait())
		}
		commits++
		for _, events := range changes.Rows {
			for len(cost.arrivals) < (events.Value-history)/eventsPerTick {
				cost.arrivals = append(cost.arrivals, time.Since(<-appended))
			}
		}
		if len(cost.arrivals) == len(f.ticks) {
			break
		}
	}
	took := time.Since(start).Seconds()
	slices.Sort(cost.arrivals)
	cost.cores = (cpuTime(pid) - busy).Seconds() / took
	cost.commitsPerSecond = float64(commits) / took
	cost.written = fromProc(pid, "io", "write_bytes") - written
	return cost, group.Wait()
}
