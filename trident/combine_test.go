package trident_test

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

var errNegative = trident.BadRecord(errors.New("it is negative"))

func addUnlessNegative(sum, n int) (int, error) {
	if n < 0 {
		return -1, errNegative
	}
	return sum + n, nil
}

// The combiner gives up on keys that do not repeat, and sends their records straight on.
func TestKeysThatSeldomRepeatAreSummedAndCheckedToo(t *testing.T) {
	t.Parallel()
	random, want, bad := rand.New(rand.NewPCG(1, 0)), map[string]int{}, 0
	var payments []trident.Pair[string, int]
	for range 150_000 {
		p := pair(strconv.Itoa(random.IntN(1_000_000)), random.IntN(1000)-1)
		if payments = append(payments, p); p.Value < 0 {
			bad++
		} else {
			want[p.Key] += p.Value
		}
	}
	topology, _, in := fed(payments...)
	sums := trident.PersistentAggregate(in, "sums", ops.Aggregator[int, int]{Add: addUnlessNegative, Merge: addUnlessNegative})
	letters := collect(topology.DeadLetters(), "letters")
	h := drain(t, topology, newStore(t), trident.WithParallelism(1), trident.WithBatchSize(60_000), trident.WithBatchTimeout(time.Hour))
	equal(t, rows(t, h, sums), want)
	equal(t, len(letters.Records()), bad)
}

func TestCombinerSetsAsideWhatItsInitRefuses(t *testing.T) {
	t.Parallel()
	add := func(a, b int) (int, error) { return a + b, nil }
	for name, agg := range map[string]ops.Aggregator[int, int]{
		"Init is Add to zero": {Add: addUnlessNegative, Merge: add},
		"only Init checks":    {Init: func(n int) (int, error) { return addUnlessNegative(0, n) }, Add: add, Merge: add},
		"there is no Add":     {Init: func(n int) (int, error) { return addUnlessNegative(0, n) }, Merge: add},
		"Add panics":          {Add: func(sum, n int) (int, error) { return sum + len(make([]byte, n)), nil }, Merge: add},
	} {
		t.Run(name, func(t *testing.T) {
			// Bad records come first, in the key's first chunk, and in later ones.
			numbers := make([]int, 2000)
			for i := range numbers {
				numbers[i] = min(i%400-1, 1)
			}
			topology, _, in := fed(numbers...)
			sum := trident.PersistentAggregate(trident.GroupAll(in), "sum", agg)
			letters := collect(topology.DeadLetters(), "letters")
			h := drain(t, topology, newStore(t), trident.WithParallelism(1))
			equal(t, rows(t, h, sum), map[trident.All]int{{}: 5 * 398})
			equal(t, len(letters.Records()), 5)
		})
	}
}

func TestFailureThatTheSumCausesCostsOnlyTheRecordsThatDoNotFit(t *testing.T) {
	t.Parallel()
	capped := func(sum, n int) (int, error) {
		if sum+n > 600 {
			return sum, trident.BadRecord(errors.New("it is over the cap"))
		}
		return sum + n, nil
	}
	topology, _, in := fed(make([]int, 1000)...)
	ones := trident.Map(in, func(int) int { return 1 })
	sum := trident.PersistentAggregate(trident.GroupAll(ones), "sum", ops.Aggregator[int, int]{Add: capped, Merge: capped})
	letters := collect(topology.DeadLetters(), "letters")
	h := drain(t, topology, newStore(t), trident.WithParallelism(1))
	equal(t, rows(t, h, sum)[trident.All{}], 600)
	equal(t, len(letters.Records()), 400)
}

func TestOnlyInputThatIsCombinedAtOnceComesInLargerBatches(t *testing.T) {
	t.Parallel()
	type numbers = trident.Stream[int]
	reducer := ops.Reducer(func(sum, n int) int { return sum + n })
	for name, c := range map[string]struct {
		build func(*trident.Topology, numbers)
		mib   int64
	}{
		"a combiner": {func(_ *trident.Topology, in numbers) { countBySelf(in, "counts") }, 128},
		"windows": {func(_ *trident.Topology, in numbers) {
			clock := trident.EventTime(func(n int) time.Time { return time.Unix(1e6+int64(n), 0) })
			trident.Window(trident.GroupAll(in), "counts", clock, ops.Tumbling(time.Hour), trident.KeepForever(), ops.Count[int]())
		}, 128},
		"a reducer after a combiner and the dead letters": {func(topology *trident.Topology, in numbers) {
			counts := trident.MapValues(countBySelf(in, "counts").NewValues(), func(n int64) int { return int(n) })
			trident.PersistentAggregate(counts, "sums", reducer)
			collect(topology.DeadLetters().Shuffle(), "letters")
		}, 128},
		"a reducer": {func(_ *trident.Topology, in numbers) {
			trident.PersistentAggregate(trident.GroupAll(in), "sum", reducer)
		}, 32},
		"a shuffle": {func(_ *trident.Topology, in numbers) { countBySelf(in.Shuffle(), "counts") }, 32},
	} {
		t.Run(name, func(t *testing.T) {
			bubbletest.Run(t, func(t *testing.T) {
				var most atomic.Int64
				topology := trident.New("test")
				c.build(topology, trident.From(topology, "in", watched[int]{tridenttest.NewFeed(upTo(20)...), func(limit batch.Limit) batch.Limit {
					most.Store(max(most.Load(), int64(limit.Bytes)))
					return batch.Limit{Records: 1, Bytes: limit.Bytes} // As if one record filled the batch.
				}}))
				drain(t, topology, newStore(t))
				equal(t, most.Load()>>20, c.mib)
			})
		})
	}
}
