package filesink

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/panics"
)

// writer gathers batches in a draft.
type writer[T any] struct {
	sink    Sink[T]
	encoder encoder[T]
	dir     *directory
	written batch.Commit
	due     time.Time
	encoded []byte

	draft file // Nil until there is a record for it.
	token string
	size  int64
}

func (w *writer[T]) Write(_ context.Context, out batch.Output[T]) error {
	if out.After != w.written {
		return batch.Errorf(batch.ErrTransient, "it is at %s, and the write expects %s", w.written, out.After)
	}
	if err := w.encode(out.Records); err != nil {
		return err
	}
	if len(out.Records) > 0 {
		if err := w.append(); err != nil {
			return classifyError(err)
		}
	}
	w.written = out.Commit
	switch {
	case w.size >= w.sink.maxSize:
		w.due = time.Now()
	case w.due.IsZero():
		w.due = time.Now().Add(w.sink.maxAge)
	}
	return nil
}

// encode encodes a whole batch before any of it is written, so that a refused record leaves nothing in the draft.
func (w *writer[T]) encode(records []T) error {
	w.encoded = w.encoded[:0]
	if w.draft == nil {
		w.encoded = append(w.encoded, w.sink.header...)
	}
	refusals := batch.Refusals{}
	for i, record := range records {
		var longer []byte
		err := panics.Catch(func() (err error) {
			longer, err = w.encoder(w.encoded, record)
			return err
		})
		switch {
		case errors.Is(err, batch.ErrTransient):
			return err
		case err != nil:
			refusals[i] = err
		case len(longer) < len(w.encoded):
			return batch.Errorf(batch.ErrInvalid, "its encoding returned less than it was given: append the record to the slice")
		default:
			w.encoded = longer
		}
	}
	if len(refusals) > 0 {
		return refusals
	}
	return nil
}

func (w *writer[T]) append() error {
	if w.draft == nil {
		token := rand.Text()
		draft, err := w.dir.Create(w.dir.draft(token))
		if err != nil {
			return err
		}
		w.draft = draft
		w.token = token
	}
	w.size += int64(len(w.encoded))
	_, err := w.draft.Write(w.encoded)
	return err
}

func (w *writer[T]) Due() time.Time { return w.due }

func (w *writer[T]) Flush(context.Context) error {
	if w.written == w.dir.mark.commit {
		return nil
	}
	next := newMark(w.written, w.sink.extension)
	hasDraft := w.draft != nil
	if hasDraft {
		if err := errors.Join(w.draft.Sync(), w.draft.Close()); err != nil {
			return classifyError(err)
		}
		next.token = w.token
	}
	// From here on the mark may name the draft, whatever error comes, so Close must leave it.
	w.draft = nil
	w.size = 0
	w.due = time.Time{}
	return classifyError(w.dir.commit(next, hasDraft))
}

func (w *writer[T]) Close() error {
	if w.draft == nil {
		return nil
	}
	_ = w.draft.Close() // Its content is of no more use.
	w.draft = nil
	return w.dir.RemoveAll(w.dir.draft(w.token))
}
