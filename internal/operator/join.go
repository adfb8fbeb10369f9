package operator

import (
	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/ops"
)

// CoGroup is a step that brings together the records of two inputs that share a
// key within a batch. rows turns a key's groups into output.
func CoGroup[K comparable, L, R, U any](keys *codec.KeyCodec[K], rows func(groups ops.Groups[L, R], yield func(U) bool)) Spec {
	return Spec{Routers: []Router{byKey[K, L](keys), byKey[K, R](keys)}, Open: func(s *Step) Operator {
		return &coGroup[K, L, R, U]{held: held[K, ops.Joined[L, R]]{step: s, keys: keys}, rows: rows, out: newEmitter[batch.Pair[K, U]](s, Main)}
	}}
}

type coGroup[K comparable, L, R, U any] struct {
	held[K, ops.Joined[L, R]]
	rows func(ops.Groups[L, R], func(U) bool)
	out  *Emitter[batch.Pair[K, U]]
}

func (c *coGroup[K, L, R, U]) Push(input int, p Parcel) error {
	if input == 0 {
		c.keep(input, convert[K](p, func(l L) ops.Joined[L, R] { return ops.Joined[L, R]{Left: l, HasLeft: true} }))
	} else {
		c.keep(input, convert[K](p, func(r R) ops.Joined[L, R] { return ops.Joined[L, R]{Right: r, HasRight: true} }))
	}
	return nil
}

func (c *coGroup[K, L, R, U]) Finish() error {
	var key K
	yield := func(row U) bool { return c.out.Yield(batch.Pair[K, U]{Key: key, Value: row}) }
	err := c.eachShard(func(batch.Shard) error {
		for i := range c.groups.Len() {
			var groups ops.Groups[L, R]
			for _, record := range c.group(i) {
				r := c.records[record]
				if key = r.Key; r.Value.HasLeft {
					groups.Left = append(groups.Left, r.Value.Left)
				} else {
					groups.Right = append(groups.Right, r.Value.Right)
				}
			}
			c.rows(groups, yield)
		}
		return c.step.Err()
	})
	if err != nil {
		return err
	}
	c.reset()
	return c.out.finish()
}
