package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/cluster/etcd"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// runningFlags is the flags that find a running topology, alone or in a cluster.
type runningFlags struct {
	Etcd     string        `env:"TINE_ETCD" placeholder:"URL,..." help:"Find a cluster's leader in etcd, unless --grpc is given."`
	Topology string        `env:"TINE_NAME" placeholder:"NAME" help:"The topology. Default: the only one."`
	JSON     bool          `help:"Print JSON."`
	Timeout  time.Duration `default:"2m" help:"How long to wait."`
	remoteFlags
}

// replyTimeout is how long to wait for etcd, and for each topology in `tine list`.
const replyTimeout = 5 * time.Second

// typed reports whether a flag is on the command line, and so comes from no variable or default.
func typed(line *kong.Context, flag string) bool {
	return slices.ContainsFunc(line.Path, func(p *kong.Path) bool { return p.Flag != nil && p.Flag.Name == flag })
}

// views returns the topologies in etcd, or nil if the flags name a worker instead.
func (r runningFlags) views(ctx context.Context, line *kong.Context) (map[string]cluster.View, error) {
	if r.Etcd == "" || typed(line, "grpc") {
		return nil, nil
	}
	registry, err := etcd.New(r.Etcd, replyTimeout, nil)
	if err != nil {
		return nil, usageError{err}
	}
	return registry.Views(ctx)
}

func (r runningFlags) pick(views map[string]cluster.View) (topology string, err error) {
	names := slices.Sorted(maps.Keys(views))
	switch {
	case slices.Contains(names, r.Topology):
		return r.Topology, nil
	case len(names) == 0:
		return "", errors.New("no topology is running in that etcd")
	case r.Topology != "":
		return "", fmt.Errorf("no topology %q is running; that etcd has %q", r.Topology, names)
	case len(names) > 1:
		return "", usageError{fmt.Errorf("choose one of the topologies %q with --topology", names)}
	}
	return names[0], nil
}

type command func(*drpc.Client, context.Context) (query.Status, error)

// send gives a command to the first worker that answers for the right topology.
func (r runningFlags) send(ctx context.Context, addresses []string, do command) (status query.Status, err error) {
	for _, r.GRPC = range addresses {
		reached := false
		failure := r.use(func(client *drpc.Client) (err error) {
			if status, err = client.Status(ctx); err != nil {
				return err
			}
			if r.Topology != "" && status.Topology != r.Topology {
				return fmt.Errorf("it runs topology %q, and not %q", status.Topology, r.Topology)
			}
			reached = true
			status, err = do(client, ctx)
			return err
		})
		if reached {
			return status, failure
		}
		err = errors.Join(err, failure)
	}
	return status, err
}

// addresses returns the leader's address first, and then a few others in case the leader has just died.
func addresses(view cluster.View) []string {
	leader, _ := view.Leader()
	all := []string{leader.Address}
	for _, w := range view.Workers {
		if w != leader && len(all) < 3 {
			all = append(all, w.Address)
		}
	}
	return all
}

func (r runningFlags) control(ctx context.Context, line *kong.Context, do command) error {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	views, err := r.views(ctx, line)
	workers := []string{r.GRPC}
	if err == nil && views != nil {
		r.Topology, err = r.pick(views)
		workers = addresses(views[r.Topology])
	}
	if err != nil {
		return err
	}
	status, err := r.send(ctx, workers, do)
	if err != nil {
		return err
	}
	return printStatus(status, r.JSON)
}

type statusCommand struct{ runningFlags }

func (c statusCommand) Run(ctx context.Context, line *kong.Context) error {
	return c.control(ctx, line, (*drpc.Client).Status)
}

type stopCommand struct{ runningFlags }

func (c stopCommand) Run(ctx context.Context, line *kong.Context) error {
	return c.control(ctx, line, (*drpc.Client).Stop)
}

type rebalanceCommand struct {
	Parallelism int `placeholder:"N" help:"Tasks in a stage on each worker, until the build changes. Default: each worker's own."`
	runningFlags
}

func (c rebalanceCommand) Run(ctx context.Context, line *kong.Context) error {
	return c.control(ctx, line, func(client *drpc.Client, ctx context.Context) (query.Status, error) {
		return client.Rebalance(ctx, c.Parallelism)
	})
}

// pauseFlags is the flags of pause and resume.
type pauseFlags struct {
	State string `placeholder:"FILE|URL" help:"For a topology that is not running: the store in which to say so."`
	runningFlags
}

func (p pauseFlags) set(ctx context.Context, line *kong.Context, paused bool, do command) error {
	if p.State == "" {
		return p.control(ctx, line, do)
	}
	check := undamaged(func(storedTopology) error { return nil })
	return target{p.State, p.Topology}.change(ctx, check, func(store state.Store, topology string) error {
		if err := journal.Pause(ctx, store.Ledger(topology), rand.Uint64(), paused); err != nil {
			return err
		}
		starts := map[bool]query.State{true: query.Paused, false: query.Running}[paused]
		return show(output{p.JSON}, struct {
			Topology string      `json:"topology"`
			Starts   query.State `json:"starts"`
		}{topology, starts}, fmt.Sprintf("topology %s will start %s\n", topology, starts))
	})
}

type pauseCommand struct{ pauseFlags }

func (c pauseCommand) Run(ctx context.Context, line *kong.Context) error {
	return c.set(ctx, line, true, (*drpc.Client).Pause)
}

type unpauseCommand struct{ pauseFlags }

func (c unpauseCommand) Run(ctx context.Context, line *kong.Context) error {
	return c.set(ctx, line, false, (*drpc.Client).Resume)
}
