package redisstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/redisconn"
	"github.com/tine/tine/internal/wait"
)

// idleCheck is how often an idle stream is checked, since deleting a stream does not wake a blocked XREAD.
const idleCheck = 5 * time.Second

type reader[T any] struct {
	batch.Resume
	client  *redisconn.Client
	decode  func(Entry) (T, error)
	trimmer *trimmer
	streams []*stream
	turn    int

	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup
	failed     chan error // From a watch.
}

// Read takes a page from each stream in turn, so that a busy one holds up no other.
func (r *reader[T]) Read(ctx context.Context, left batch.Limit, emit func(batch.Block[T]) error) (batch.Cut, error) {
	select {
	case err := <-r.failed:
		return batch.Cut{}, err
	default:
	}
	queue := make([]*stream, len(r.streams))
	for i := range queue {
		queue[i] = r.streams[(r.turn+i)%len(queue)]
	}
	r.turn++
	for ; len(queue) > 0 && left.Records > 0 && left.Bytes > 0; queue = queue[1:] {
		s := queue[0]
		v, err := r.next(ctx, s, s.pageLength(left.Records/len(queue), left.Bytes))
		if err == nil && len(v.page) > 0 {
			left.Records -= len(v.page)
			left.Bytes -= s.measure(v.page)
			err = emit(r.advance(s, v))
		}
		switch {
		case err != nil:
			return batch.Cut{}, err
		case s.recount != nil:
		case !v.final:
			queue = append(queue, s)
		case !r.Drain:
			r.watch(s)
		}
	}
	return r.cut(queue), nil
}

// next returns a stream's next page, which is empty while the stream is being counted.
func (r *reader[T]) next(ctx context.Context, s *stream, n int) (view, error) {
	if s.recount == nil {
		v, err := readView(ctx, r.client, s.name, s.ID, s.end, n)
		if err != nil {
			return view{}, err
		}
		s.added = v.added
		switch {
		case s.Sought:
			s.recount = &recount{snapshot: v, at: s.ID}
		case v.isOtherStream(s.position):
			return view{}, r.replacedError(s, v)
		case v.hasLostEntries(s):
			s.recount = &recount{snapshot: v, at: s.ID}
		case v.hasHoleAt(s.position) && !v.complete(s.end) && s.countedAt != s.ID:
			s.recount = &recount{snapshot: v, at: s.ID, unconfirmed: true}
		default:
			return v, nil
		}
	}
	return view{}, r.count(ctx, s)
}

// advance moves a stream over a page.
func (r *reader[T]) advance(s *stream, v view) batch.Block[T] {
	page, first := v.page, s.Count+1
	s.ID = v.reached
	s.Count += int64(len(page))
	s.Sum = page[len(page)-1].sum()
	s.moved = true
	return batch.Block[T]{Partition: s.name, First: first, Len: len(page), Decode: func(into []T) ([]T, error) {
		var rejects batch.Rejects
		for i, e := range page {
			record, err := protect(r.decode, e)
			if errors.Is(err, batch.ErrTransient) {
				return into, err
			} else if err != nil {
				rejects = append(rejects, batch.Reject{Index: i, Record: e.String(), Err: fmt.Errorf("entry %s: %w", e.ID, err)})
			}
			into = append(into, record)
		}
		if rejects != nil {
			return into, rejects
		}
		return into, nil
	}}
}

func (r *reader[T]) cut(unfinished []*stream) batch.Cut {
	cut := batch.Cut{Positions: map[string][]byte{}, Unread: map[string]bool{}}
	var moved []*stream
	for _, s := range r.streams {
		cut.Unread[s.name] = s.recount != nil || slices.Contains(unfinished, s)
		cut.More = cut.More || cut.Unread[s.name]
		lag := max(0, s.added-s.Count)
		cut.Lag += lag
		cut.Backlog += lag * int64(s.meanBytes)
		if s.moved {
			cut.Positions[s.name] = s.encode()
			moved = append(moved, s)
			s.moved, s.unstored = false, false
		}
	}
	if r.trimmer != nil {
		cut.Committed = r.trimmer.onCommit(moved)
	}
	return cut
}

// watch wakes the topology when a stream has an entry after its cursor. Each stream
// has a call of its own, since in a Cluster one call cannot span slots.
func (r *reader[T]) watch(s *stream) {
	if s.watching.Swap(true) {
		return
	}
	args := &goredis.XReadArgs{Streams: []string{s.name, s.ID.String()}, Count: 1, Block: idleCheck}
	r.background.Go(func() {
		err := r.client.On(r.ctx, s.name, func(server *goredis.Client) error {
			if err := server.XRead(r.ctx, args).Err(); !errors.Is(err, goredis.Nil) {
				return err
			}
			return nil
		})
		if err != nil {
			wait.Offer(r.failed, err)
		}
		s.watching.Store(false)
		if r.ctx.Err() == nil {
			r.Wake()
		}
	})
}

func (r *reader[T]) Close() error {
	r.cancel()
	defer r.background.Wait()
	return r.client.Close()
}
