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
	"time"

	"github.com/tine/tine/internal/redistest"
)

// onBolt is runTine on a new state file.
func (w workload) onBolt(dir string, files []string, want map[string]*int64) (outcome, error) {
	state := filepath.Join(dir, w.name+".db")
	if err := os.RemoveAll(state); err != nil {
		return outcome{}, err
	}
	defer os.Remove(state)
	return w.runTine(dir, state, files, want)
}

// launchRedis starts a server that syncs every write to disk.
func launchRedis(dir string) (*redistest.Server, error) {
	return redistest.Launch(dir, "--appendonly", "yes", "--appendfsync", "always", "--slowlog-log-slower-than", "50000")
}

// withRedis calls use with a new server.
func withRedis(dir string, use func(*redistest.Server) error) (err error) {
	data, err := os.MkdirTemp(dir, "redis")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(data)) }()
	server, err := launchRedis(data)
	if err != nil {
		return err
	}
	defer server.Close()
	return use(server)
}

// onRedis is runTine on a new server.
func (w workload) onRedis(dir string, files []string, want map[string]*int64) (o outcome, err error) {
	err = withRedis(dir, func(server *redistest.Server) (err error) {
		if o, err = w.runTine(dir, server.URL(), files, want); err != nil {
			return err
		}
		slow, err := server.Client.SlowLogGet(context.Background(), -1).Result()
		for _, call := range slow {
			fmt.Fprintf(os.Stderr, "%s: %s kept Redis busy for %s\n", w.name, call.Args[0], call.Duration)
		}
		return err
	})
	return o, err
}

// runTine times the example program, with default settings, from its start to its exit, and checks its table.
func (w workload) runTine(dir, state string, files []string, want map[string]*int64) (o outcome, err error) {
	line, err := w.commandLine(dir, state, files)
	if err != nil {
		return o, err
	}
	if o, err = runCapped(exec.Command(line[0], append(line[1:], "--drain")...), math.MaxInt64); err != nil {
		return o, err
	}
	return o, w.check(dir, state, want)
}

// runCapped times a program, and kills it if its memory passes a cap. That is the most
// that was resident and not of a mapped file, at any of 50 looks a second.
func runCapped(cmd *exec.Cmd, most int64) (o outcome, err error) {
	cmd.Stderr = os.Stderr
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return o, err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for o.memory <= most {
		select {
		case err = <-ended:
			o.took = time.Since(start)
			return o, err
		case <-time.After(20 * time.Millisecond):
			o.memory = max(o.memory, fromProc(cmd.Process.Pid, "status", "RssAnon")<<10)
			o.written = max(o.written, fromProc(cmd.Process.Pid, "io", "write_bytes"))
		}
	}
	return o, errors.Join(fmt.Errorf("it took %d MB, which is over the cap", o.memory/1e6), cmd.Process.Kill(), <-ended)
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
