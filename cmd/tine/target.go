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
	State    string `env:"TINE_STATE" placeholder:"FILE|URL" help:"The state file, or a redis:// URL. Default: the topology's under .tine/, or the only one there."`
	Topology string `env:"TINE_NAME"  placeholder:"NAME" help:"The topology. Default: the only one in the store."`
}

// stored is a topology as a store holds it.
type stored struct {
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

// shown keeps the password of a URL out of sight.
func shown(location string, store state.Store) string {
	if stores.Scheme(location) != "" {
		return store.String()
	}
	return location
}

// checkPath refuses, as [stores.Open] does and without showing it, a path that is a mistyped URL.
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
func (t target) load(ctx context.Context, store state.Store, where string) ([]stored, error) {
	names, err := t.names(ctx, store, where)
	all := make([]stored, len(names))
	for i, name := range names {
		s := &all[i]
		s.store = store
		s.where = where
		s.name = name
		s.ledger = store.Ledger(name)
		s.head, s.damage = s.ledger.Head(ctx)
		if s.damage == nil {
			s.catalog, s.damage = state.ReadCatalog(s.head)
		} else if !batch.Permanent(s.damage) {
			return nil, s.damage
		}
	}
	return all, err
}

// readAll passes the topologies of a store that the flags can mean to use.
func (t target) readAll(ctx context.Context, location string, use func([]stored) error) (err error) {
	store, err := stores.Open(location, true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	all, err := t.load(ctx, store, shown(location, store))
	if err != nil {
		return err
	}
	return use(all)
}

// readOne passes the one topology that the flags mean to use, damaged or not. It returns the store's location.
func (t target) readOne(ctx context.Context, use func(stored) error) (location string, err error) {
	if location, err = t.location(); err != nil {
		return "", err
	}
	return location, t.readAll(ctx, location, func(all []stored) error {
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

// sound keeps from use a topology whose head or catalog is damaged.
func sound(use func(stored) error) func(stored) error {
	return func(s stored) error {
		if s.damage != nil {
			return s.damage
		}
		return use(s)
	}
}

// change first passes the one topology that the flags mean to check, so that a
// mistake changes nothing, and then opens its store for writing.
func (t target) change(ctx context.Context, check func(stored) error, write func(store state.Store, topology string) error) error {
	var before stored
	location, err := t.readOne(ctx, func(s stored) error {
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
	noteTakeover(ctx, store, before.name, before.head)
	return errors.Join(err, store.Close())
}

// noteTakeover speaks up after a write to a shared store, which cannot tell whether a topology runs on it.
func noteTakeover(ctx context.Context, store state.Store, topology string, before state.Head) {
	ledger := store.Ledger(topology)
	if !ledger.Traits().Shared || before.Epoch.Count == 0 {
		return
	}
	if now, err := ledger.Head(ctx); err == nil && !now.Epoch.SameLeader(before.Epoch) {
		fmt.Fprintf(os.Stderr, "If topology %s was running, this has stopped it: start it again.\n", topology)
	}
}

// stopWarning ends a question about a change.
func (s stored) stopWarning() string {
	if s.ledger.Traits().Shared {
		return " If the topology is running, this stops it."
	}
	return ""
}
