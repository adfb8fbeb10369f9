package bolt_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

func TestFoldsLeaveRoomForLaterEntries(t *testing.T) {
	if os.Getpagesize() != 4096 {
		t.Skip("the sizes are for pages of 4 KiB")
	}
	const keys, rounds = 20_000, 40
	f := newFile(t)
	random := rand.New(rand.NewPCG(1, 2))
	value := make([]byte, 100)
	for round := range rounds {
		changes := make([]state.Change, batch.Shards)
		for shard := range changes {
			changes[shard] = state.Change{Table: counts, Shard: batch.Shard(shard)}
		}
		for n := range keys {
			key := fmt.Append(nil, n)
			if round == 0 || random.IntN(100) == 0 {
				changes[batch.ShardOf(key)].Rows.Put(key, value)
			}
		}
		if round > 0 { // The journal is large, and the fold moves only some pages.
			changes = slices.Repeat(changes, 50)
		}
		f.commit(nil, changes...)
		f.fold()
	}
	edit(t, f.close(), func(tx *bbolt.Tx) error {
		if rows := int64(keys * len(value)); tx.Size() > 3*rows {
			t.Errorf("%d bytes of values take a file of %d", rows, tx.Size())
		}
		return nil
	})
}
