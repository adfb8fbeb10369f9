package file

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"time"

	"github.com/tine/tine/batch"
)

const (
	// Files are polled quickly after they had something, and slowly when quiet.
	// Polling takes at most a twentieth of the time, however many there are.
	minPoll, maxPoll = 5 * time.Millisecond, 200 * time.Millisecond
	pollRest         = 20
	// readWait is how long a Read waits for a survey, or for a gzip file to be verified, before it returns nothing.
	readWait = 200 * time.Millisecond
	// smallGzip is the size up to which a gzip file is verified in the middle of a batch.
	smallGzip = 1 << 20
)

// reader makes passes over the files that have something new, the oldest first.
type reader struct {
	*catalog
	maxLine    int
	findLayout FindLayout // Nil if each line is a record.

	// Work that may take longer than a batch runs beside the calls of Read. It has the
	// reader to itself until it has sent its result on preparing.
	life      context.Context
	end       context.CancelFunc
	preparing chan error
	waited    string // What the last cut waited for, which stands meanwhile.
	surveyed  bool   // That work includes a survey.

	queue  []*tracked
	kept   []*tracked // Those that are open, the most recently read last.
	poll   time.Duration
	rest   time.Duration
	timer  *time.Timer
	resume bool // The pass was cut short, so another must follow.
	// A drain that has paused, for a file that is being written, gives up on that at giveUp.
	paused bool
	giveUp time.Time
}

func (r *reader) Read(ctx context.Context, limit batch.Limit, emit func(batch.Block[string]) error) (cut batch.Cut, err error) {
	if r.preparing == nil {
		r.surveyed = r.resume || len(r.queue) == 0 && (!r.Drain || r.surveys == 0)
		r.preparing = make(chan error, 1)
		go func() { r.preparing <- r.prepare() }()
	}
	select {
	case err = <-r.preparing:
		r.preparing = nil
	case <-time.After(readWait):
		return batch.Cut{More: true, Waiting: r.waited}, nil
	case <-ctx.Done():
		return cut, ctx.Err()
	}
	left := limit
	if err == nil {
		err = r.fill(ctx, &left, emit)
	}
	if ctx.Err() != nil { // The lines that were given may be what has ended the batch.
		cut.Positions, cut.Seen, err = r.moved()
		return cut, cmp.Or(err, ctx.Err())
	}
	// The lines before one that is too long get a batch of their own: a seek past it skips all that has not committed.
	if err != nil && (left == limit || !errors.Is(err, batch.ErrTooLarge)) {
		return cut, err
	}
	cut.Unread = map[string]bool{}
	for _, t := range r.queue {
		cut.Unread[r.name(t.Path)] = true
		cut.Backlog += t.backlog()
	}
	for _, w := range r.waits {
		cut.Unread[r.name(w.path)] = r.Drain || time.Since(w.found) < returnWithin
	}
	if r.Drain && len(r.queue) == 0 && len(r.waits) > 0 {
		r.resume, r.paused = true, true
	}
	if r.paused && left == limit {
		time.Sleep(moment / 20)
	}
	r.paused = false
	// Without a survey of its own, this read cannot know that nothing has come since.
	cut.More = len(r.queue) > 0 || r.resume || !r.surveyed && !r.Drain
	if !cut.More && !r.Drain {
		r.pollLater(left.Records < limit.Records)
	}
	r.waited = r.waiting()
	cut.Waiting = r.waited
	cut.Positions, cut.Seen, err = r.moved()
	return cut, err
}

// prepare starts a pass if one is due, and gets its next file ready.
func (r *reader) prepare() error {
	if r.surveyed {
		if err := r.plan(); err != nil {
			return err
		}
	}
	if len(r.queue) == 0 {
		return nil
	}
	_, err := r.open(r.life, r.queue[0])
	return err
}

// fill reads the files in the queue, up to a limit.
func (r *reader) fill(ctx context.Context, left *batch.Limit, emit func(batch.Block[string]) error) error {
	for len(r.queue) > 0 && left.Records > 0 && left.Bytes > 0 && !r.paused && ctx.Err() == nil {
		t := r.queue[0]
		if !t.settled && t.info != nil {
			if t.packed && t.unzip == nil && t.info.Size() > smallGzip {
				return nil
			}
			if err := r.step(ctx, t, left, emit); err != nil {
				return err
			}
		}
		if !r.paused && (t.settled || t.info == nil) {
			r.queue = r.queue[1:]
			if t.packed || mostKeptOpen == 0 {
				t.close()
			}
		}
	}
	return ctx.Err()
}

// plan starts a pass.
func (r *reader) plan() error {
	start := time.Now()
	r.queue = nil
	r.resume = false
	if err := r.survey(r.life); errors.Is(err, errChanged) {
		r.resume = true
		return nil
	} else if err != nil {
		return err
	}
	// One survey that was held up says little, so the rest at most doubles.
	r.rest = min(pollRest*time.Since(start), max(2*r.rest, minPoll))
	for _, t := range r.files {
		if t.info == nil {
			continue
		}
		if t.warning != "" && t.quiet() && !t.warned.Equal(t.changed) {
			r.Logger.Warn(t.warning, "file", r.name(t.Path))
			t.warned = t.changed
		}
		r.reportStall(t)
		if !t.settled || t.partial && r.finished(t) {
			// The size of a gzip file does not tell whether it goes on past an offset.
			t.Unread = t.Unread || t.Opening != "" && t.backlog() > 0 && (!t.packed || t.Offset == 0)
			t.settled = false
			r.touched[t] = true
			r.queue = append(r.queue, t)
		}
	}
	slices.SortFunc(r.queue, func(a, b *tracked) int {
		return cmp.Or(a.info.ModTime().Compare(b.info.ModTime()), cmp.Compare(a.Path, b.Path))
	})
	return nil
}

func (r *reader) pollLater(busy bool) {
	r.poll = min(max(2*r.poll, minPoll), maxPoll)
	if busy {
		r.poll = minPoll
	}
	if r.timer != nil {
		r.timer.Stop()
	}
	r.timer = time.AfterFunc(max(r.poll, min(r.rest, 10*maxPoll)), r.Wake)
}

// finished reports whether a file's last line is whole, even with no line break.
func (r *reader) finished(t *tracked) bool {
	return (r.Drain || t.packed) && !t.fresh() || (t.Rotated || !t.missed.IsZero()) && t.quiet()
}

// awaitLine has a drain wait for the end of a file's last line. It leaves that to the next run if the file keeps growing.
func (r *reader) awaitLine(t *tracked) {
	if r.giveUp.IsZero() {
		r.giveUp = time.Now().Add(quietAfter)
	}
	if time.Now().Before(r.giveUp) {
		t.settled = false
		r.resume = true
		r.paused = true
	} else {
		r.Logger.Warn("a file is still being written, so its last line is left for the next run", "file", r.name(t.Path))
	}
}

// backlog takes a gzip file that is not open to be as long as it is packed.
func (t *tracked) backlog() int64 {
	switch {
	case t.info == nil:
		return 0
	case t.unzip != nil && t.Seen > 0:
		return max(0, t.Seen-t.Offset)
	case t.packed:
		return t.info.Size()
	}
	return max(0, t.info.Size()-t.Hole-t.Offset)
}

// open returns a file's content. That is nil if its path leads elsewhere by now, or if it has yet to be whole.
func (r *reader) open(ctx context.Context, t *tracked) (io.ReaderAt, error) {
	if t.info == nil {
		return nil, nil
	}
	if t.file == nil {
		f, err := os.Open(t.Path)
		if isAbsent(err) {
			t.info = nil
			r.resume = true
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		t.file = f
		if info, err := f.Stat(); err != nil || !os.SameFile(info, t.info) || identify(f, info) != t.ID {
			t.close()
			t.info = nil
			r.resume = true
			return nil, err
		}
	}
	if last := len(r.kept) - 1; last < 0 || r.kept[last] != t {
		r.kept = append(slices.DeleteFunc(r.kept, func(k *tracked) bool { return k == t || k.file == nil }), t)
		if len(r.kept) > max(1, mostKeptOpen) {
			r.kept[0].close()
		}
	}
	if !t.packed {
		return io.NewSectionReader(t.file, t.Hole, math.MaxInt64), nil
	}
	if t.unzip != nil {
		return t.unzip, nil
	}
	err := r.unpack(ctx, t)
	switch cutOff := errors.Is(err, io.ErrUnexpectedEOF); {
	case cutOff && !r.Drain:
		t.warning = cutOffWarning
		t.settled = true
	case cutOff && t.fresh():
		r.resume, r.paused = true, true
	default:
		return t.unzip, t.content().explain(err)
	}
	return nil, nil
}

// unpack verifies a whole gzip file, since its checksum is at its end, and then moves to its position.
func (r *reader) unpack(ctx context.Context, t *tracked) error {
	if t.Verified != t.info.Size() {
		all, err := t.content().from(ctx, t.file, 0)
		counter := &io.LimitedReader{R: all, N: math.MaxInt64}
		if err == nil {
			err = discard(ctx, counter, math.MaxInt64)
		}
		if err != nil {
			return err
		}
		t.Verified = t.info.Size()
		t.Seen = math.MaxInt64 - counter.N
		r.touched[t] = true
	}
	start := max(0, t.Offset-window)
	rest, err := t.content().from(ctx, t.file, start)
	if err == nil {
		t.unzip = &unzipper{r: rest, start: start}
	}
	return err
}

func (r *reader) Close() error {
	r.end()
	if r.preparing != nil {
		<-r.preparing //nolint:errcheck // Nothing more will be read.
		r.preparing = nil
	}
	if r.timer != nil {
		r.timer.Stop()
	}
	for _, t := range r.kept {
		t.close()
	}
	return nil
}
