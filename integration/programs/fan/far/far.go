// Package far has the keys of the program fan, for the benchmark's plain loop too.
package far

import (
	"iter"
	"strconv"

	"github.com/tine/tine/batch"
)

// FirstShard is the lowest shard that a key may have. The first of three workers keeps only lower ones.
const FirstShard = batch.Shards / 2

// Keys yields the first n keys.
func Keys(n int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for number, left := 10_000_000, n; left > 0; number++ {
			key := strconv.Itoa(number)
			if batch.ShardOf([]byte(key)) < FirstShard {
				continue
			}
			if !yield(key) {
				return
			}
			left--
		}
	}
}
