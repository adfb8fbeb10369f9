package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/examples/nexmark/auction"
)

// measureHotKey drains Nexmark's events with one key that stays hot, in small batches, and then four times as many.
func measureHotKey(s *session) error {
	events := int(500_000 * s.scale)
	fmt.Printf("\nhotkey: CPU time for %d events and for four times as many, in batches of 1,000, median of %d\n", events, s.runs)
	var inputs []string
	for _, n := range []int{events, 4 * events} {
		lines, err := nexmarkEvents(auction.Generator{HotKey: true}, 0, n)
		if err != nil {
			return err
		}
		path := filepath.Join(s.dir, fmt.Sprintf("hotkey-%d.jsonl", n))
		defer os.Remove(path)
		if err := os.WriteFile(path, lines, 0o600); err != nil {
			return err
		}
		inputs = append(inputs, path)
	}
	state := filepath.Join(s.dir, "hotkey.db")
	for _, name := range []string{"hot-join", "hot-session", "hot-distinct"} {
		times := make([][]time.Duration, len(inputs))
		for run := range s.runs * len(inputs) {
			i := run % len(inputs)
			cmd := exec.Command(filepath.Join(s.dir, "nexmark"),
				"--query", name, "--input", inputs[i], "--state", state, "--batch-size", "1000", "--drain")
			_, err := runCapped(cmd, math.MaxInt64)
			if err := errors.Join(err, os.Remove(state)); err != nil {
				return err
			}
			times[i] = append(times[i], cpuOf(cmd))
		}
		small, large := median(times[0]), median(times[1])
		fmt.Printf("%s: %.2f s, then %.2f s: %.1f times\n", name, small, large, large/small)
	}
	return nil
}

// measureRows gives one key 10 million rows, on a small cache. A run that passes the memory budget is killed.
func measureRows(s *session) error {
	const cacheMiB, budget = 64, (64 + 512) << 20
	rows := int(10e6 * s.scale)
	fmt.Printf("\nrows: %d under one key, on a cache of %d MiB and under a cap of %d MB\n", rows, cacheMiB, budget/1_000_000)
	input, state := filepath.Join(s.dir, "rows.txt"), filepath.Join(s.dir, "rows.db")
	defer os.Remove(input)
	defer os.Remove(state)
	for _, c := range []struct {
		name, verb string
		shuffled   bool
	}{{"a list", "append", false}, {"a map, in order", "set", false}, {"a map, in random order", "set", true}} {
		var lines []byte
		for i, n := range rand.New(rand.NewPCG(1, 2)).Perm(rows) {
			if !c.shuffled {
				n = i
			}
			lines = fmt.Appendln(lines, c.verb, "ann", n)
		}
		if err := errors.Join(os.RemoveAll(state), os.WriteFile(input, lines, 0o600)); err != nil {
			return err
		}
		cmd := exec.Command(filepath.Join(s.dir, "collect"), "--input", input, "--state", state, "--cache", fmt.Sprint(cacheMiB), "--drain")
		o, err := runCapped(cmd, budget)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		if err := (workload{table: "rows", key: textKey}).check(s.dir, state, map[string]*int64{"ann": new(int64(rows))}); err != nil {
			return err
		}
		fmt.Printf("%s: %.1f s and %d MB\n", c.name, o.took.Seconds(), o.memory/1e6)
	}
	return nil
}

// measureAppend counts the bytes that reach the disk when a commit appends one payment to a list.
// The short lists and the long ones are in one state file, since a commit also writes that file's list of free pages.
func measureAppend(s *session) (err error) {
	const lists = 100
	fmt.Printf("\nappend: bytes written for a commit that appends one payment, to each of %d lists in turn, folds included\n", lists)
	input, err := os.Create(filepath.Join(s.dir, "append.txt"))
	if err != nil {
		return err
	}
	state := filepath.Join(s.dir, "append.db")
	defer func() { err = errors.Join(err, input.Close(), os.Remove(input.Name()), os.Remove(state)) }()
	lengths, records := []int{10, 10_000}, 0
	add := func(user string, payments int) error {
		records += payments
		_, err := input.WriteString(strings.Repeat("append "+user+" 1250\n", payments))
		return err
	}
	for n := range lists * len(lengths) {
		if err := add(fmt.Sprint(n), lengths[n/lists]); err != nil {
			return err
		}
	}
	p, err := serve(exec.Command(filepath.Join(s.dir, "collect"), "--input", input.Name(), "--state", state))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.end(os.Interrupt)) }()
	if err := p.awaitFolded(records); err != nil {
		return err
	}

	for i, length := range lengths {
		before := fromProc(p.Process.Pid, "io", "write_bytes")
		for n := i * lists; n < (i+1)*lists && err == nil; n++ {
			err = errors.Join(add(fmt.Sprint(n), 1), p.awaitLength(fmt.Sprint(n), length+1))
			time.Sleep(30 * time.Millisecond) // So both kinds have as many folds.
		}
		if err := errors.Join(err, p.awaitFolded(records)); err != nil {
			return err
		}
		fmt.Printf("lists of %d: %d\n", length, (fromProc(p.Process.Pid, "io", "write_bytes")-before)/lists)
	}
	return nil
}

func (p *serving) awaitLength(user string, want int) error {
	return await(func(ctx context.Context) error {
		length, _, err := drpc.NewTable[string, int](p.client, "rows").Get(ctx, user)
		if err == nil && length != want {
			err = fmt.Errorf("the list of %s has %d payments", user, length)
		}
		return err
	})
}
