package ops_test

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/ops"
)

func fold[T, A any](agg ops.Aggregator[T, A], records ...T) (A, error) {
	agg = agg.Complete()
	acc, err := agg.Init(records[0])
	for i := 1; i < len(records) && err == nil; i++ {
		acc, err = agg.Add(acc, records[i])
	}
	return acc, err
}

// combine aggregates random runs of the records, and merges them by way of their stored form.
func combine[T, A any](t *testing.T, agg ops.Aggregator[T, A], records []T) (acc A) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	codec, err := codec.New[A]()
	must(err)
	random := rand.New(rand.NewPCG(1, 1))
	for first := true; len(records) > 0; first = false {
		n := 1 + random.IntN(len(records))
		part, err := fold(agg, records[:n]...)
		must(err)
		records = records[n:]
		if !first {
			part, err = agg.Merge(acc, part)
			must(err)
		}
		stored, err := codec.Append(nil, &part)
		must(err)
		must(codec.Decode(stored, &acc))
	}
	return acc
}

func gives[A any](t *testing.T, agg ops.Aggregator[int, A], want A) {
	t.Helper()
	if got := combine(t, agg, []int{3, -1, 4, 1, -5, 9, 3, 6}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestExactAggregators(t *testing.T) {
	square := func(n int) int { return n * n }
	gives(t, ops.Count[int](), 8)
	gives(t, ops.Sum[int](), 20)
	gives(t, ops.Min[int](), -5)
	gives(t, ops.Max[int](), 9)
	gives(t, ops.MinBy(func(a, b int) int { return square(a-7) - square(b-7) }), 6)
	gives(t, ops.MaxBy(func(a, b int) int { return square(a-7) - square(b-7) }), -5)
	gives(t, ops.Mean[int](), ops.Average{Sum: 20, Count: 8})
	gives(t, ops.Top(5, cmp.Compare[int]), []int{9, 6, 4, 3, 3})
	gives(t, ops.Top(1, cmp.Compare[int]), []int{9})
	gives(t, ops.On(square, ops.Distinct[int]()), ops.Set[int]{1: {}, 9: {}, 16: {}, 25: {}, 36: {}, 81: {}})
	gives(t, ops.Both(ops.Count[int](), ops.On(square, ops.Max[int]())), ops.Two[int64, int]{First: 8, Second: 81})
}

func failure[A any](_ A, err error) error { return err }

func TestSumsNeverWrap(t *testing.T) {
	for i, err := range []error{
		failure(fold(ops.Sum[int64](), math.MaxInt64, 1)),
		failure(fold(ops.Sum[int8](), -128, -1)),
		failure(fold(ops.Sum[uint8](), 200, 56)),
		failure(fold(ops.Sum[float64](), math.MaxFloat64, math.MaxFloat64)),
	} {
		if !errors.Is(err, ops.ErrOverflow) {
			t.Errorf("sum %d: got %v", i, err)
		}
	}
}

func TestNaNIsABadRecord(t *testing.T) {
	for name, err := range map[string]error{
		"sum":       failure(fold(ops.Sum[float64](), 1, math.NaN())),
		"mean":      failure(fold(ops.Mean[float64](), 1, math.NaN())),
		"min":       failure(fold(ops.Min[float64](), 1, math.NaN())),
		"quantiles": failure(fold(ops.Quantiles[float64](), 1, math.NaN())),
	} {
		if !errors.Is(err, batch.ErrBadRecord) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestSketchesStayWithinTheirError(t *testing.T) {
	const n = 50_000
	var numbers []int
	for i := range 2 * n {
		numbers = append(numbers, i%n+1)
	}
	if got := combine(t, ops.On(strconv.Itoa, ops.ApproxDistinct[string]()), numbers).Estimate(); math.Abs(float64(got)/n-1) > 0.03 {
		t.Errorf("the distinct count is %d, want about %d", got, n)
	}
	d := combine(t, ops.Quantiles[int](), numbers)
	for _, q := range []float64{0.01, 0.5, 0.99} {
		if got := d.Quantile(q); math.Abs(got/(q*n)-1) > 0.011 {
			t.Errorf("quantile %v is %v, want about %v", q, got, q*n)
		}
	}
	if d.Count() != 2*n || !math.IsNaN(d.Quantile(2)) || !math.IsNaN(ops.Distribution{}.Quantile(0.5)) {
		t.Errorf("the count is %d, or a quantile that does not exist is a number", d.Count())
	}
}

func ExampleBoth() {
	length := func(word string) int { return len(word) }
	stats, _ := fold(ops.Both(ops.Count[string](), ops.On(length, ops.Mean[int]())), "a", "stream")
	fmt.Println(stats.First, stats.Second.Value())
	// Output: 2 3.5
}
