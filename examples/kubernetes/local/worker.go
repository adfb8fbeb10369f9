package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/internal/shell"
)

// worker is a process of the cluster. Nothing restarts it, so that its end can be watched.
type worker struct {
	name, http, grpc string
	cmd              *exec.Cmd
	joined, ended    chan struct{}
}

// startWorker returns once the worker has joined the cluster. The end of ctx kills it.
func startWorker(ctx context.Context, name, program string, args ...string) (*worker, error) {
	w := &worker{
		name: name, http: "127.0.0.1:" + redistest.FreePort(), grpc: "127.0.0.1:" + redistest.FreePort(),
		joined: make(chan struct{}), ended: make(chan struct{}),
	}
	w.cmd = exec.CommandContext(ctx, program, append(args, "--http", w.http, "--grpc", w.grpc)...)
	// The user's own settings are for some other topology.
	w.cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TINE_") })
	log, err := w.cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := w.cmd.Start(); err != nil {
		return nil, err
	}
	go w.follow(log)
	select {
	case <-w.joined:
		return w, nil
	case <-w.ended:
		return nil, fmt.Errorf("%s did not join the cluster", name)
	}
}

// follow shows the worker's log under its name, and then how it ended.
func (w *worker) follow(log io.Reader) {
	defer close(w.ended)
	join := sync.OnceFunc(func() { close(w.joined) })
	for lines := bufio.NewReader(log); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			break
		}
		fmt.Fprintf(os.Stderr, "%s: %s", w.name, line)
		if strings.Contains(line, "joined the cluster") {
			join()
		}
	}
	_ = w.cmd.Wait() // The state says it all.
	fmt.Fprintf(os.Stderr, "%s has ended (%v)\n", w.name, w.cmd.ProcessState)
}

func (w *worker) kill() {
	_ = w.cmd.Process.Kill() // It may have ended.
	<-w.ended
}

func (w *worker) commandLine() string {
	var words []string
	for _, arg := range w.cmd.Args {
		words = append(words, shell.Quote(arg))
	}
	return strings.Join(words, " ")
}
