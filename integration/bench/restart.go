package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state/bolt"
)

// measureRestart kills spend four fifths through its input, when it has all its keys and a long journal.
func measureRestart(s *session) error {
	w, files, err := s.input(spendWorkload, 1)
	if err != nil {
		return err
	}
	want, err := plainLoop(files, w.loop)
	if err != nil {
		return err
	}
	var times []time.Duration
	for range s.runs {
		took, err := w.restart(s.dir, files, want)
		if err != nil {
			return err
		}
		times = append(times, took)
	}
	fmt.Printf("\nrestart: spend after kill -9, median of %d\n%.2f s from the start of the process to its first commit\n",
		s.runs, median(times))
	return nil
}

func (w workload) restart(dir string, files []string, want map[string]*int64) (took time.Duration, err error) {
	state := filepath.Join(dir, "restart.db")
	defer os.Remove(state)
	line, err := w.commandLine(dir, state, files)
	if err != nil {
		return 0, err
	}
	killWhen := func(ready func(query.Status) bool) (time.Duration, error) {
		start := time.Now()
		p, err := serve(exec.Command(line[0], line[1:]...))
		if err != nil {
			return 0, err
		}
		defer p.end(os.Kill) //nolint:errcheck // That it was killed is no news.
		err = p.await(ready)
		return time.Since(start), err
	}
	if _, err := killWhen(func(s query.Status) bool { return s.Components[0].Records.Total >= int64(w.lines)*4/5 }); err != nil {
		return 0, err
	}
	last, err := lastCommit(state, w.program)
	if err != nil {
		return 0, err
	}
	if took, err = killWhen(func(s query.Status) bool { return s.TxID > last }); err != nil {
		return 0, err
	}
	_, err = w.runTine(dir, state, files, want)
	return took, err
}

func lastCommit(path, topology string) (batch.TxID, error) {
	store, err := bolt.OpenReadOnly(path)
	if err != nil {
		return 0, err
	}
	head, err := store.Ledger(topology).Head(context.Background())
	return head.Commit.TxID, errors.Join(err, store.Close())
}
