package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/tine/tine/internal/paged"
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
	aside := &rowFile{places: map[rowID]place{}}
	defer aside.close()
	d := dumper{out: bufio.NewWriter(os.Stdout), schema: s.catalog.Tables[name]}

	scans := []state.TableScan{{Table: table, Visit: d.row}}
	if d.schema.Entry != nil {
		scans = []state.TableScan{
			aside.keep(state.Pages, name),
			{Table: table, Visit: func(key, root []byte) error { return d.entries(key, aside.open(key, root)) }},
		}
	}
	for _, part := range s.catalog.Parts(name) {
		join := overflows[strings.TrimPrefix(part, name+state.PartMark)]
		if d.schema.Derived != nil { // Its parts have nothing that its inputs lack.
			break
		}
		if join == nil {
			fmt.Fprintf(os.Stderr, "tine: the step of table %s has more of its state in table %s\n", name, part)
			continue
		}
		o := overflow{aside, s.catalog.Tables[part].Value, join}
		d.complete = o.complete
		scans = append([]state.TableScan{aside.keep(state.Pages, part), aside.keep(state.Values, part)}, scans...)
	}
	return errors.Join(s.scan(ctx, scans...), d.out.Flush())
}

// dumper prints a table as JSON Lines.
type dumper struct {
	out    *bufio.Writer
	schema state.TableSchema
	// complete, if set, adds to a value what is stored outside its row.
	complete func(key, valueJSON []byte) ([]byte, error)
}

func (d *dumper) row(key, value []byte) error {
	keyJSON, keyErr := d.schema.Key.JSON(key)
	valueJSON, err := d.schema.Value.JSON(value)
	if err == nil && d.complete != nil {
		valueJSON, err = d.complete(key, valueJSON)
	}
	if err := errors.Join(keyErr, err); err != nil {
		return err
	}
	_, err = fmt.Fprintf(d.out, "{\"key\":%s,\"value\":%s%s}\n", keyJSON, valueJSON, exactKey("key", key, keyJSON))
	return err
}

// entries prints a line for each entry of a key's map or list, as the HTTP API has it.
func (d *dumper) entries(key []byte, tree *paged.Tree) error {
	keyJSON, err := d.schema.Key.JSON(key)
	tree.Walk(nil, nil, false, func(entry, value []byte) bool {
		entryJSON, entryErr := d.schema.Entry.JSON(entry)
		valueJSON, valueErr := d.schema.Value.JSON(value)
		if err = errors.Join(err, entryErr, valueErr); err == nil {
			_, err = fmt.Fprintf(d.out, "{\"key\":{\"Key\":%s,\"Entry\":%s},\"value\":%s%s%s}\n",
				keyJSON, entryJSON, valueJSON, exactKey("key", key, keyJSON), exactKey("entry", entry, entryJSON))
		}
		return err == nil
	})
	return cmp.Or(err, tree.Err())
}

// scan reads tables as of one commit. Only a shared store can change meanwhile.
func (s storedTopology) scan(ctx context.Context, scans ...state.TableScan) error {
	if s.ledger.Traits().Shared {
		spool, remove, err := tempFile()
		if err != nil {
			return err
		}
		defer remove()
		return state.ScanLive(ctx, s.ledger, spool, scans...)
	}
	for _, scan := range scans {
		if err := state.Scan(ctx, s.ledger, s.head, scan.Table, scan.Visit); err != nil {
			return err
		}
	}
	return nil
}

func tempFile() (_ *os.File, remove func(), _ error) {
	file, err := os.CreateTemp("", "tine-dump")
	if err != nil {
		return nil, nil, err
	}
	_ = os.Remove(file.Name()) // Remove it now where the system allows, so that a signal cannot leave it behind.
	return file, func() {
		file.Close()
		os.Remove(file.Name())
	}, nil
}

// exactKey returns one more field for a key whose bytes JSON cannot hold, so that
// no two rows look the same.
func exactKey(field string, key, keyJSON []byte) string {
	if utf8.Valid(key) || !text.HasReplacement(keyJSON) {
		return ""
	}
	return `,"` + field + `_base64":"` + base64.StdEncoding.EncodeToString(key) + `"`
}
