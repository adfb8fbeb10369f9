package main

import (
	"context"
	"errors"
	"fmt"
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

// readAll passes the topologies of a store that the flags can mean to use.
func (t target) readAll(ctx context.Context, location string, use func([]stored) error) (err error) {
	store, err := stores.Open(location, true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	location = shown(location, store)
	names, err := store.Topologies(ctx)
	if err != nil {
		return err
	}
	if t.Topology != "" {
		if !slices.Contains(names, t.Topology) {
			return fmt.Errorf("there is no topology %q; %s has %q", t.Topology, location, names)
		}
		names = []string{t.Topology}
	}
	all := make([]stored, len(names))
	for i, name := range names {
		s := &all[i]
		s.store, s.where, s.name, s.ledger = store, location, name, store.Ledger(name)
		if s.head, err = s.ledger.Head(ctx); err != nil {
			return err
		}
		if s.catalog, err = state.ReadCatalog(s.head); err != nil {
			return err
		}
	}
	return use(all)
}

// read passes the one topology that the flags mean to use.
func (t target) read(ctx context.Context, use func(location string, s stored) error) error {
	location, err := t.location()
	if err != nil {
		return err
	}
	return t.readAll(ctx, location, func(all []stored) error {
		var names []string
		for _, s := range all {
			names = append(names, s.name)
		}
		switch len(all) {
		case 0:
			return errors.New("the store holds no topology yet")
		case 1:
			return use(location, all[0])
		}
		return usageError{fmt.Errorf("choose one of the topologies %q with --topology", names)}
	})
}

// change first passes the one topology that the flags mean to check, so that a
// mistake changes nothing, and then opens its store for writing.
func (t target) change(ctx context.Context, check func(stored) error, write func(store state.Store, topology string) error) error {
	var location, topology string
	err := t.read(ctx, func(at string, s stored) error {
		location, topology = at, s.name
		return check(s)
	})
	if err != nil {
		return err
	}
	store, err := stores.Open(location, false)
	if err != nil {
		return err
	}
	return errors.Join(write(store, topology), store.Close())
}
