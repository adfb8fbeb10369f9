package state

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/tine/tine/batch"
)

// room is what a piece can still take.
type room struct{ bytes, rows int }

func (r *room) isUsed() bool { return r.bytes <= 0 || r.rows == 0 }

func (r *room) take(size int) {
	r.bytes -= size
	r.rows--
}

// filler adds the next rows of a table to a piece, until the room or the table is used up.
type filler func(*Piece, *room) error

// byShard takes a table from the overlay, one shard after another.
func (o *overlay) byShard(table TableID) filler {
	var rows Rows
	shard := -1
	return func(piece *Piece, left *room) (err error) {
		for !left.isUsed() {
			for len(rows) == 0 {
				if shard == batch.Shards-1 {
					return nil
				}
				shard++
				if rows, err = o.takeInOrder(table, shard, &o.merger); err != nil {
					return err
				}
			}
			end := 0
			for end < len(rows) && !left.isUsed() {
				_, _, size := rows[end:].First()
				end += size
				left.take(size)
			}
			piece.Changes = append(piece.Changes, Change{Table: table, Shard: batch.Shard(shard), Rows: rows[:end]})
			rows = rows[end:]
		}
		return nil
	}
}

// byKey takes a table from the overlay in key order. It merges the sorted shards only to learn where to cut each.
func (o *overlay) byKey(table TableID) filler {
	shards, err := o.takeSorted(table)
	if err != nil {
		return func(*Piece, *room) error { return err }
	}
	var heap shardHeap
	for shard, rows := range shards {
		if len(rows) > 0 {
			key, _, size := rows.First()
			heap = append(heap, &nextRow{key, size, shard})
		}
	}
	slices.SortFunc(heap, func(a, b *nextRow) int { return bytes.Compare(a.key, b.key) }) // A sorted list is a heap.
	return func(piece *Piece, left *room) error {
		var ends [batch.Shards]int
		for len(heap) > 0 && !left.isUsed() {
			least := heap[0]
			left.take(least.size)
			ends[least.shard] += least.size
			if rest := shards[least.shard][ends[least.shard]:]; len(rest) > 0 {
				least.key, _, least.size = rest.First()
			} else {
				heap[0] = heap[len(heap)-1]
				heap = heap[:len(heap)-1]
			}
			heap.sink()
		}
		for shard, end := range ends {
			if end > 0 {
				piece.Changes = append(piece.Changes, Change{Table: table, Shard: batch.Shard(shard), Rows: shards[shard][:end]})
				shards[shard] = shards[shard][end:]
			}
		}
		return nil
	}
}

// takeSorted removes a table, and returns each shard's rows in key order. The store is idle meanwhile, so
// a large table gets every core.
func (o *overlay) takeSorted(table TableID) (*[batch.Shards]Rows, error) {
	shards := new([batch.Shards]Rows)
	var problems [batch.Shards]error
	size := o.held + o.merged
	if o.isElsewhere(table) {
		size = math.MaxInt // Its size is not known.
	}
	o.inParallel(size, func(first, step int, m *merger) {
		pause := o.pace.pauser()
		for shard := first; shard < batch.Shards; shard += step {
			shards[shard], problems[shard] = o.takeInOrder(table, shard, m)
			pause()
		}
	})
	return shards, cmp.Or(problems[:]...)
}

// takeInOrder removes a shard of a table, and returns its rows in key order.
func (o *overlay) takeInOrder(table TableID, shard int, m *merger) (_ Rows, err error) {
	if !o.isElsewhere(table) {
		return sorted(o.take(table, shard, m)), nil
	}
	if m.copied, err = o.elsewhere.Append(m.copied[:0], table, batch.Shard(shard)); err != nil {
		return nil, err
	}
	return sorted(m.merge(shardRows{merged: m.copied})), nil
}

// nextRow is the first row of a shard that no piece has yet.
type nextRow struct {
	key         []byte
	size, shard int
}

// shardHeap has the least key first.
type shardHeap []*nextRow

// sink restores the order after the first row has been replaced.
func (h shardHeap) sink() {
	for at, child := 0, 1; child < len(h); at, child = child, 2*child+1 {
		if child+1 < len(h) && bytes.Compare(h[child+1].key, h[child].key) < 0 {
			child++
		}
		if bytes.Compare(h[at].key, h[child].key) <= 0 {
			return
		}
		h[at], h[child] = h[child], h[at]
	}
}
