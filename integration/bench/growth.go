package main

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// measureLongerInput has words at ten times its length, with the same keys.
func measureLongerInput(s *session) error {
	return s.tenfold("longer: words, and ten times the input", wordsWorkload, wordsWorkload)
}

// measureMoreKeys has spend outgrow the default cache.
func measureMoreKeys(s *session) error {
	wide := spendWorkload
	wide.name, wide.generator = "spend-wide", paymentsOf(int(20e6*s.scale), 0)
	return s.tenfold("wider: spend, and ten times the records and keys", spendWorkload, wide)
}

// tenfold makes one run of each, since the second is long.
func (s *session) tenfold(title string, small, large workload) error {
	var outcomes []outcome
	for i, w := range []workload{small, large} {
		w, files, err := s.input(w, float64(1+9*i))
		if err != nil {
			return err
		}
		want, err := plainLoop(files, w.loop)
		if err != nil {
			return err
		}
		if err := s.settle(files); err != nil {
			return err
		}
		o, err := w.onBolt(s.dir, files, want)
		if err != nil {
			return err
		}
		outcomes = append(outcomes, o)
	}
	a, b := outcomes[0], outcomes[1]
	fmt.Printf("\n%s\n%.2f s and %d MB, then %.2f s and %d MB: %.1f times the time, %.2f times the memory\n", title,
		a.took.Seconds(), a.memory/1e6, b.took.Seconds(), b.memory/1e6,
		b.took.Seconds()/a.took.Seconds(), float64(b.memory)/float64(a.memory))
	return nil
}

// measureDedup has a table of random ids outgrow the default cache many times over. One line in 20 repeats an earlier one.
func measureDedup(s *session) error {
	fmt.Printf("\ndedup: random ids, and ten times as many\n")
	var cpu []time.Duration
	for _, times := range []float64{1, 10} {
		w, files, err := s.input(workload{name: "ids", lines: 4_000_000, table: "count", generator: randomIDs, key: textKey}, times)
		if err != nil {
			return err
		}
		state := filepath.Join(s.dir, "unique.db")
		w.program = "unique"
		line, err := w.commandLine(s.dir, state, files)
		if err := errors.Join(err, os.RemoveAll(state), s.settle(files)); err != nil {
			return err
		}
		cmd := exec.Command(line[0], append(line[1:], "--drain")...)
		o, err := runCapped(cmd, math.MaxInt64)
		if err == nil {
			err = w.check(s.dir, state, map[string]*int64{"ids": new(int64(w.lines - w.lines/repeatEvery))})
		}
		if err := errors.Join(err, os.Remove(state)); err != nil {
			return err
		}
		cpu = append(cpu, cpuOf(cmd))
		fmt.Printf("%d lines: %.1f s, %.1f s of CPU, %d MB, and %.1f times the input written\n",
			w.lines, o.took.Seconds(), cpuOf(cmd).Seconds(), o.memory/1e6, float64(o.written)/float64(w.lines*idLine))
	}
	fmt.Printf("%.1f times the CPU\n", cpu[1].Seconds()/cpu[0].Seconds())
	return nil
}

const repeatEvery, idLine = 20, 37

// randomIDs makes lines that look like UUIDs. An id follows from its number, so any earlier one can be made again.
func randomIDs(r *rand.Rand) func([]byte) []byte {
	var lines, ids uint64
	return func(line []byte) []byte {
		number := ids
		if lines++; lines%repeatEvery == 0 {
			number = r.Uint64N(ids)
		} else {
			ids++
		}
		id := sha256.Sum256(binary.BigEndian.AppendUint64(nil, number))
		return fmt.Appendf(line, "%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16])
	}
}
