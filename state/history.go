package state

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/tine/tine/batch"
)

// History lists the epochs that have committed, and last the present one. A commit's
// id follows from its txid and its epoch's random seed, so this short list tells a
// commit that led to the present from one that the store has lost.
type History []Era

// Era is an epoch's first txid, and the seed of its commit ids.
type Era struct {
	First batch.TxID
	Seed  uint64
}

const mostEras = 1000

// ReadHistory returns the history of a head, with a new epoch that has the given seed.
func ReadHistory(ctx context.Context, ledger Ledger, head Head, seed uint64) (h History, err error) {
	err = Scan(ctx, ledger, head, TableID{Positions, HistorySource}, func(first, seed []byte) error {
		if len(first) != 8 || len(seed) != 8 {
			return batch.Errorf(batch.ErrCorrupt, "the store is damaged: its list of epochs does not parse")
		}
		h = append(h, Era{batch.TxID(binary.BigEndian.Uint64(first)), binary.BigEndian.Uint64(seed)})
		return nil
	})
	return append(h, Era{head.Commit.TxID + 1, seed}), err
}

func bigEndian[N ~uint64](n N) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

// Commit returns the commit of a txid, which must not be before the first era.
func (h History) Commit(txid batch.TxID) batch.Commit {
	i, exact := slices.BinarySearchFunc(h, txid, func(e Era, txid batch.TxID) int { return cmp.Compare(e.First, txid) })
	if !exact {
		i--
	}
	return batch.Commit{TxID: txid, ID: xxh3.HashSeed(bigEndian(txid), h[i].Seed) >> 1} // It fits a signed column.
}

// Has reports whether a commit is of this history, or too old to tell.
func (h History) Has(c batch.Commit) bool { return c.TxID < h[0].First || h.Commit(c.TxID) == c }

// Changes returns what the present epoch's first commit stores.
func (h History) Changes() []Change {
	present := h[len(h)-1]
	seeds := map[string][]byte{string(bigEndian(present.First)): bigEndian(present.Seed)}
	for _, old := range h[:max(0, len(h)-mostEras)] {
		seeds[string(bigEndian(old.First))] = nil
	}
	return PositionChanges(HistorySource, seeds)
}
