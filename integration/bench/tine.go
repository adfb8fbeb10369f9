package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/tine/tine/internal/redistest"
)

// onBolt is runTine on a new state file.
func (w workload) onBolt(dir string, files []string, want map[string]*int64) (time.Duration, int64, error) {
	state := filepath.Join(dir, w.name+".db")
	if err := os.RemoveAll(state); err != nil {
		return 0, 0, err
	}
	defer os.Remove(state)
	return w.runTine(dir, state, files, want)
}

// launchRedis starts a server that syncs every write to disk.
func launchRedis(dir string) (*redistest.Server, error) {
	return redistest.Launch(dir, "--appendonly", "yes", "--appendfsync", "always", "--slowlog-log-slower-than", "50000")
}

// onRedis is runTine on a new server.
func (w workload) onRedis(dir string, files []string, want map[string]*int64) (took time.Duration, err error) {
	data, err := os.MkdirTemp(dir, "redis")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(data)) }()
	server, err := launchRedis(data)
	if err != nil {
		return 0, err
	}
	defer server.Close()
	if took, _, err = w.runTine(dir, server.URL(), files, want); err != nil {
		return 0, err
	}
	slow, err := server.Client.SlowLogGet(context.Background(), -1).Result()
	for _, call := range slow {
		fmt.Fprintf(os.Stderr, "%s: %s kept Redis busy for %s\n", w.name, call.Args[0], call.Duration)
	}
	return took, err
}

// runTine times the example program, with default settings, from its start to its
// exit. It returns that and its peak resident memory, and checks its table.
func (w workload) runTine(dir, state string, files []string, want map[string]*int64) (took time.Duration, memory int64, err error) {
	line, err := w.commandLine(dir, state, files)
	if err != nil {
		return 0, 0, err
	}
	cmd := exec.Command(line[0], append(line[1:], "--drain")...)
	cmd.Stderr = os.Stderr
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return 0, 0, err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for running := true; running; {
		select {
		case err = <-ended:
			took, running = time.Since(start), false
		case <-time.After(20 * time.Millisecond):
			memory = max(memory, peakMemory(cmd.Process.Pid))
		}
	}
	if err != nil {
		return 0, 0, err
	}
	return took, memory, w.check(dir, state, want)
}

func (w workload) commandLine(dir, state string, files []string) ([]string, error) {
	line := []string{filepath.Join(dir, w.program), "--state", state}
	for _, file := range files {
		line = append(line, "--input", file)
	}
	if w.setUp == nil {
		return line, nil
	}
	flags, err := w.setUp(dir)
	return append(line, flags...), err
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMemory asks Linux, and is zero elsewhere. The figure that comes with a
// child's exit would not do: it is never less than its parent's.
func peakMemory(pid int) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := highWaterMark.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kb, _ := strconv.ParseInt(string(match[1]), 10, 64)
	return kb << 10
}

func (w workload) check(dir, state string, want map[string]*int64) error {
	dump := exec.Command(filepath.Join(dir, "tine"), "state", "dump", "--state", state, "--table", w.table)
	dump.Stderr = os.Stderr
	out, err := dump.Output()
	if err != nil {
		return err
	}
	rows := 0
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); rows++ {
		var row struct {
			Key   json.RawMessage
			Value int64
		}
		if err := decoder.Decode(&row); err != nil {
			return err
		}
		key, err := w.key(row.Key)
		if err != nil {
			return err
		}
		if sum := want[key]; sum == nil || *sum != row.Value {
			return fmt.Errorf("the table has %d for %s, and the plain loop does not", row.Value, row.Key)
		}
	}
	if rows != len(want) {
		return fmt.Errorf("the table has %d keys, and the plain loop %d", rows, len(want))
	}
	return nil
}
