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
	"github.com/tine/tine/internal/shell"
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
		regrouping = fmt.Sprintf("\n  Its number of groups changes from %d to %d.", countGroups(other.Stored), countGroups(ledger))
	}
	preview, unreadable := state.PreviewRestore(ctx, store, topology, backup)
	if unreadable != nil && !errors.Is(unreadable, batch.ErrCorrupt) {
		return unreadable
	}
	where := displayName(location, store)
	if preview.Exists || len(preview.Inboxes) > 0 {
		if err := c.tell(describeRestore(topology, where, ledger.Traits().Shared, info, preview) + regrouping); err != nil {
			return err
		}
	}
	_, err = state.Restore(ctx, store, topology, backup, state.RestoreOptions{Overwrite: preview.Exists || c.Yes, Recall: file.Recall})
	warnIfFenced(ctx, store, topology, head)
	if err != nil {
		return err
	}
	result := restoreResult{backupResult{topology, where, info.Commit.TxID, info.Taken, c.File}, preview}
	var text strings.Builder
	fmt.Fprintf(&text, "restored topology %s in %s to txid %d, of %s\n", topology, where, info.Commit.TxID, info.Taken.Format(time.RFC3339))
	for _, sink := range preview.Sinks {
		fmt.Fprintf(&text, "if sink %[1]s keeps a mark, take out what it got after txid %[2]d, and run: "+
			"tine sink resume --sink %[1]s --mark %[3]s --state %[4]s --topology %[5]s\n",
			sink.Name, sink.After, sink.Mark, shell.Quote(where), topology)
	}
	return show(c.output, result, text.String())
}

type restoreResult struct {
	backupResult
	Replaced state.Preview `json:"replaced"`
}

// describeRestore says what a restore discards, and what it keeps. Only a store that is shared can have the topology running.
func describeRestore(topology, where string, shared bool, backup state.BackupInfo, p state.Preview) string {
	stops := ""
	if shared {
		stops = ", and stops it if it is running"
	}
	lines := []string{fmt.Sprintf("%s has a topology %q already, at txid %d. This replaces it with the backup of txid %d%s.",
		where, topology, p.TxID, backup.Commit.TxID, stops)}
	if !p.Exists {
		lines[0] = fmt.Sprintf("%s has the inboxes of topology %q, from a restore that has not finished. "+
			"This restores the backup of txid %d.", where, topology, backup.Commit.TxID)
	}
	add := func(n uint64, one, many, format string, args ...any) {
		if n > 0 {
			lines = append(lines, "  "+count(int64(n), one, many)+fmt.Sprintf(format, args...))
		}
	}
	add(p.Commits, "commit is", "commits are", " discarded")
	add(uint64(len(p.Tables)), "table goes", "tables go", " back to the backup: %q", p.Tables)
	add(uint64(len(p.Dropped)), "table is", "tables are", " not in the backup, and dropped: %q", p.Dropped)
	add(p.Erasures, "erasure is", "erasures are", " undone: erase those keys again once the topology has caught up")
	add(p.Letters, "dead letter comes", "dead letters come", " back: discard or re-drive those again once the topology has caught up")
	for _, in := range p.Inboxes {
		add(in.Replayed, "event", "events", " of inbox %s will be read again", in.Name)
		add(in.Gone, "event", "events", " of inbox %s cannot be read again, being no longer kept: the topology will stop there", in.Name)
		add(in.Discarded, "event", "events", " of inbox %s will be lost, since the backup is of another history", in.Name)
		if in.Damaged {
			lines = append(lines, fmt.Sprintf("  inbox %s is damaged, so the events that came after the backup will be lost", in.Name))
		}
	}
	for _, sink := range p.Sinks {
		lines = append(lines, fmt.Sprintf("  sink %s has had output up to txid %d, and will get all after txid %d anew",
			sink.Name, sink.TxID, sink.After))
	}
	return strings.Join(lines, "\n")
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
