package connecttest

import (
	"math"
	"testing"

	"github.com/tine/tine/batch"
)

// Output is a sink that has written nothing yet, and the way to see what it writes.
type Output[T any] struct {
	Sink batch.Sink[T]
	// Record makes a record of a text. It may be nil if T is string.
	Record func(text string) T
	// Visible returns the texts of the records that a consumer would find now, in order.
	Visible func() []string
}

// Sink checks a sink that keeps a mark, whether or not its writer is a [batch.Buffer].
// The checks are subtests that run one at a time, and each calls setUp for an output of its own.
func Sink[T any](t *testing.T, setUp func(t *testing.T) Output[T]) {
	for _, c := range sinkChecks[T]() {
		t.Run(c.name, func(t *testing.T) { c.run(newOutput(t, setUp(t))) })
	}
}

func sinkChecks[T any]() []check[*output[T]] {
	return []check[*output[T]]{
		{"StartsWithNoMark", (*output[T]).startsWithNoMark},
		{"KeepsItsMark", (*output[T]).keepsItsMark},
		{"TakesEmptyOutput", (*output[T]).takesEmptyOutput},
		{"RefusesAnotherMark", (*output[T]).refusesAnotherMark},
		{"RefusesAReplacedWriter", (*output[T]).refusesAReplacedWriter},
		{"DropsWhatIsNotFlushed", (*output[T]).dropsWhatIsNotFlushed},
	}
}

// commit returns the nth commit. Its ID fits neither an int64 nor a float64, and the txids have gaps.
func commit(n int) batch.Commit {
	if n == 0 {
		return batch.Commit{}
	}
	return batch.Commit{TxID: batch.TxID(3 * n), ID: math.MaxUint64 - uint64(2*n)}
}

func (o *output[T]) startsWithNoMark() {
	o.open().close()
	o.open()
	o.wantVisible("before any write")
}

func (o *output[T]) keepsItsMark() {
	for _, sizes := range [][]int{{1}, {3, 2}, {1500, 1}} {
		w := o.open()
		for _, size := range sizes {
			w.deliver(size)
		}
		w.close()
	}
	o.open()
	o.wantVisible("after reopening")
}

// takesEmptyOutput is what a sink gets when all of a batch's records have been set aside.
func (o *output[T]) takesEmptyOutput() {
	for _, size := range []int{0, 2, 0} {
		w := o.open()
		w.deliver(size)
		w.close()
	}
	o.open()
}

func (o *output[T]) refusesAnotherMark() {
	w := o.open()
	w.deliver(2)
	w.deliver(2)
	w.close()
	otherHistory := batch.Commit{TxID: commit(2).TxID, ID: commit(2).ID - 1}
	for _, after := range []batch.Commit{commit(0), commit(1), otherHistory, commit(3)} {
		w = o.open()
		if w.try(after, commit(4), []string{"stale"}) == nil {
			o.t.Fatalf("with the mark at %s, a write after %s succeeded", commit(2), after)
		}
		w.close()
		o.wantVisible("after a write over another mark")
	}
	o.open().deliver(1)
}

func (o *output[T]) refusesAReplacedWriter() {
	for _, sameCommit := range []bool{true, false} {
		old := o.open()
		old.deliver(1)
		after := commit(o.commits)
		successor := o.open()
		texts := successor.deliver(2)
		if sameCommit {
			_ = old.try(after, commit(o.commits), texts) // It may fail, or find the commit already written.
		} else if old.try(after, commit(o.commits+1), []string{"stale"}) == nil {
			o.t.Fatalf("a writer that was replaced wrote after %s, and the mark was at %s", after, commit(o.commits))
		}
		old.close()
		o.wantVisible("after a write by a writer that was replaced")
		successor.close()
	}
	o.open().deliver(1)
}

func (o *output[T]) dropsWhatIsNotFlushed() {
	w := o.open()
	if _, ok := w.Writer.(batch.Buffer); !ok {
		return
	}
	w.deliver(1)
	first := o.texts(2, 2)
	second := o.texts(3, 3)
	take := func() {
		must(o.t, "Write", w.write(commit(1), commit(2), first))
		must(o.t, "Write", w.write(commit(2), commit(3), second))
		o.wantVisible("before Flush")
	}
	take()
	w.close()
	o.wantVisible("after Close with no Flush")

	w = o.open()
	take()
	must(o.t, "Flush", w.Writer.(batch.Buffer).Flush(o.t.Context()))
	o.commits = 3
	o.written = append(append(o.written, first...), second...)
	o.wantVisible("after Flush")
	w.close()
	o.open()
}
