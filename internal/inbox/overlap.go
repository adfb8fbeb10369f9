package inbox

import (
	"context"
	"slices"
	"time"
)

// A write may begin while earlier ones wait to be durable, so that a store that syncs once a second confirms them
// all at once. With n writes waiting, the next begins n times writeGap after the last. So a quick store has one
// write at a time, which many appends share, and a slow one has about nine a second.
const writeGap, maxPending = 25 * time.Millisecond, 16

// pendingWrite is a write whose senders have no answer yet.
type pendingWrite struct {
	Write
	requests []*request
	began    time.Time
	durable  chan error
}

// nextWrite returns the channel of requests if a write may begin now. If it is too soon, it returns a timer that
// says when to ask again. If too many writes are pending, it returns neither.
func (in *Writer) nextWrite() (requests <-chan *request, retry <-chan time.Time) {
	n := len(in.pending)
	if n == 0 {
		return in.requests, nil
	}
	if n >= maxPending {
		return nil, nil
	}
	if wait := time.Duration(n)*writeGap - time.Since(in.pending[n-1].began); wait > 0 {
		return nil, time.After(wait)
	}
	return in.requests, nil
}

func (in *Writer) write(ctx context.Context, requests []*request) error {
	posts := make([][]Event, len(requests))
	for i, p := range requests {
		posts[i] = p.events
	}
	w, err := in.Add(ctx, posts, in.cfg.Now(), in.waiting() >= in.MostBytes)
	if err != nil {
		return err
	}
	if w.Await == nil && len(in.pending) == 0 {
		in.complete(w, requests)
		return nil
	}
	durable := make(chan error, 1)
	if w.Await == nil { // It has only repeats, perhaps of events that are not yet durable.
		durable <- nil
	} else {
		in.Go(func() { durable <- w.Await() })
	}
	in.pending = append(in.pending, pendingWrite{Write: w, requests: requests, began: time.Now(), durable: durable})
	return nil
}

// oldestDurable returns the channel that gets the result of the oldest pending write, or nil if there is none.
func (in *Writer) oldestDurable() <-chan error {
	if len(in.pending) == 0 {
		return nil
	}
	return in.pending[0].durable
}

// completeOldest completes the oldest pending write, given the result from oldestDurable.
func (in *Writer) completeOldest(err error) error {
	if err != nil {
		return err
	}
	in.complete(in.pending[0].Write, in.pending[0].requests)
	in.pending = slices.Delete(in.pending, 0, 1)
	return nil
}

func (in *Writer) completeAll() (err error) {
	for len(in.pending) > 0 && err == nil {
		err = in.completeOldest(<-in.oldestDurable())
	}
	return err
}

// complete lets a durable write be read, and answers its senders.
func (in *Writer) complete(w Write, requests []*request) {
	in.Acknowledge(w.end.Passed)
	in.Publish(w)
	for i, p := range requests {
		p.outcome = w.Outcomes[i]
		close(p.done)
	}
}
