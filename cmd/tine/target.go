package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/stores"
	"github.com/tine/tine/state"
)

// target is the flags that pick a store and a topology in it.
type target struct {
	State    string `env:"TINE_STATE" placeholder:"FILE|URL" help:"${state_help}"`
	Topology string `env:"TINE_NAME"  placeholder:"NAME" help:"The topology. Default: the only one in the store."`
}

// storedTopology is a topology as a store holds it.
type storedTopology struct {
	store state.Store
	// where is the store's location as it may be shown.
	where   string
	name    string
	ledger  state.Ledger
	head    state.Head
	catalog state.Catalog
	// damage is why the head or the catalog could not be read.
	damage error
}

// locations returns the stores that the flags can mean.
func (t target) locations() ([]string, error) {
	switch {
	case t.State != "":
		return []string{t.State}, nil
	case t.Topology != "":
		if err := batch.CheckName("topology", t.Topology); err != nil {
			return nil, usageError{err}
		}
		return []string{stores.Default(t.Topology)}, nil
	}
	found, err := filepath.Glob(stores.Default("*"))
	if len(found) == 0 {
		err = usageError{fmt.Errorf("there is no state file under %s/: name one with --state", stores.Dir)}
	}
	return found, err
}

// location returns the one store that the flags mean.
func (t target) location() (string, error) {
	found, err := t.locations()
	if err != nil {
		return "", err
	}
	if len(found) > 1 {
		return "", usageError{fmt.Errorf("choose one of the state files %q with --topology or --state", found)}
	}
	return found[0], nil
}

// displayName returns a store's location without any password.
func displayName(location string, store state.Store) string {
	if stores.Scheme(location) != "" {
		return store.String()
	}
	return location
}

// checkPath refuses a path that is a mistyped URL, as [stores.Open] does, without printing it.
func checkPath(path string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	store, err := stores.Open(path, true)
	if err != nil {
		return err
	}
	return store.Close()
}

// names returns the topologies of a store that the flags can mean.
func (t target) names(ctx context.Context, store state.Store, where string) ([]string, error) {
	names, err := store.Topologies(ctx)
	switch {
	case err != nil || t.Topology == "":
		return names, err
	case !slices.Contains(names, t.Topology):
		return nil, fmt.Errorf("there is no topology %q; %s has %q", t.Topology, where, names)
	}
	return []string{t.Topology}, nil
}

// load reads the heads of those topologies.
func (t target) load(ctx context.Context, store state.Store, where string) ([]storedTopology, error) {
	names, err := t.names(ctx, store, where)
	all := make([]storedTopology, len(names))
	for i, name := range names {
		s := &all[i]
		s.store = store
		s.where = where
		s.name = name
		s.ledger = store.Ledger(name)
		s.head, s.damage = s.ledger.Head(ctx)
		if other, ok := errors.AsType[*state.GroupsError](s.damage); ok {
			// A reset goes ahead whatever the URL's number, so its question must have what is really there.
			if s.head, err = other.Stored.Head(ctx); err != nil {
				return nil, err
			}
			s.catalog, _ = state.ReadCatalog(s.head)
		} else if s.damage == nil {
			s.catalog, s.damage = state.ReadCatalog(s.head)
		} else if !batch.Permanent(s.damage) {
			return nil, s.damage
		}
	}
	return all, err
}

// readAll opens a store read-only, and calls use with the topologies that the flags select.
func (t target) readAll(ctx context.Context, location string, use func([]storedTopology) error) (err error) {
	store, err := stores.Open(location, true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	all, err := t.load(ctx, store, displayName(location, store))
	if err != nil {
		return err
	}
	return use(all)
}

// readOne calls use with the one topology that the flags select, damaged or not. It returns the store's location.
func (t target) readOne(ctx context.Context, use func(storedTopology) error) (location string, err error) {
	if location, err = t.location(); err != nil {
		return "", err
	}
	return location, t.readAll(ctx, location, func(all []storedTopology) error {
		var names []string
		for _, s := range all {
			names = append(names, s.name)
		}
		switch len(all) {
		case 0:
			return errors.New("the store holds no topology yet")
		case 1:
			return use(all[0])
		}
		return usageError{fmt.Errorf("choose one of the topologies %q with --topology", names)}
	})
}

// undamaged wraps use so that it fails for a topology whose head or catalog is damaged.
func undamaged(use func(storedTopology) error) func(storedTopology) error {
	return func(s storedTopology) error {
		if s.damage != nil {
			return s.damage
		}
		return use(s)
	}
}

// change calls check with the one topology that the flags select, and only then opens its store for writing. So a
// mistake changes nothing.
func (t target) change(ctx context.Context, check func(storedTopology) error, write func(store state.Store, topology string) error) error {
	var before storedTopology
	location, err := t.readOne(ctx, func(s storedTopology) error {
		before = s
		return check(s)
	})
	if err != nil {
		return whileInUse(err, location, stopFirst)
	}
	store, err := stores.Open(location, false)
	if err != nil {
		return whileInUse(err, location, stopFirst)
	}
	err = write(store, before.name)
	warnIfFenced(ctx, store, before.name, before.head)
	return errors.Join(err, store.Close())
}

// warnIfFenced warns that a write to a shared store may have stopped a topology. The store cannot tell whether one
// was running.
func warnIfFenced(ctx context.Context, store state.Store, topology string, before state.Head) {
	ledger := store.Ledger(topology)
	if !ledger.Traits().Shared || before.Epoch.Count == 0 {
		return
	}
	if now, err := ledger.Head(ctx); err == nil && !now.Epoch.SameLeader(before.Epoch) {
		fmt.Fprintf(os.Stderr, "If topology %s was running, this has stopped it: start it again.\n", topology)
	}
}

// stopWarning returns the sentence to add to a confirmation if the change would stop a running topology.
func (s storedTopology) stopWarning() string {
	if s.ledger.Traits().Shared {
		return " If the topology is running, this stops it."
	}
	return ""
}
