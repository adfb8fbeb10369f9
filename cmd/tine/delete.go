package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/maintenance"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

type deleteCommand struct {
	Table  string  `help:"The table." placeholder:"NAME" required:""`
	Key    *string `help:"The key: a string as it is, and any other type as JSON. For windows, the key of the records." placeholder:"KEY"`
	Prefix *string `help:"In place of --key: the start of a string, or the first fields of a struct." placeholder:"PREFIX"`
	confirmFlag
	routeFlags
}

// deleteResult is what an erasure has done, and where.
type deleteResult struct {
	Topology string `json:"topology"`
	Store    string `json:"store"`
	query.Erased
	// Waits says that nothing is erased yet: the topology does it when it next starts.
	Waits bool `json:"waits"`
}

func (c deleteCommand) Run(ctx context.Context, line *kong.Context) error {
	e, err := c.erasure()
	if err != nil {
		return err
	}
	location, err := c.storeOrDefault(line)
	if err != nil {
		return err
	}
	running, err := c.route(ctx, line, location)
	if err != nil {
		return err
	}
	var result deleteResult
	if running != nil {
		result, err = c.eraseRunning(ctx, running, e)
	} else {
		result, err = c.eraseStored(ctx, target{location, c.Topology}, e)
	}
	if err != nil {
		return err
	}
	return show(output{c.JSON}, result, result.describe(e))
}

func (c deleteCommand) erasure() (query.Erasure, error) {
	switch {
	case (c.Key == nil) == (c.Prefix == nil):
		return query.Erasure{}, usageError{errors.New("give either --key or --prefix")}
	case c.Key != nil:
		return query.Erasure{Table: c.Table, Key: *c.Key}, checkUTF8()
	case *c.Prefix == "":
		return query.Erasure{}, usageError{errors.New("an empty --prefix would erase every key: use `tine state drop` for that")}
	}
	return query.Erasure{Table: c.Table, Key: *c.Prefix, Prefix: true}, checkUTF8()
}

// checkUTF8 refuses a command line in which the parser has replaced bytes, and which would so name another key.
func checkUTF8() error {
	if !utf8.ValidString(strings.Join(os.Args, " ")) {
		return usageError{errors.New("the command line must be UTF-8: a key with other bytes can be named only from Go")}
	}
	return nil
}

func (c deleteCommand) eraseRunning(ctx context.Context, r *runningTopology, e query.Erasure) (deleteResult, error) {
	if err := c.ask(erasureWarning(e, r.String())); err != nil {
		return deleteResult{}, err
	}
	done, err := maintain(ctx, r, (*drpc.Client).Erase, e)
	return deleteResult{Topology: r.flags.Topology, Store: r.store, Erased: done}, err
}

func (c deleteCommand) eraseStored(ctx context.Context, t target, e query.Erasure) (result deleteResult, err error) {
	var parsed maintenance.Erasure
	err = t.change(ctx, undamaged(func(s storedTopology) (err error) {
		result = deleteResult{Topology: s.name, Store: s.where}
		if s.catalog.Unfinished {
			return errors.New("a restore or a reset of this topology has not finished: wait for it, or run it again")
		}
		if parsed, err = maintenance.ParseErasure(s.catalog, e); err != nil {
			return err
		}
		return c.ask(erasureWarning(e, fmt.Sprintf("topology %s in %s", s.name, s.where)) + s.stopWarning())
	}), func(store state.Store, topology string) (err error) {
		result.Erased, result.Waits, err = maintenance.EraseStopped(ctx, store.Ledger(topology), parsed)
		return err
	})
	return result, err
}

func describeKeys(e query.Erasure) string {
	if e.Prefix {
		return fmt.Sprintf("the keys that begin with %q", e.Key)
	}
	return fmt.Sprintf("the key %q", e.Key)
}

func erasureWarning(e query.Erasure, topology string) string {
	return fmt.Sprintf("This erases %s from table %s of %s. Windows, timers, maps and lists go too, and derived tables follow.",
		describeKeys(e), printable(e.Table), topology)
}

func (r deleteResult) describe(e query.Erasure) string {
	table := fmt.Sprintf("table %s of topology %s", e.Table, printable(r.Topology))
	switch {
	case r.Waits:
		return fmt.Sprintf("nothing is erased yet: other steps follow %s, and only the program can tell them.\n"+
			"The request is stored, and the topology will erase %s when it next starts, before it reads any input.\n",
			table, describeKeys(e))
	case r.Rows+r.Timers == 0:
		return fmt.Sprintf("nothing to erase: %s has nothing for %s\n", table, describeKeys(e))
	}
	return fmt.Sprintf("erased %s and %s from %s, at txid %d\n",
		count(r.Rows, "row", "rows"), count(r.Timers, "timer", "timers"), table, r.TxID)
}
