package app

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/stores"
	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/storm"
	"github.com/tine/tine/trident"
)

// Report prints results when a topology has ended cleanly. Its tables can still be read. It is not called on a worker
// that leaves a cluster which goes on.
type Report func(ctx context.Context, h *trident.Handle) error

// Main parses the command line, runs the topology until it is drained or gets
// SIGINT or SIGTERM, calls the reports, and exits. A second signal ends the process
// at once, which loses nothing. Flags that the program has defined with package
// flag are parsed too. Logs go to [log/slog.Default].
func Main[T trident.Topology | storm.Topology](topology *T, reports ...Report) {
	t, isTrident := any(topology).(*trident.Topology)
	if !isTrident {
		t = trident.Storm(any(topology).(*storm.Topology))
	}
	f, err := parseFlags(flag.CommandLine, t, os.Args[1:])
	switch {
	case errors.Is(err, flag.ErrHelp):
		printUsage(os.Stdout, flag.CommandLine, t)
		os.Exit(0)
	case err != nil:
		fmt.Fprintf(os.Stderr, "%s: %v\nRun with --help to see the flags.\n", t.Name(), text.Redact(err.Error()))
		os.Exit(2)
	case f.explain != "":
		err = explain(t, f)
	default:
		hideSecrets(f.servers.access.Token, f.servers.access.ReadToken)
		err = run(t, f, reports)
	}
	if err != nil {
		f.observing.failed(t.Name(), err)
		os.Exit(1)
	}
	os.Exit(0)
}

func explain(t *trident.Topology, f flags) error {
	plan, err := t.Plan(f.options()...)
	if err != nil {
		return err
	}
	text := plan.String()
	if f.explain == mermaid {
		text = plan.Mermaid()
	}
	_, err = fmt.Print(text)
	return err
}

func run(t *trident.Topology, f flags, reports []Report) (err error) {
	if _, err := t.Plan(f.options()...); err != nil {
		return err // Before a state file is made for it.
	}
	defer paceCollector()()
	signalled, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer release()
	store, err := stores.Open(cmp.Or(f.state, stores.Default(f.name)), false)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, store.Close()) }()

	progress := newProgress(os.Stderr, f.drain)
	f.observing.logTo(progress)
	ports, options, closePorts, err := connect(f)
	if err != nil {
		return err
	}
	defer closePorts()

	// Until the store has answered there is nothing to stop cleanly.
	ctx, abandon := context.WithCancelCause(context.Background())
	defer abandon(nil)
	started := context.AfterFunc(signalled, func() { abandon(errors.New("stopped before it had started")) })
	options = append(options, trident.WithLogger(ports.StartLogger(slog.Default())))
	h, err := trident.Start(ctx, t, store, options...)
	started()
	if err != nil {
		return err
	}
	f.observing.collect(h)
	ports.Serve(h)
	if ports.HTTP+ports.GRPC != "" {
		slog.Info("serving queries", "http", cmp.Or(ports.HTTP, off), "grpc", cmp.Or(ports.GRPC, off))
	}
	if ports.HTTP != "" {
		slog.Info("serving the dashboard", "url", f.servers.url(ports.HTTP))
	}
	context.AfterFunc(signalled, func() {
		release()
		_ = h.Close() // Wait has the error.
	})
	if err := progress.follow(h); err != nil {
		return err
	}
	if f.drain && !h.Health().Drained {
		return errors.New("stopped before the end of the input: run it again to go on")
	}
	release()
	if h.Health().Left {
		return nil
	}
	for _, report := range reports {
		if err := report(context.Background(), h); err != nil {
			return err
		}
	}
	return nil
}

// connect opens the servers, and returns the options to start with.
func connect(f flags) (ports *drpc.Ports, options []trident.Option, shut func(), err error) {
	if ports, err = f.servers.listen(); err != nil {
		return nil, nil, nil, err
	}
	f.observing.mount(ports)
	if f.membership.Etcd == "" {
		ports.Open(slog.Default())
		return ports, f.options(), ports.Close, nil
	}
	worker, err := f.membership.worker(ports.GRPC)
	if err != nil {
		ports.Close()
		return nil, nil, nil, err
	}
	ports.Open(slog.Default(), worker.Register)
	return ports, append(f.options(), worker.Option()), func() {
		ports.Close()
		worker.Close()
	}, nil
}
