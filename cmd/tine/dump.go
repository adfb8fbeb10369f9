package main

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"unicode/utf8"

	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
)

type dumpCommand struct {
	target
	Table string `help:"The table to print." placeholder:"NAME" required:""`
	alwaysJSON
	ownerFlags
}

func (c dumpCommand) Run(ctx context.Context) error {
	dump := undamaged(func(s storedTopology) error { return s.dump(ctx, c.Table) })
	location, err := c.readOne(ctx, dump)
	if !errors.Is(err, bolt.ErrInUse) {
		return err
	}
	return c.readCopy(ctx, location, c.Topology, func(store state.Store) error {
		only, err := c.load(ctx, store, location)
		if err != nil {
			return err
		}
		return dump(only[0])
	})
}

func (s storedTopology) dump(ctx context.Context, name string) error {
	table := state.TableID{Kind: state.Values, Name: name}
	if err := s.catalog.Has(table); err != nil {
		return err
	}
	schema := s.catalog.Tables[name]
	out := bufio.NewWriter(os.Stdout)
	err := s.scan(ctx, table, func(key, value []byte) error {
		keyJSON, keyErr := schema.Key.JSON(key)
		valueJSON, valueErr := schema.Value.JSON(value)
		if err := errors.Join(keyErr, valueErr); err != nil {
			return err
		}
		_, err := fmt.Fprintf(out, "{\"key\":%s,\"value\":%s%s}\n", keyJSON, valueJSON, exactKey(key, keyJSON))
		return err
	})
	return errors.Join(err, out.Flush())
}

// scan reads a table. Only a shared store can change meanwhile.
func (s storedTopology) scan(ctx context.Context, table state.TableID, visit func(key, value []byte) error) error {
	if !s.ledger.Traits().Shared {
		return state.Scan(ctx, s.ledger, s.head, table, visit)
	}
	spool, err := os.CreateTemp("", "tine-dump")
	if err != nil {
		return err
	}
	_ = os.Remove(spool.Name()) // Remove it now where the system allows, so that a signal cannot leave it behind.
	defer os.Remove(spool.Name())
	defer spool.Close()
	return state.ScanLive(ctx, s.ledger, table, spool, visit)
}

// exactKey returns one more field for a key whose bytes JSON cannot hold, so that
// no two rows look the same.
func exactKey(key, keyJSON []byte) string {
	if utf8.Valid(key) || !text.HasReplacement(keyJSON) {
		return ""
	}
	return `,"key_base64":"` + base64.StdEncoding.EncodeToString(key) + `"`
}
