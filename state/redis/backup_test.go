package redis_test

import (
	"bytes"
	"context"
	"slices"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/state"
)

// interrupted has a function wrap the first read of a table of the user's.
type interrupted struct {
	state.Store
	around *func(read func())
}

func (s interrupted) Ledger(name string) state.Ledger {
	return interruptedLedger{s.Store.Ledger(name), s.around}
}

type interruptedLedger struct {
	state.Ledger
	around *func(read func())
}

func (l interruptedLedger) Scan(ctx context.Context, id state.TableID, from []byte, limit int) (page state.Page, err error) {
	read := func() { page, err = l.Ledger.Scan(ctx, id, from, limit) }
	if around := *l.around; around != nil && id.Kind == state.Values {
		*l.around = nil
		around(read)
	} else {
		read()
	}
	return page, err
}

func TestBackupLeavesOutAPageOfALostHistory(t *testing.T) {
	ctx, server := t.Context(), redistest.Start(t)
	store, table := open(t, server.LossyURL()), state.TableID{Kind: state.Values, Name: "t"}
	commit := func(key string) {
		ledger := store.Ledger("test")
		head, err := ledger.Fence(ctx, 1)
		must(t, err)
		must(t, ledger.Alter(ctx, head.Epoch, state.Catalog{Tables: map[string]state.TableSchema{table.Name: {}}}.Encode(), nil))
		j, _, err := journal.Recover(ctx, ledger, head)
		must(t, err)
		c := state.Change{Table: table, Shard: batch.ShardOf([]byte(key))}
		c.Rows.Put([]byte(key), nil)
		stored, err := j.Commit(ctx, batch.Commit{TxID: head.Commit.TxID + 1, ID: uint64(key[0])}, []state.Change{c})
		must(t, err)
		j.Publish(stored)
		must(t, j.Fold(ctx, state.Pace{}))
	}
	commit("a")
	server.Do(t, "SAVE")
	goBack := func(read func()) {
		commit("lost")
		read()
		server.Kill()
		must(t, server.Restart())
		commit("b")
	}
	var file bytes.Buffer
	_, err := state.Backup(ctx, interrupted{store, &goBack}, "test", &file)
	must(t, err)

	_, err = state.Restore(ctx, store, "copy", bytes.NewReader(file.Bytes()), state.RestoreOptions{})
	must(t, err)
	keys := server.Client.HKeys(ctx, "tine:{copy}:table:t").Val()
	slices.Sort(keys)
	if !slices.Equal(keys, []string{"a", "b"}) {
		t.Errorf("the backup has the keys %q", keys)
	}
}
