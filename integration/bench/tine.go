package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"
)

// runTine times the example program, with default settings, from its start to its
// exit. It returns that and its peak resident memory, and checks its table.
func (w workload) runTine(dir string, files []string, want map[string]*int64) (took time.Duration, memory int64, err error) {
	state := filepath.Join(dir, w.name+".db")
	if err := os.RemoveAll(state); err != nil {
		return 0, 0, err
	}
	defer os.Remove(state)
	cmd := exec.Command(filepath.Join(dir, w.program), "--drain", "--state", state)
	for _, file := range files {
		cmd.Args = append(cmd.Args, "--input", file)
	}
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
	return took, memory, check(exec.Command(filepath.Join(dir, "tine"), "state", "dump", "--state", state, "--table", w.table), want)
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

func check(dump *exec.Cmd, want map[string]*int64) error {
	dump.Stderr = os.Stderr
	out, err := dump.Output()
	if err != nil {
		return err
	}
	rows := 0
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); rows++ {
		var row struct {
			Key   string
			Value int64
		}
		if err := decoder.Decode(&row); err != nil {
			return err
		}
		if sum := want[row.Key]; sum == nil || *sum != row.Value {
			return fmt.Errorf("the table has %d for %q, and the plain loop does not", row.Value, row.Key)
		}
	}
	if rows != len(want) {
		return fmt.Errorf("the table has %d keys, and the plain loop %d", rows, len(want))
	}
	return nil
}
