package engine

import (
	"slices"
	"time"

	"github.com/tine/tine/internal/inbox"
)

// A write may begin while earlier ones wait to be durable, so that a store that syncs once a second
// confirms them all at once. It begins writeGap after the last for each that waits. So a quick store
// has one write at a time, which many appends share, and a slow one about nine in a second.
const writeGap, mostUnsettled = 25 * time.Millisecond, 16

// unsettled is a write whose senders have no answer yet.
type unsettled struct {
	inbox.Write
	postings []*posting
	began    time.Time
	durable  chan error
}

// nextWrite returns the requests if a write may begin, and else perhaps a channel that says when to ask again.
func (in *intake) nextWrite() (requests <-chan *posting, spaced <-chan time.Time) {
	n := len(in.unsettled)
	if n == 0 {
		return in.requests, nil
	}
	if n >= mostUnsettled {
		return nil, nil
	}
	if wait := time.Duration(n)*writeGap - time.Since(in.unsettled[n-1].began); wait > 0 {
		return nil, time.After(wait)
	}
	return in.requests, nil
}

func (in *intake) write(postings []*posting) error {
	posts := make([][]inbox.Event, len(postings))
	for i, p := range postings {
		posts[i] = p.events
	}
	w, err := in.Add(in.epoch.sinkCtx, posts, in.epoch.cfg.Now(), in.Waiting() >= in.source.Inbox.MostBytes)
	if err != nil {
		return err
	}
	if w.Await == nil && len(in.unsettled) == 0 {
		in.settle(w, postings)
		return nil
	}
	durable := make(chan error, 1)
	if w.Await == nil { // It has only repeats, perhaps of events that are not yet durable.
		durable <- nil
	} else {
		in.epoch.sinkWork.Go(func() { durable <- w.Await() })
	}
	in.unsettled = append(in.unsettled, unsettled{Write: w, postings: postings, began: time.Now(), durable: durable})
	return nil
}

// oldestDurable is nil if no write waits.
func (in *intake) oldestDurable() <-chan error {
	if len(in.unsettled) == 0 {
		return nil
	}
	return in.unsettled[0].durable
}

// settleOldest takes what has come from oldestDurable.
func (in *intake) settleOldest(err error) error {
	if err != nil {
		return err
	}
	in.settle(in.unsettled[0].Write, in.unsettled[0].postings)
	in.unsettled = slices.Delete(in.unsettled, 0, 1)
	return nil
}

func (in *intake) settleAll() (err error) {
	for len(in.unsettled) > 0 && err == nil {
		err = in.settleOldest(<-in.oldestDurable())
	}
	return err
}

// settle lets a durable write be read, and answers its senders.
func (in *intake) settle(w inbox.Write, postings []*posting) {
	in.Publish(w)
	_, end := in.Places()
	in.epoch.known.acknowledge(map[string]uint64{in.source.Name: end.Passed})
	added := slices.ContainsFunc(w.Outcomes, func(o inbox.Outcome) bool { return o.Added > 0 })
	if wake := in.wake.Load(); wake != nil && added {
		(*wake)()
	}
	for i, p := range postings {
		p.outcome = w.Outcomes[i]
		close(p.done)
	}
}
