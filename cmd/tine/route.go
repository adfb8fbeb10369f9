package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/fileid"
	"github.com/tine/tine/internal/stores"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state/bolt"
)

// routeFlags is the flags of a command that takes a topology by its store, by its address, or by both.
type routeFlags struct {
	State string `env:"TINE_STATE" placeholder:"FILE|URL" help:"${either_state_help}"`
	runningFlags
}

// namesAddressOnly reports whether the command line has an address and no store. That outweighs TINE_STATE.
func (f routeFlags) namesAddressOnly(line *kong.Context) bool {
	return !typed(line, "state") && (typed(line, "etcd") || typed(line, "grpc") && f.GRPC != grpcOff)
}

// grpcOff is the --grpc of a program that has no such port. `tine` shares TINE_GRPC with it.
const grpcOff = "off"

// store returns the store that the flags name, or "".
func (f routeFlags) store(line *kong.Context) string {
	if f.namesAddressOnly(line) {
		return ""
	}
	return f.State
}

// storeOrDefault falls back on the state file under .tine/, if there is one, as the other `tine state` commands do.
func (f routeFlags) storeOrDefault(line *kong.Context) (string, error) {
	if f.State != "" || f.namesAddressOnly(line) {
		return f.store(line), nil
	}
	t := target{Topology: f.Topology}
	found, _ := t.locations() // The running topology's answer will say what is wrong.
	if !slices.ContainsFunc(found, func(path string) bool { return fileid.Of(path) != "" }) {
		return "", nil
	}
	return t.location()
}

// route returns the topology that runs on a store, or nil if the store is to be used directly. With no store, it returns
// the one at the address.
func (f routeFlags) route(ctx context.Context, line *kong.Context, location string) (*runningTopology, error) {
	if location == "" {
		return f.find(ctx, line, func(context.Context, query.Status) error { return nil })
	}
	t := target{location, f.Topology}
	_, err := t.readOne(ctx, undamaged(func(s storedTopology) error {
		t.Topology = s.name
		return nil
	}))
	switch {
	case errors.Is(err, bolt.ErrInUse):
		return f.findOnFile(ctx, line, location)
	case err != nil || stores.Scheme(location) == "":
		return nil, err
	}
	return f.findOnServer(ctx, line, t)
}

// findOnFile returns the topology that has a state file open.
func (f routeFlags) findOnFile(ctx context.Context, line *kong.Context, path string) (*runningTopology, error) {
	r, err := f.find(ctx, line, func(_ context.Context, status query.Status) error {
		if status.FileID == "" || status.FileID != fileid.Of(path) {
			return otherStore(status)
		}
		return nil
	})
	if err != nil {
		// Do not wrap the cause: it may be a usageError, but a --grpc of "off" is not a mistake in this command line.
		return nil, fmt.Errorf("state file %s is in use by another process: give that one's address with --grpc, or stop it. "+
			"Asking for it has failed: %s", path, err.Error())
	}
	return r, nil
}

// findOnServer returns the topology that runs on a shared store, or nil if none is found. Such a store cannot tell whether
// it is in use, so an answer that leaves it in doubt is an error.
func (f routeFlags) findOnServer(ctx context.Context, line *kong.Context, t target) (*runningTopology, error) {
	inEtcd := f.Etcd != "" && !typed(line, "grpc")
	if !inEtcd && f.GRPC == grpcOff {
		return nil, nil
	}
	f.Topology = t.Topology
	r, err := f.find(ctx, line, t.checkLeader)
	given := !inEtcd && (typed(line, "grpc") || os.Getenv("TINE_GRPC") != "")
	switch {
	case err == nil:
		return r, nil
	case !given && errors.As(err, new(absentError)):
		return nil, nil
	case !given && !inEtcd && errors.As(err, new(silentError)) && !errors.Is(err, query.ErrDenied):
		return nil, nil
	}
	return nil, fmt.Errorf("%w\nIf topology %s is not running, use --grpc off", err, t.Topology)
}

// checkLeader returns nil if a status is of the leader that holds the target's store. URLs cannot tell that, since a
// server has many. A copy of the store has the leader's epoch too, but lacks its later commits.
func (t target) checkLeader(ctx context.Context, status query.Status) error {
	if status.Epoch.Count == 0 {
		return errors.New("it cannot say yet which store it holds: try again once `tine status` shows it running")
	}
	_, err := t.readOne(ctx, undamaged(func(s storedTopology) error {
		if !s.head.Epoch.SameLeader(status.Epoch) || s.head.Commit.TxID < status.TxID {
			return otherStore(status)
		}
		return nil
	}))
	return err
}

// absentError is a clear answer that the topology is not at the address, or not in the etcd.
type absentError struct{ error }

// silentError is an address that has given no status.
type silentError struct{ error }

func (e silentError) Unwrap() error { return e.error }

func otherStore(status query.Status) error {
	return absentError{fmt.Errorf("it runs topology %q on another store, %s", status.Topology, printable(status.Store))}
}

// statusCheck returns nil if a status is of a topology on the right store.
type statusCheck func(context.Context, query.Status) error

// runningTopology is a worker that has been found to run the topology that the flags name.
type runningTopology struct {
	flags runningFlags // They have its address and its name.
	// store names its store.
	store string
	check statusCheck
}

func (r *runningTopology) String() string {
	return fmt.Sprintf("topology %s at %s, which runs on %s", printable(r.flags.Topology), r.flags.GRPC, printable(r.store))
}

// find returns the first worker that answers for the right topology, with a status that passes a check.
func (f routeFlags) find(ctx context.Context, line *kong.Context, check statusCheck) (*runningTopology, error) {
	views, err := f.views(ctx, line)
	if err != nil {
		return nil, err
	}
	workers := []string{f.GRPC}
	if views != nil {
		if f.Topology, err = f.pick(views); errors.As(err, new(usageError)) {
			return nil, err
		} else if err != nil {
			return nil, absentError{err}
		}
		workers = addresses(views[f.Topology])
	}
	for _, f.GRPC = range workers {
		r := &runningTopology{flags: f.runningFlags, check: check}
		failure := r.use(ctx, func(*drpc.Client) error { return nil })
		if failure == nil {
			return r, nil
		}
		err = errors.Join(err, failure)
	}
	return nil, err
}

// use checks the worker before each call, since another process may have taken its address while the user was asked.
func (r *runningTopology) use(ctx context.Context, call func(*drpc.Client) error) error {
	return r.flags.use(func(client *drpc.Client) error {
		ctx, cancel := context.WithTimeout(ctx, r.flags.Timeout)
		defer cancel()
		status, err := client.Status(ctx)
		if err != nil {
			return silentError{err}
		}
		if wanted := cmp.Or(r.flags.Topology, status.Topology); status.Topology != wanted {
			return absentError{fmt.Errorf("it runs topology %q, and not %q", status.Topology, wanted)}
		}
		if cmp.Or(r.store, status.Store) != status.Store {
			return otherStore(status)
		}
		if err := r.check(ctx, status); err != nil {
			return err
		}
		r.flags.Topology = status.Topology
		r.store = status.Store
		return call(client)
	})
}

// maintain calls a method of [query.Maintenance].
func maintain[Request, Result any](
	ctx context.Context, r *runningTopology, call func(*drpc.Client, context.Context, Request) (Result, error), request Request,
) (result Result, err error) {
	err = r.use(ctx, func(client *drpc.Client) (err error) {
		ctx, cancel := context.WithTimeout(ctx, r.flags.Timeout)
		defer cancel()
		result, err = call(client, ctx, request)
		if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, batch.ErrTransient) {
			return fmt.Errorf("%w: it may or may not have been done, so run this again", err)
		}
		return err
	})
	return result, err
}
