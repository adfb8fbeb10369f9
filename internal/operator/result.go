package operator

import (
	"cmp"
	"slices"

	"github.com/tine/tine/batch"
)

// Argument returns the parcel that starts a query.
func Argument[A any](arg A) Parcel { return batch.Chunk[A]{Records: []A{arg}, Offsets: []int64{0}} }

// Result is the step that ends a query. It leaves its records in [Task.Results].
func Result[R any]() Spec {
	return Spec{Routers: []Router{anywhere[R]()}, Open: func(s *Step) Operator { return &collector[R]{step: s} }}
}

// mostRows bounds what a query that multiplies its argument can collect in a task.
const mostRows = 1_000_000

type collector[R any] struct {
	step *Step
	rows int
}

func (c *collector[R]) Push(_ int, p Parcel) error {
	if c.rows += len(p.(batch.Chunk[R]).Records); c.rows > mostRows {
		return batch.Errorf(batch.ErrTooLarge, "the result has over %d rows: have the query aggregate, or ask for less", mostRows)
	}
	c.step.Results = append(c.step.Results, clone(p.(batch.Chunk[R])))
	return nil
}

func (*collector[R]) Finish() error { return nil }

// Rows joins the results of a query's tasks, in the order in which they were numbered.
func Rows[R any](results []Parcel) []R {
	var numbered []batch.Pair[int64, R]
	for _, p := range results {
		c := p.(batch.Chunk[R])
		for i, record := range c.Records {
			numbered = append(numbered, batch.Pair[int64, R]{Key: c.Offsets[i], Value: record})
		}
	}
	slices.SortStableFunc(numbered, func(a, b batch.Pair[int64, R]) int { return cmp.Compare(a.Key, b.Key) })
	rows := make([]R, len(numbered))
	for i, row := range numbered {
		rows[i] = row.Value
	}
	return rows
}

// OrZero is a step that passes its records on, and makes one for a batch that has none.
func OrZero[T any](zero func() T) Spec {
	return Spec{Routers: []Router{anywhere[T]()}, Open: func(s *Step) Operator { return &orZero[T]{step: s, zero: zero} }}
}

type orZero[T any] struct {
	step *Step
	zero func() T
	seen bool
}

func (o *orZero[T]) Push(_ int, p Parcel) error {
	o.seen = true
	o.step.send(Main, p)
	return nil
}

func (o *orZero[T]) Finish() error {
	if !o.seen {
		o.step.send(Main, Argument(o.zero()))
	}
	o.seen = false
	return nil
}
