//go:build interop

package sqlsink_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

type change = trident.Pair[string, ops.Change[int64]]

func set(key string, cents int64) change { return change{Key: key, Value: ops.Upsert(cents)} }

func unset(key string) change { return change{Key: key, Value: ops.Deletion[int64]()} }

// mirror writes changes as one batch, and returns the table's rows and the dead letters.
func (r *rig) mirror(constraint string, changes ...change) (rows []string, letters []trident.DeadLetter) {
	r.pg.Exec(r, "CREATE TABLE totals (name text PRIMARY KEY, cents bigint "+constraint+")")
	topology, dead := trident.New("totals"), tridenttest.NewSink[trident.DeadLetter]()
	mirrorTotals(trident.From(topology, "in", tridenttest.NewFeed(changes...)), r.pg.DB)
	topology.DeadLetters().To("dead", dead)
	must(r, r.run(topology, trident.WithDrain(), trident.WithBatchSize(len(changes))).Wait())
	return slices.Sorted(slices.Values(r.pg.Column(r, "SELECT name || '=' || cents FROM totals"))), dead.Records()
}

func TestInteropChanges(t *testing.T) {
	scenarios(t, map[string]func(*rig){
		"the last change of a key counts": func(r *rig) {
			random, last := rand.New(rand.NewPCG(1, 2)), map[string]change{}
			var changes []change
			for i := range int64(3500) {
				c := set(fmt.Sprint(random.IntN(700)), i)
				if random.IntN(3) == 0 {
					c = unset(c.Key)
				}
				changes, last[c.Key] = append(changes, c), c
			}
			var want []string
			for key, c := range last {
				if c.Value.HasNew {
					want = append(want, fmt.Sprint(key, "=", c.Value.New))
				}
			}
			slices.Sort(want)
			if got, letters := r.mirror("", changes...); !slices.Equal(got, want) || len(letters) > 0 {
				r.Errorf("got %q and %v, want %q", got, letters, want)
			}
		},
		"a refused change leaves the one before": func(r *rig) {
			got, letters := r.mirror("CHECK (cents >= 0)", set("a", 1), set("b", 2), set("a", -1), unset("b"), unset("c"), set("c", 3))
			if !slices.Equal(got, []string{"a=1", "c=3"}) || len(letters) != 1 {
				r.Errorf("got %q and %v", got, letters)
			}
		},
		"rows swap a unique value by way of a third": func(r *rig) {
			changes := slices.Repeat([]change{set("a", 1), set("b", 2)}, 500)
			got, letters := r.mirror("UNIQUE", append(changes, set("a", 3), set("b", 1), set("a", 2))...)
			if !slices.Equal(got, []string{"a=2", "b=1"}) || len(letters) > 0 {
				r.Errorf("got %q and %v", got, letters)
			}
		},
	})
}
