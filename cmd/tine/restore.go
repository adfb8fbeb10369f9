package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/stores"
	"github.com/tine/tine/state"
)

type restoreCommand struct {
	File     string `arg:"" help:"The backup."`
	State    string `env:"TINE_STATE" placeholder:"FILE|URL" help:"${restore_state_help}"`
	Topology string `env:"TINE_NAME"  placeholder:"NAME" help:"The name to restore it as. Default: its own."`
	confirmFlag
	output
}

func (c restoreCommand) Run(ctx context.Context) (err error) {
	backup, err := os.Open(c.File)
	if err != nil {
		return err
	}
	defer backup.Close()
	info, err := state.Inspect(backup) // Check it before creating a state file for it.
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	topology := cmp.Or(c.Topology, info.Topology)
	if err := batch.CheckName("topology", topology); err != nil {
		return usageError{err}
	}
	location := cmp.Or(c.State, stores.Default(topology))
	store, err := stores.Open(location, false)
	if err != nil {
		return whileInUse(err, location, stopFirst)
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	ledger := store.Ledger(topology)
	head, err := ledger.Head(ctx) // A topology that is damaged can be replaced.
	regrouping := ""
	if other, ok := errors.AsType[*state.GroupsError](err); ok {
		head, _ = other.Stored.Head(ctx)
		regrouping = fmt.Sprintf(" Its number of groups changes from %d to %d.", countGroups(other.Stored), countGroups(ledger))
	}
	replaced, _ := state.ReadCatalog(head)
	_, err = state.Restore(ctx, store, topology, backup, state.RestoreOptions{Overwrite: c.Yes, Recall: file.Recall})
	if errors.Is(err, state.ErrExists) {
		warning := fmt.Sprintf("%v. This replaces it, and its tables %q, with the backup of txid %d, and stops it if it is running.%s",
			err, replaced.Names(state.Values), info.Commit.TxID, inboxWarning(replaced))
		if err = c.ask(warning + regrouping); err == nil {
			_, err = state.Restore(ctx, store, topology, backup, state.RestoreOptions{Overwrite: true, Recall: file.Recall})
		}
	}
	warnIfFenced(ctx, store, topology, head)
	if err != nil {
		return err
	}
	if regrouping != "" && c.Yes {
		fmt.Fprintln(os.Stderr, strings.TrimSpace(regrouping))
	}
	return show(c.output, backupResult{topology, displayName(location, store), info.Commit.TxID, info.Taken, c.File},
		fmt.Sprintf("restored topology %s in %s to txid %d, of %s\n",
			topology, displayName(location, store), info.Commit.TxID, info.Taken.Format(time.RFC3339)))
}

func countGroups(ledger state.Ledger) int {
	_, groups := state.Split(ledger)
	return max(1, len(groups))
}

func inboxWarning(c state.Catalog) string {
	if len(c.Inboxes) == 0 {
		return ""
	}
	return fmt.Sprintf(" Events that were appended to its inboxes %q cannot be read again.", c.Names(state.Events))
}

type resetCommand struct {
	target
	confirmFlag
	output
}

// Run accepts a damaged topology too, since a reset is one way to recover.
func (c resetCommand) Run(ctx context.Context) error {
	return c.change(ctx, func(s storedTopology) error {
		return c.ask(fmt.Sprintf("This deletes topology %s in %s, at txid %d: "+
			"its tables %q, its positions, and output that sinks have yet to get.%s%s",
			s.name, s.where, s.head.Commit.TxID, s.catalog.Names(state.Values), inboxWarning(s.catalog), s.stopWarning()))
	}, func(store state.Store, topology string) error {
		if err := state.Reset(ctx, store, topology); err != nil {
			return err
		}
		return show(c.output, map[string]string{"topology": topology}, fmt.Sprintf("reset topology %s\n", topology))
	})
}

type resumeCommand struct {
	target
	Sink string `help:"The sink." placeholder:"NAME" required:""`
	Mark string `help:"The sink's mark, as the error that stopped the topology gives it." placeholder:"TXID-ID" required:""`
	output
}

func (c resumeCommand) Run(ctx context.Context) error {
	var mark batch.Commit
	if _, err := fmt.Sscanf(c.Mark+"\n", "%d-%x\n", &mark.TxID, &mark.ID); err != nil {
		return usageError{fmt.Errorf("%q is no mark: copy it from the error that stopped the topology", c.Mark)}
	}
	var after batch.TxID
	return c.change(ctx, undamaged(func(s storedTopology) error {
		after = s.head.Marks[c.Sink].TxID
		return s.catalog.Has(state.TableID{Kind: state.Output, Name: c.Sink})
	}), func(store state.Store, topology string) error {
		if err := journal.AcceptMark(ctx, store.Ledger(topology), rand.Uint64(), c.Sink, mark); err != nil {
			return err
		}
		return show(c.output, sinkListing{c.Sink, after},
			fmt.Sprintf("sink %s keeps what it has, and will get all output after txid %d\n", c.Sink, after))
	})
}
