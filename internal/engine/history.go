package engine

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// history lists the epochs that have committed, and last the present one. A commit's
// id follows from its txid and its epoch's random seed, so this short list tells a
// commit that led to the present from one that the store has lost.
type history []era

type era struct {
	first batch.TxID
	seed  uint64
}

const mostEras = 1000

func readHistory(ctx context.Context, ledger state.Ledger, head state.Head, seed uint64) (h history, err error) {
	err = state.Scan(ctx, ledger, head, positionsOf(state.HistorySource), func(first, seed []byte) error {
		if len(first) != 8 || len(seed) != 8 {
			return batch.Errorf(batch.ErrCorrupt, "the store is damaged: its list of epochs does not parse")
		}
		h = append(h, era{batch.TxID(binary.BigEndian.Uint64(first)), binary.BigEndian.Uint64(seed)})
		return nil
	})
	return append(h, era{head.Commit.TxID + 1, seed}), err
}

func bigEndian[N ~uint64](n N) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

// commit returns the commit of a txid, which must not be before the first era.
func (h history) commit(txid batch.TxID) batch.Commit {
	i, exact := slices.BinarySearchFunc(h, txid, func(e era, txid batch.TxID) int { return cmp.Compare(e.first, txid) })
	if !exact {
		i--
	}
	return batch.Commit{TxID: txid, ID: xxh3.HashSeed(bigEndian(txid), h[i].seed) >> 1} // It fits a signed column.
}

func (h history) has(c batch.Commit) bool { return c.TxID < h[0].first || h.commit(c.TxID) == c }

// continues reports whether the store still has all that an earlier epoch knew of.
func (e *epoch) continues(earlier *epoch) bool {
	last := earlier.journal.Head().Commit
	return last == e.journal.Head().Commit || e.history.has(last)
}

// succeed takes over from an earlier epoch, before this one starts.
func (e *epoch) succeed(earlier *epoch) {
	continues := e.continues(earlier)
	if e.reach.follow(earlier.reach, continues); !continues {
		e.cfg.Logger.Warn("the store has lost commits, so their input is read again", "from", earlier.journal.Head().Commit.TxID, "to", e.first-1)
		earlier.journal.Cache().Retire()
	}
}

// changes returns what the present epoch's first commit stores.
func (h history) changes() (changes []state.Change) {
	set := func(first batch.TxID, seed []byte) {
		c := state.Change{Table: positionsOf(state.HistorySource), Shard: batch.ShardOf(bigEndian(first))}
		c.Rows.Set(bigEndian(first), seed)
		changes = append(changes, c)
	}
	for _, old := range h[:max(0, len(h)-mostEras)] {
		set(old.first, nil)
	}
	set(h[len(h)-1].first, bigEndian(h[len(h)-1].seed))
	return changes
}
