package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// measureIdle watches wordcount once it has caught up with its files, and folded them.
func measureIdle(s *session) (err error) {
	w, files, err := s.input(wordsWorkload, 0.01)
	if err != nil {
		return err
	}
	state := filepath.Join(s.dir, "idle.db")
	defer os.Remove(state)
	line, err := w.commandLine(s.dir, state, files)
	if err != nil {
		return err
	}
	p, err := serve(exec.Command(line[0], line[1:]...))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.end(os.Interrupt)) }()
	if err := p.awaitFolded(w.lines); err != nil {
		return err
	}
	lasts, pid := s.scaled(30*time.Second), p.Process.Pid
	busy, written := cpuTime(pid), fromProc(pid, "io", "write_bytes")
	time.Sleep(lasts)
	fmt.Printf("\nidle: wordcount for %s\n%.2f%% of a core, %d bytes written\n",
		lasts, 100*(cpuTime(pid)-busy).Seconds()/lasts.Seconds(), fromProc(pid, "io", "write_bytes")-written)
	return nil
}
