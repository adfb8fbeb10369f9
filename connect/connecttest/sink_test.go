package connecttest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tine/tine/batch"
)

// list is a sink that is right, but for one fault.
type list struct {
	fault   string
	buffers bool
	mark    batch.Commit
	records []string
}

func (s *list) output() Output[string] {
	return Output[string]{Sink: s, Visible: func() []string { return s.records }}
}

func (s *list) Open(_ context.Context, at batch.Outlet) (batch.Writer[string], batch.Commit, error) {
	w := &listWriter{list: s, seen: s.mark}
	mark := s.mark
	switch s.fault {
	case "keeps no mark":
		mark = at.Known
	case "starts with a mark":
		mark.TxID++
	}
	if s.buffers {
		return &listBuffer{listWriter: w}, mark, nil
	}
	return w, mark, nil
}

type listWriter struct {
	*list
	seen batch.Commit
}

func (w *listWriter) Write(_ context.Context, out batch.Output[string]) error {
	mark := w.mark
	switch {
	case w.fault == "trusts its memory":
		mark = w.seen
	case w.fault == "compares only txids":
		mark.ID = out.After.ID
	case w.fault == "skips empty output" && len(out.Records) == 0:
		return nil
	case w.fault == "writes, and then refuses" && mark != out.After:
		w.records = append(w.records, out.Records...)
	}
	if mark != out.After {
		return errors.New("stale")
	}
	w.mark = out.Commit
	w.seen = out.Commit
	w.records = append(w.records, out.Records...)
	return nil
}

func (*listWriter) Close() error { return nil }

type listBuffer struct {
	*listWriter
	held []batch.Output[string]
}

func (b *listBuffer) Write(ctx context.Context, out batch.Output[string]) error {
	b.held = append(b.held, out)
	if b.fault == "shows it early" {
		return b.Flush(ctx)
	}
	return nil
}

func (*listBuffer) Due() time.Time { return time.Now().Add(time.Hour) }

func (b *listBuffer) Flush(ctx context.Context) error {
	held := b.held
	b.held = nil
	for _, out := range held {
		if err := b.listWriter.Write(ctx, out); err != nil {
			return err
		}
	}
	return nil
}

func (b *listBuffer) Close() error {
	if b.fault == "flushes on Close" {
		return b.Flush(context.Background())
	}
	return nil
}

func TestASoundSinkPasses(t *testing.T) {
	Sink(t, func(*testing.T) Output[string] { return new(list).output() })
}

func TestASoundBufferPasses(t *testing.T) {
	Sink(t, func(*testing.T) Output[string] { return (&list{buffers: true}).output() })
}

func TestBrokenSinksAreCaught(t *testing.T) {
	for fault, name := range map[string]string{
		"starts with a mark":       "StartsWithNoMark",
		"keeps no mark":            "KeepsItsMark",
		"skips empty output":       "TakesEmptyOutput",
		"compares only txids":      "RefusesAnotherMark",
		"writes, and then refuses": "RefusesAnotherMark",
		"trusts its memory":        "RefusesAReplacedWriter",
		"shows it early":           "DropsWhatIsNotFlushed",
		"flushes on Close":         "DropsWhatIsNotFlushed",
	} {
		t.Run(fault, func(t *testing.T) {
			wantCaught(t, sinkChecks[string](), name, func(t tester) *output[string] {
				return newOutput(t, (&list{fault: fault, buffers: name == "DropsWhatIsNotFlushed"}).output())
			})
		})
	}
}
