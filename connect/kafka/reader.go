package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tine/tine/batch"
)

const (
	blockRecords = 4096
	// recordBytes is what a record costs in memory beside its key, value and headers.
	recordBytes = 160
	// Under a quota a round shrinks to leastRound bytes at the least, which takes fewer than throttledRounds.
	leastRound, throttledRounds = 4 << 10, 8
)

// reader fetches in rounds, of a share of each partition. It holds one round, and
// unpacks one share of that at a time.
type reader struct {
	*survey
	watcher *watcher // Nil in a drain.
	mirror  *mirror

	queue      []*share
	turns      int
	roundBytes int32         // What a round asks for. A quota lowers it.
	progress   time.Time     // When a round last had something, or nothing was left.
	pinned     chan struct{} // If not nil, it is closed when the start has committed.
}

// share is what a round has fetched of a partition.
type share struct {
	*partition
	fetched  *fetched
	unpacked bool
	records  []*kgo.Record
	next     int64
}

func openReader(ctx context.Context, sub *subscription, from batch.Resume) (*reader, error) {
	s, err := openSurvey(ctx, sub, from)
	if err != nil {
		return nil, err
	}
	r := &reader{survey: s, roundBytes: fetchBytes}
	if !from.Drain {
		if r.watcher, err = newWatcher(ctx, sub.address, from.Wake); err != nil {
			s.Close()
			return nil, err
		}
	}
	r.mirror = newMirror(s.client, from, s.stored())
	return r, nil
}

func (r *reader) read(ctx context.Context, limit batch.Limit, emit func(key, []*kgo.Record) error) (batch.Cut, error) {
	if r.pinned != nil {
		// A bad record could stop the topology before that commit, and the start would move.
		select {
		case <-r.pinned:
		case <-ctx.Done():
		case <-time.After(r.timeout):
		}
		r.pinned = nil
	}
	if len(r.moved) == 0 {
		if err := r.list(ctx, func(string) bool { return true }); err != nil {
			return batch.Cut{}, err
		}
	}
	if len(r.moved) > 0 {
		return r.pin(), nil
	}
	if slices.ContainsFunc(r.queue, func(s *share) bool { return !s.verified }) {
		r.queue = nil // It came from a leader that has been replaced.
	}
	if err := r.verify(ctx); err != nil {
		return batch.Cut{}, err
	}
	r.progress = time.Now()
	for fresh := false; limit.Records > 0 && limit.Bytes > 0; {
		var err error
		switch {
		case len(r.queue) > 0:
			err = r.take(&limit, emit)
		case fresh && r.lag() == 0:
			r.watcher.watch(r.logs(r.all()))
			return r.cut(false), nil
		default:
			fresh, err = r.fetchRound(ctx)
		}
		if err != nil {
			return batch.Cut{}, err
		}
	}
	return r.cut(true), nil
}

// pin cuts a batch of no records, for positions that the survey has set. A start then
// holds whatever follows, and a partition that has lost input has a position to seek from.
func (r *reader) pin() batch.Cut {
	cut := r.cut(true)
	if r.start != earliest && len(r.from.Positions) == 0 {
		pinned, mirror := make(chan struct{}), cut.Committed
		r.pinned = pinned
		cut.Committed = func() {
			mirror()
			close(pinned)
		}
	}
	return cut
}

// fetchRound reports whether every leader has answered, which one may not under a quota.
func (r *reader) fetchRound(ctx context.Context) (whole bool, _ error) {
	due := slices.DeleteFunc(r.all(), func(p *partition) bool { return r.from.Drain && p.turn > 0 && p.Offset >= p.end })
	// A broker fills its answer in this order, and only the first may be over its share.
	slices.SortStableFunc(due, func(a, b *partition) int { return cmp.Compare(a.turn, b.turn) })
	round, err := r.fetch(ctx, r.logs(due), 0, r.roundBytes)
	if err != nil {
		return false, err
	}
	whole = true
	for _, p := range due {
		f := round[p.key]
		if f == nil {
			whole = false
			continue
		}
		if outOfRange(f) {
			return false, r.outside(ctx, p)
		}
		if !r.from.Drain {
			p.end = f.LastStableOffset
		}
		p.turn = max(p.turn, 1)
		if len(f.RecordBatches) > 0 {
			r.queue = append(r.queue, &share{partition: p, fetched: f})
		}
	}
	if whole {
		r.roundBytes = min(fetchBytes, r.roundBytes+r.roundBytes/4)
	} else { // An answer that is larger than the quota allows at once would never come.
		r.roundBytes = max(leastRound, r.roundBytes/4)
	}
	return whole, r.checkProgress(ctx, whole)
}

// checkProgress fails if the rounds have long brought nothing, though there is something to read.
func (r *reader) checkProgress(ctx context.Context, whole bool) error {
	if len(r.queue) > 0 || whole && r.lag() == 0 {
		return nil
	}
	pause(ctx, 50*time.Millisecond)
	patience, cause := 2*r.timeout, fmt.Errorf("it has %d offsets to read, and the brokers send none", r.lag())
	if until, length := r.throttle.latest(); until.After(r.progress) {
		patience += throttledRounds * length
		cause = fmt.Errorf("the brokers send no records: %w", errThrottled)
	}
	if time.Since(r.progress) > patience {
		return cause
	}
	return nil
}

// take emits a block of the first share.
func (r *reader) take(limit *batch.Limit, emit func(key, []*kgo.Record) error) (err error) {
	s := r.queue[0]
	if !s.unpacked {
		if s.records, s.next, err = unpack(s.fetched, s.Offset); err != nil {
			return fmt.Errorf("topic %s: %w; to skip them, run `%s`", s.topic, err, r.seekCommand(s.name, "OFFSET"))
		}
		s.unpacked = true
		if r.from.Drain {
			s.next = min(s.next, s.end)
			s.records = slices.DeleteFunc(s.records, func(record *kgo.Record) bool { return record.Offset >= s.end })
		}
	}
	n := 0
	for ; n < min(len(s.records), limit.Records, blockRecords) && limit.Bytes > 0; n++ {
		limit.Bytes -= recordBytes + payload(s.records[n])
	}
	block := s.records[:n:n]
	limit.Records -= n
	s.records = s.records[n:]
	if len(s.records) > 0 {
		r.advance(s.partition, block[n-1].Offset+1, block[n-1].LeaderEpoch)
	} else {
		r.advance(s.partition, s.next, epochBefore(s.fetched, s.next))
		r.queue[0], r.queue = nil, r.queue[1:]
	}
	if n == 0 {
		return nil
	}
	return emit(s.key, block)
}

func (r *reader) advance(p *partition, offset int64, epoch int32) {
	if offset > p.Offset {
		r.turns++
		p.Offset, p.Epoch, p.turn = offset, epoch, 1+r.turns
		r.moved[p.key], r.progress = p, time.Now()
	}
}

func payload(r *kgo.Record) int {
	bytes := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		bytes += len(h.Key) + len(h.Value)
	}
	return bytes
}

func (r *reader) lag() (offsets int64) {
	for _, p := range r.partitions {
		offsets += max(0, p.end-p.Offset)
	}
	return offsets
}

func (r *reader) cut(more bool) batch.Cut {
	cut := batch.Cut{Positions: map[string][]byte{}, More: more, Lag: r.lag(), Unread: map[string]bool{}}
	for _, p := range r.partitions {
		cut.Unread[p.name] = p.Offset < p.end || p.turn == 0 && more
	}
	offsets := map[key]int64{}
	for k, p := range r.moved {
		if p == nil {
			cut.Positions[k.name()] = nil
		} else {
			cut.Positions[p.name], offsets[k] = p.encode(), p.Offset
		}
	}
	if len(r.moved) > 0 && r.initial != nil {
		cut.Positions[initialPrefix+strconv.Itoa(r.from.Reader)] = encodeInitial(r.initial)
		r.initial = nil
	}
	if len(r.topics) == 0 {
		cut.Waiting = r.public + ": " + noMatch
	}
	clear(r.moved)
	cut.Committed = func() { r.mirror.note(offsets) }
	return cut
}

func (r *reader) Close() error {
	r.watcher.close()
	r.mirror.close()
	r.client.Close()
	return nil
}
