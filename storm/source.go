package storm

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/retry"
	"github.com/tine/tine/internal/tasks"
)

// From adds a reliable spout that reads a source, with a message for each record. A message that fails is sent
// again until it is acked. A position is committed once all records before it are acked, so after a crash some are
// sent again. A record that does not decode stops the topology.
//
// The name identifies the positions in the store. The spout has one task, or one on each worker if the source has
// [batch.Sharing.Divides].
func From[T any](t *Topology, name string, source batch.Source[T]) SpoutNode[T] {
	var open OpenSpout[T, record[T]]
	if source != nil {
		open = func(_ context.Context, _ Task, out *SpoutOutput[T, record[T]]) (Spout[record[T]], error) {
			return openSource(source, out)
		}
	}
	node := AddSpout(t, name, open)
	node.from.Checkpointed = true
	node.from.divides = func() bool { return source != nil && batch.SharingOf(source).Divides }
	return node
}

// record is the id of a source's message.
type record[T any] struct {
	value    T
	cut      *openCut
	failures int
}

// openCut is a read whose positions wait for its records, and for those of earlier reads.
type openCut struct {
	batch.Cut
	unacked int
}

type resend[T any] struct {
	record[T]
	at time.Time
}

type sourceSpout[T any] struct {
	out        *SpoutOutput[T, record[T]]
	reader     batch.Reader[T]
	checkpoint *tasks.Checkpoint

	more    bool
	cuts    []*openCut
	read    []T // The last cut's records, of which those from next on are yet to be sent.
	next    int
	retries []resend[T]
}

const (
	readSize = 2048
	// No more is read while so many records wait to be sent again, or so many cuts wait behind one that is stuck.
	maxRetries, maxCuts = 1024, 1 << 16
)

func openSource[T any](source batch.Source[T], out *SpoutOutput[T, record[T]]) (_ Spout[record[T]], err error) {
	t := out.t
	s := &sourceSpout[T]{out: out, checkpoint: t.Checkpoint(t.component.Name), more: true}
	from := t.Resume(t.component.Name)
	var waiting atomic.Bool
	woken := func() error {
		waiting.Store(false)
		s.more = s.more || !from.Drain
		return nil
	}
	from.Shared = false
	from.Wake = func() {
		if !waiting.Swap(true) {
			out.Do(woken)
		}
	}
	if s.reader, err = source.Open(t.ctx, from); err != nil {
		return nil, err
	}
	return s, nil
}

var _ backlogged = (*sourceSpout[int])(nil)

func (s *sourceSpout[T]) backlog() (unsent, more bool) {
	return s.next < len(s.read) || len(s.retries) > 0, s.more && len(s.cuts) < maxCuts
}

func (s *sourceSpout[T]) Next(ctx context.Context) error {
	if len(s.retries) > 0 {
		now := time.Now()
		s.retries = slices.DeleteFunc(s.retries, func(r resend[T]) bool { return !r.at.After(now) && s.send(r.record) })
	}
	mode, _ := s.out.t.Gate.Mode()
	if mode == tasks.Active && s.next == len(s.read) && s.more && len(s.retries) < maxRetries && len(s.cuts) < maxCuts {
		if err := s.readCut(ctx); err != nil {
			return err
		}
	}
	for s.next < len(s.read) && s.send(record[T]{value: s.read[s.next], cut: s.cuts[len(s.cuts)-1]}) {
		s.next++
	}
	return nil
}

func (s *sourceSpout[T]) send(r record[T]) bool {
	if s.out.Room() == 0 {
		return false
	}
	s.out.Emit(r.value, s.out.Track(r))
	return true
}

func (s *sourceSpout[T]) readCut(ctx context.Context) error {
	clear(s.read)
	s.read = s.read[:0]
	s.next = 0
	cut, err := s.reader.Read(ctx, batch.Limit{Records: readSize, Bytes: 4 << 20}, s.decode)
	if err != nil {
		return err
	}
	s.out.t.taken += int64(len(s.read))
	s.checkpoint.Behind(cut)
	s.more = cut.More
	s.cuts = append(s.cuts, &openCut{cut, len(s.read)})
	s.advance()
	return nil
}

func (s *sourceSpout[T]) decode(b batch.Block[T]) error {
	records, err := b.Decode(nil)
	var rejects batch.Rejects
	if err != nil && !errors.As(err, &rejects) {
		return err
	}
	from := 0
	for _, r := range rejects {
		if r.Err != nil {
			return batch.Errorf(batch.ErrBadRecord,
				"the record from %s:%d does not decode: %w: fix it, or read text and parse that in a bolt",
				b.Partition, b.Number(r.Index), r.Err)
		}
		s.read = append(s.read, records[from:r.Index]...)
		from = r.Index + 1
	}
	s.read = append(s.read, records[from:]...)
	return nil
}

func (s *sourceSpout[T]) advance() {
	for len(s.cuts) > 0 && s.cuts[0].unacked == 0 {
		s.checkpoint.Offer(s.cuts[0].Cut)
		s.cuts[0] = nil
		s.cuts = s.cuts[1:]
	}
}

func (s *sourceSpout[T]) Ack(_ context.Context, r record[T]) error {
	if r.failures > 0 {
		s.out.t.watch.Retrying.Add(-1)
	}
	r.cut.unacked--
	if r.cut.unacked == 0 {
		s.advance()
	}
	return nil
}

// Fail has a record sent again at once, and from then on after pauses that grow to 5 s.
func (s *sourceSpout[T]) Fail(_ context.Context, r record[T]) error {
	pause := retry.Usual.After(r.failures)
	r.failures++
	if r.failures == 1 {
		s.out.t.watch.Retrying.Add(1)
	}
	s.retries = append(s.retries, resend[T]{r, time.Now().Add(pause)})
	return nil
}

func (s *sourceSpout[T]) Finish(ctx context.Context) error {
	s.checkpoint.Flush(ctx)
	return nil
}

func (s *sourceSpout[T]) Close() error { return s.reader.Close() }
