package operator

import (
	"slices"

	"github.com/tine/tine/batch"
)

// Argument returns the parcel that starts a query: one record, which it takes over.
func Argument(t *Type, record Record) Parcel {
	return chunk{Records: Records{t, record, 1}, offsets: []int64{0}}
}

// Result is the step that ends a query. It leaves its records in [Task.Results].
func Result(t *Type) Spec {
	return Spec{Routers: []Router{anywhere(t)}, Open: func(s *Step) Operator { return &collector{step: s} }}
}

// mostRows bounds what a query that multiplies its argument can collect in a task.
const mostRows = 1_000_000

type collector struct {
	step *Step
	rows int
}

func (c *collector) Push(_ int, p Parcel) error {
	c.rows += Size(p)
	if c.rows > mostRows {
		return batch.Errorf(batch.ErrTooLarge, "the result has over %d rows: have the query aggregate, or ask for less", mostRows)
	}
	c.step.Results = append(c.step.Results, p.(chunk).clone())
	return nil
}

func (*collector) Finish() error { return nil }

// Rows joins the results of a query's tasks, in the order in which they were numbered.
func Rows(t *Type, results []Parcel) Records {
	all := newBuffer(t)
	var offsets []int64
	for _, p := range results {
		all.append(p.(chunk).Records)
		offsets = append(offsets, p.(chunk).offsets...)
	}
	if slices.IsSorted(offsets) {
		return all.Records
	}
	rows := t.Make(all.n)
	t.gather(rows.data, all.data, t.size, all.n, orderOf(offsets))
	return rows
}

// OrZero is a step that passes its records on, and makes one for a batch that has none.
func OrZero(t *Type, zero func() Record) Spec {
	return Spec{Routers: []Router{anywhere(t)}, Open: func(s *Step) Operator { return &orZero{step: s, typ: t, zero: zero} }}
}

type orZero struct {
	step *Step
	typ  *Type
	zero func() Record
	seen bool
}

func (o *orZero) Push(_ int, p Parcel) error {
	o.seen = true
	o.step.send(Main, p)
	return nil
}

func (o *orZero) Finish() error {
	if !o.seen {
		o.step.send(Main, Argument(o.typ, o.zero()))
	}
	o.seen = false
	return nil
}
