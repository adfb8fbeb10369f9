package state_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
)

// A restore keeps a small journal in memory, and reads a large one again. The second round has the rows in the
// table instead, where the large ones take several pieces.
func TestRestoreOfAJournalOfAnySize(t *testing.T) {
	for _, size := range []int{10, 1 << 20} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			check := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			const commits = 70
			ctx, table := t.Context(), state.TableID{Kind: state.Values, Name: "t"}
			store, err := bolt.Open(filepath.Join(t.TempDir(), "state.db"))
			check(err)
			defer store.Close()
			ledger := store.Ledger("first")
			head, err := ledger.Fence(ctx, 1)
			check(err)
			check(ledger.Alter(ctx, head.Epoch, state.Catalog{Tables: map[string]state.TableSchema{table.Name: {}}}.Encode(), nil))
			for i := range commits {
				key := []byte{byte(i)}
				c := state.Change{Table: table, Shard: batch.ShardOf(key)}
				c.Rows.Put(key, bytes.Repeat(key, size))
				head.Commit, err = state.CommitAlone(ctx, ledger, head, []state.Change{c})
				check(err)
			}
			from := "first"
			for _, to := range []string{"second", "third"} {
				var file bytes.Buffer
				_, err = state.Backup(ctx, store, from, &file)
				check(err)
				_, err = state.Restore(ctx, store, to, bytes.NewReader(file.Bytes()), state.RestoreOptions{})
				check(err)
				head, err = store.Ledger(to).Head(ctx)
				check(err)
				whole := 0
				check(state.Scan(ctx, store.Ledger(to), head, table, func(key, value []byte) error {
					if bytes.Equal(value, bytes.Repeat(key, size)) {
						whole++
					}
					return nil
				}))
				if whole != commits {
					t.Fatalf("the %s topology has %d whole rows, want %d", to, whole, commits)
				}
				from = to
			}
		})
	}
}
