package history

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/tine/tine/batch"
)

// History lists the epochs that have committed, followed by the present one. A commit's id follows from its txid
// and its epoch's random seed. So this short list is enough to tell whether a commit led to the present, or was
// lost when the store went back in time.
type History []Era

// Era is an epoch's first txid, and the seed of its commit ids.
type Era struct {
	First batch.TxID
	Seed  uint64
}

// MostEras is how many epochs are remembered.
const MostEras = 1000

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

// Read returns the history that scan finds in a store, followed by the present era.
func Read(present Era, scan func(visit func(first, seed []byte) error) error) (History, error) {
	var h History
	err := scan(func(first, seed []byte) error {
		if len(first) != 8 || len(seed) != 8 {
			return batch.Errorf(batch.ErrCorrupt, "the store is damaged: its list of epochs does not parse")
		}
		h = append(h, Era{batch.TxID(binary.BigEndian.Uint64(first)), binary.BigEndian.Uint64(seed)})
		return nil
	})
	return append(h, present), err
}

// Present returns the era of the present epoch.
func (h History) Present() Era { return h[len(h)-1] }

// Rows returns the rows that the present epoch's first commit stores: its own era, and a nil for each era to
// forget.
func (h History) Rows() map[string][]byte {
	present := h.Present()
	seeds := map[string][]byte{string(bigEndian(present.First)): bigEndian(present.Seed)}
	for _, old := range h[:max(0, len(h)-MostEras)] {
		seeds[string(bigEndian(old.First))] = nil
	}
	return seeds
}
