package operator

import (
	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/backfill"
)

// Referrers is the middle step of a join by foreign key. For each key of the right table, it keeps the keys of the left
// rows that refer to it, in a set of strings. Input 0 has the moves of the left table's index, and input 1 the
// right table's touched keys. It sends on the keys of the left rows whose right row was touched.
func Referrers(sets *Collection) Spec {
	return Spec{Routers: toKeyOwners(backfill.Target{}, 2), Open: func(s *Step) Operator {
		return &referrers{step: s, set: newEntries(s, sets)}
	}}
}

type referrers struct {
	mailbox
	step *Step
	set  *Entries
	out  rowSender
}

func (r *referrers) Finish() error {
	if err := r.eachShard(r.finishShard); err != nil {
		return err
	}
	r.out.send(r.step, 0)
	return r.step.Err()
}

func (r *referrers) finishShard(shard batch.Shard) error {
	r.set.roots.begin(shard)
	for i := range r.keys.Len() {
		r.set.want(r.keys.Key(i))
	}
	for i := range r.keys.Len() {
		r.set.turnTo(r.keys.Key(i))
		r.set.opened()
		if touched := r.applyMoves(i); touched {
			r.set.walk(nil, nil, false, r.notify)
		}
		r.set.store()
	}
	return r.set.roots.flush()
}

func (r *referrers) applyMoves(i int) (touched bool) {
	r.each(i, func(m message) {
		if m.input == 1 {
			touched = true
			return
		}
		if moved := parseMove(m.value); moved.enters {
			r.set.set(r.set.textKey(nil, moved.row), member)
		} else {
			r.set.Delete(r.set.textKey(nil, moved.row))
		}
	})
	return touched
}

func (r *referrers) notify(entry, _ []byte) bool {
	r.set.must(r.set.Entries.Decode(entry, r.set.Key))
	r.out.add([]byte(*(*string)(r.set.Key)), nil)
	r.out.send(r.step, parcelBytes)
	return !r.step.halted.Load()
}
