package operator

import (
	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/ops"
)

// CoGroup is a step that brings together the records of two inputs that share a
// key within a batch. rows turns a key's groups into output.
//
//go:noinline
func CoGroup[K comparable, L, R, U any](keys *codec.Key, rows func(groups ops.Groups[L, R], yield func(U) bool)) Spec {
	routers := []Router{byKey(TypeOf[batch.Pair[K, L]](), keys), byKey(TypeOf[batch.Pair[K, R]](), keys)}
	return Spec{Routers: routers, Open: func(s *Step) Operator {
		c := &coGroup{held: held{step: s, keys: keys}, out: newEmitter(s, Main, TypeOf[batch.Pair[K, U]]())}
		var key K
		yieldPair := yielder[batch.Pair[K, U]](c.out)
		yield := func(row U) bool { return yieldPair(batch.Pair[K, U]{Key: key, Value: row}) }
		c.join = func(records []int) {
			var groups ops.Groups[L, R]
			for _, record := range records {
				r := c.records[record]
				key = *(*K)(r.pair)
				if r.chunk.input == 0 {
					groups.Left = append(groups.Left, (*batch.Pair[K, L])(r.pair).Value)
				} else {
					groups.Right = append(groups.Right, (*batch.Pair[K, R])(r.pair).Value)
				}
			}
			rows(groups, yield)
		}
		return c
	}}
}

type coGroup struct {
	held
	out *emitter
	// join emits the output for the records of one key.
	join func(records []int)
}

func (c *coGroup) Finish() error {
	err := c.eachShard(func(batch.Shard) error {
		for i := range c.groups.Len() {
			c.join(c.group(i))
		}
		return c.step.Err()
	})
	if err != nil {
		return err
	}
	c.reset()
	return c.out.finish()
}
