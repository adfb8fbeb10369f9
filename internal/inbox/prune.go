package inbox

import (
	"bytes"
	"context"
	"encoding/binary"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/state"
)

// scan is a pass over the index. It deletes the ids that are forgotten, and puts the others in a new filter.
type scan struct {
	from   []byte
	began  time.Time
	filter filter
}

// rulesOut reports whether the scan has passed a hash's place in the index, and it is not there.
func (s *scan) rulesOut(h inboxrow.Hash) bool {
	var key [len(h) + batch.PlaceSize]byte
	return s != nil && bytes.Compare(h.AppendKey(key[:0]), s.from) < 0 && s.filter.rulesOut(h)
}

const (
	scanRows = 8192
	// wasteForFilter is how many reads must have found nothing before an index gets a filter.
	wasteForFilter = 1 << 14

	// A sweep takes a scan only one page further, which may be less than a write adds. So writes owe the scan some rows:
	// for each id that they add, so that it outruns them, and more for each read that a filter would have saved.
	rowsPerID, rowsPerWaste = 2, 32
	// mostOwed bounds how long a write waits for the scan.
	mostOwed = 16 * scanRows
)

// pageRows is large where the store takes large writes, since each page of a scan begins with a search in every shard.
func (in *Inbox) pageRows() int { return max(scanRows, in.ledger.Traits().PieceRows) }

// payScan takes the scan as many pages further as the last writes owe it.
func (in *Inbox) payScan(ctx context.Context, now time.Time) error {
	x := in.ids
	page := in.pageRows()
	for x.owed = min(x.owed, max(mostOwed, page)); x.owed >= page; x.owed -= page {
		if more, err := in.prune(ctx, now); !more || err != nil {
			x.owed = 0
			return err
		}
	}
	return nil
}

// prune takes the scan one page further, if one is due, and reports whether it has more to do.
func (in *Inbox) prune(ctx context.Context, now time.Time) (more bool, _ error) {
	x := in.ids
	if x.scan == nil {
		if !x.exists || lasts(x.indexed.Pruned, in.cfg.Remember/2, now) && (x.filter != nil || x.wasted < wasteForFilter) {
			return false, nil
		}
		x.scan = &scan{began: now, filter: in.newFilter()}
	}
	page, err := in.ledger.Scan(ctx, x.table, x.scan.from, in.pageRows())
	if err != nil {
		return false, err
	}
	var deletions []state.Change
	for key, value := range page.Rows.All() {
		h, isID := inboxrow.ParseKey(key)
		if r, ok := inboxrow.ParseRemembered(value); !isID || !ok || lasts(r.At, in.cfg.Remember, now) {
			x.scan.filter.add(h)
			continue
		}
		if n := len(deletions); n == 0 || deletions[n-1].Shard != h.Shard() {
			deletions = append(deletions, state.Change{Table: x.table, Shard: h.Shard()})
		}
		deletions[len(deletions)-1].Rows.Delete(key)
	}
	if len(deletions) > 0 {
		err = in.put(ctx, deletions)
	}
	x.scan.from = page.Next
	if err != nil || page.Next != nil {
		return true, err
	}
	x.filter = x.scan.filter
	x.indexed.Pruned = uint64(x.scan.began.UnixNano())
	x.scan = nil
	x.wasted = 0
	return false, in.storeIndexed(ctx) // The store refuses this if it has gone back since, and so may have hidden ids from the scan.
}

// filter is a Bloom filter that sets five bits of one word for each hash. A nil one rules nothing out.
type filter []uint64

func (in *Inbox) newFilter() filter { return make(filter, max(1, in.cfg.Memory/4/8)) }

func (f filter) place(h inboxrow.Hash) (word *uint64, bits uint64) {
	for _, b := range h[4:9] {
		bits |= 1 << (b & 63)
	}
	return &f[uint64(binary.BigEndian.Uint32(h[:]))*uint64(len(f))>>32], bits
}

func (f filter) add(h inboxrow.Hash) {
	if f != nil {
		word, bits := f.place(h)
		*word |= bits
	}
}

func (f filter) rulesOut(h inboxrow.Hash) bool {
	if f == nil {
		return false
	}
	word, bits := f.place(h)
	return *word&bits != bits
}
