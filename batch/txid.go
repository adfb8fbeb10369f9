package batch

import "fmt"

// TxID numbers the batches of a topology from 1, in the order in which they
// commit. A batch that is retried keeps its txid. Zero is the time before the
// first commit.
type TxID uint64

// Epoch is the right to write to a store. Every recovery takes a new one, and
// the store refuses all others from then on.
type Epoch struct {
	Count uint64
	// Token is random, so that a store that has lost its newest writes never
	// hands out one epoch twice. Its lower half is the same in all epochs of one leader.
	Token uint64
}

// SameLeader reports whether one leader took both epochs.
func (e Epoch) SameLeader(other Epoch) bool { return uint32(e.Token) == uint32(other.Token) }

// Attempt is one try at a batch. A retry follows a recovery, so the epoch tells
// the attempts at one txid apart, also across restarts.
type Attempt struct {
	TxID  TxID
	Epoch Epoch
}

// String names the attempt in a message.
func (a Attempt) String() string { return fmt.Sprintf("txid %d in epoch %d", a.TxID, a.Epoch.Count) }

// Commit names a committed batch. A store that goes back in time uses a txid
// again for other records, so only the random ID proves two commits the same.
// The zero Commit is the empty store.
type Commit struct {
	TxID TxID
	ID   uint64
}

// String names the commit in a message.
func (c Commit) String() string { return fmt.Sprintf("txid %d (commit %016x)", c.TxID, c.ID) }
