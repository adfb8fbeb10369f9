package operator

import "slices"

// Filter is a step that keeps the records for which a function returns true.
func Filter(t *Type, keep func(Record) bool) Spec {
	return newSelection(t, func(o *selection) func(Record) bool {
		o.numbers = true
		return keep
	})
}

// Peek is a step that shows each record to a function.
func Peek(t *Type, look func(Record)) Spec {
	return newSelection(t, func(*selection) func(Record) bool {
		return func(record Record) bool {
			look(record)
			return true
		}
	})
}

// Pick is the step before a [Partition]. It notes the task that a function names for each record.
func Pick(t *Type, task func(Record) int) Spec {
	return newSelection(t, func(o *selection) func(Record) bool {
		return func(record Record) bool {
			o.tasks = append(o.tasks, task(record))
			return true
		}
	})
}

// selection passes on some of its records unchanged. One whose call fails is not among them.
type selection struct {
	visitor
	numbers bool // Its output counts as emitted: see [Task.Numbers].

	kept    []int32
	tasks   []int
	out     buffer
	offsets []int64
}

// newSelection calls bind once for each task.
func newSelection(t *Type, bind func(*selection) func(Record) bool) Spec {
	return Spec{Routers: []Router{anywhere(t)}, Open: func(s *Step) Operator {
		o := &selection{out: newBuffer(t)}
		keep := bind(o)
		o.visitor = visitor{step: s, retract: always, loop: func(c chunk, at *cursor) error {
			for at.next() {
				if keep(c.At(at.i)) {
					o.kept = append(o.kept, int32(at.i))
				}
			}
			return nil
		}}
		return o
	}}
}

func (o *selection) Push(_ int, p Parcel) error {
	c := p.(chunk)
	o.kept = o.kept[:0]
	o.tasks = o.tasks[:0]
	if err := o.visit(c); err != nil || len(o.kept) == 0 {
		return err
	}
	if n, numbered := len(o.kept), o.numbers && o.step.Numbers; n < c.n || numbered {
		o.out.resize(n)
		o.offsets = slices.Grow(o.offsets[:0], n)[:n]
		c = c.gather(o.out.Records, o.offsets, o.kept)
		if numbered {
			o.step.number(c.offsets)
		}
	}
	c.tasks = o.tasks
	o.step.send(Main, c)
	return nil
}

func (o *selection) Finish() error {
	o.out.release()
	return nil
}
