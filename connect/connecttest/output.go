package connecttest

import (
	"fmt"
	"sync"

	"github.com/tine/tine/batch"
)

// output is an [Output] that knows what it should hold.
type output[T any] struct {
	Output[T]
	t       tester
	commits int
	written []string
}

func newOutput[T any](t tester, out Output[T]) *output[T] {
	if out.Record == nil {
		var ok bool
		if out.Record, ok = any(func(text string) string { return text }).(func(string) T); !ok {
			t.Fatalf("set Output.Record, since the sink's records are not strings")
		}
	}
	return &output[T]{Output: out, t: t}
}

func (o *output[T]) wantVisible(when string) {
	o.t.Helper()
	same(o.t, "what is visible "+when, o.Visible(), o.written)
}

func (*output[T]) texts(commit, n int) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = fmt.Sprintf("c%04d-r%04d", commit, i)
	}
	return texts
}

type writer[T any] struct {
	batch.Writer[T]
	*output[T]
	close func()
}

// open checks the mark. The store is a commit behind, as after a crash just after a write.
func (o *output[T]) open() writer[T] {
	o.t.Helper()
	at := batch.Outlet{Topology: "connecttest", Sink: "output", Known: commit(max(0, o.commits-1)), Logger: logger(o.t)}
	w, mark, err := o.Sink.Open(o.t.Context(), at)
	must(o.t, "Open", err)
	closeOnce := sync.OnceFunc(func() { _ = w.Close() }) // A topology only logs it, and a replaced writer may well fail.
	o.t.Cleanup(closeOnce)
	if want := commit(o.commits); mark != want {
		o.t.Fatalf("Open gave the mark %s, want %s", mark, want)
	}
	return writer[T]{w, o, closeOnce}
}

func (w writer[T]) write(after, commit batch.Commit, texts []string) error {
	inHistory := func(c batch.Commit) bool { return c.TxID <= commit.TxID }
	out := batch.Output[T]{Delivery: batch.Delivery{After: after, Commit: commit, InHistory: inHistory}}
	for i, text := range texts {
		out.Records = append(out.Records, w.Record(text))
		out.Numbers = append(out.Numbers, i)
	}
	return w.Write(w.t.Context(), out)
}

// try writes and flushes.
func (w writer[T]) try(after, commit batch.Commit, texts []string) error {
	err := w.write(after, commit, texts)
	if buffer, ok := w.Writer.(batch.Buffer); ok && err == nil {
		return buffer.Flush(w.t.Context())
	}
	return err
}

// deliver writes the next commit, of n records.
func (w writer[T]) deliver(n int) []string {
	w.t.Helper()
	texts := w.texts(w.commits+1, n)
	must(w.t, "Write", w.try(commit(w.commits), commit(w.commits+1), texts))
	w.commits++
	w.written = append(w.written, texts...)
	w.wantVisible("after a write")
	return texts
}
