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
	"github.com/tine/tine/internal/retry"
)

const (
	// One scan is followed by a pause of up to scanPauseFactor times its duration, so that polling takes at most a
	// twentieth of the time, however many files there are.
	scanPauseFactor = 20
	// The reader polls soon after it has found lines, and ever less often while it finds none.
	minPoll, maxPoll = 5 * time.Millisecond, 200 * time.Millisecond
	// readWait is how long a Read waits for a scan, or for a gzip file to be verified, before it returns nothing.
	readWait = 200 * time.Millisecond
	// smallGzip is the size up to which a gzip file is verified in the middle of a batch.
	smallGzip = 1 << 20
)

// reader makes passes over the files that have something new, the oldest first.
type reader struct {
	*catalog
	maxLine    int
	findLayout FindLayout // Nil if each line is a record.

	// Preparing (a scan, or verifying a gzip file) may take longer than a batch, so it runs in a goroutine that
	// can outlast a call of Read. That goroutine owns the reader until it sends its result on preparing.
	ctx         context.Context
	cancel      context.CancelFunc
	preparing   chan error
	lastWaiting string // The last cut's Waiting, which Read repeats in the meantime.
	scanned     bool   // The preparation includes a scan.

	queue     []*trackedFile
	openFiles []*trackedFile // The most recently read is last.
	polls     int            // The number of polls since lines were last found.
	scanPause time.Duration
	timer     *time.Timer
	rescan    bool // The pass was cut short, so another scan must follow.
	// A drain pauses for a file that is still being written, but not beyond drainDeadline.
	paused        bool
	drainDeadline time.Time
}

func (r *reader) Read(ctx context.Context, limit batch.Limit, emit func(batch.Block[string]) error) (cut batch.Cut, err error) {
	if r.preparing == nil {
		r.scanned = r.rescan || len(r.queue) == 0 && (!r.Drain || r.scanCount == 0)
		r.preparing = make(chan error, 1)
		go func() { r.preparing <- r.prepare() }()
	}
	select {
	case err = <-r.preparing:
		r.preparing = nil
	case <-time.After(readWait):
		return batch.Cut{More: true, Waiting: r.lastWaiting}, nil
	case <-ctx.Done():
		return cut, ctx.Err()
	}
	left := limit
	if err == nil {
		err = r.fill(ctx, &left, emit)
	}
	if ctx.Err() != nil { // The lines just emitted may be what made the batch fail, so report them as seen.
		cut.Positions, cut.Seen, err = r.changedPositions()
		return cut, cmp.Or(err, ctx.Err())
	}
	// If a line is too long, the lines before it commit first, in a batch of their own. Otherwise a seek past the
	// long line would skip them too.
	if err != nil && (left == limit || !errors.Is(err, batch.ErrTooLarge)) {
		return cut, err
	}
	cut.Unread = map[string]bool{}
	for _, t := range r.queue {
		cut.Unread[r.name(t.Path)] = true
		cut.Backlog += t.backlog()
	}
	for _, w := range r.deferred {
		cut.Unread[r.name(w.path)] = r.Drain || time.Since(w.found) < returnWithin
	}
	if r.Drain && len(r.queue) == 0 && len(r.deferred) > 0 {
		r.rescan, r.paused = true, true
	}
	if r.paused && left == limit {
		time.Sleep(writeGrace / 20)
	}
	r.paused = false
	// If this Read did not scan, it cannot know that nothing new has come.
	cut.More = len(r.queue) > 0 || r.rescan || !r.scanned && !r.Drain
	if !cut.More && !r.Drain {
		r.pollLater(left.Records < limit.Records)
	}
	r.lastWaiting = r.waiting()
	cut.Waiting = r.lastWaiting
	cut.Positions, cut.Seen, err = r.changedPositions()
	return cut, err
}

// prepare starts a pass if one is due, and gets its next file ready.
func (r *reader) prepare() error {
	if r.scanned {
		if err := r.startPass(); err != nil {
			return err
		}
	}
	if len(r.queue) == 0 {
		return nil
	}
	_, err := r.open(r.ctx, r.queue[0])
	return err
}

// fill reads the files in the queue, up to a limit.
func (r *reader) fill(ctx context.Context, left *batch.Limit, emit func(batch.Block[string]) error) error {
	for len(r.queue) > 0 && left.Records > 0 && left.Bytes > 0 && !r.paused && ctx.Err() == nil {
		t := r.queue[0]
		if !t.caughtUp && t.info != nil {
			if t.gzipped && t.gunzip == nil && t.info.Size() > smallGzip {
				return nil
			}
			if err := r.readBlock(ctx, t, left, emit); err != nil {
				return err
			}
		}
		if !r.paused && (t.caughtUp || t.info == nil) {
			r.queue = r.queue[1:]
			if t.gzipped || maxOpenFiles == 0 {
				t.close()
			}
		}
	}
	return ctx.Err()
}

// startPass scans the files, and queues those that have something to read.
func (r *reader) startPass() error {
	start := time.Now()
	r.queue = nil
	r.rescan = false
	if err := r.scan(r.ctx); errors.Is(err, errChanged) {
		r.rescan = true
		return nil
	} else if err != nil {
		return err
	}
	// One slow scan may be an outlier, so the pause at most doubles.
	r.scanPause = min(scanPauseFactor*time.Since(start), max(2*r.scanPause, minPoll))
	for _, t := range r.files {
		if t.info == nil {
			continue
		}
		if t.warning != "" && t.quiet() && !t.warned.Equal(t.changed) {
			r.Logger.Warn(t.warning, "file", r.name(t.Path))
			t.warned = t.changed
		}
		r.reportStall(t)
		if !t.caughtUp || t.partial && r.finished(t) {
			// The size of a gzip file does not tell whether it goes on past an offset.
			t.Unread = t.Unread || t.Opening != "" && t.backlog() > 0 && (!t.gzipped || t.Offset == 0)
			t.caughtUp = false
			r.dirty[t] = true
			r.queue = append(r.queue, t)
		}
	}
	slices.SortFunc(r.queue, func(a, b *trackedFile) int {
		return cmp.Or(a.info.ModTime().Compare(b.info.ModTime()), cmp.Compare(a.Path, b.Path))
	})
	return nil
}

func (r *reader) pollLater(busy bool) {
	if busy {
		r.polls = 0
	}
	r.polls++
	delay := retry.Backoff{First: minPoll, Most: maxPoll}.After(r.polls)
	if r.timer != nil {
		r.timer.Stop()
	}
	r.timer = time.AfterFunc(max(delay, min(r.scanPause, 10*maxPoll)), r.Wake)
}

// finished reports whether a file's last line is whole, even with no line break.
func (r *reader) finished(t *trackedFile) bool {
	return (r.Drain || t.gzipped) && !t.justWritten() || (t.Rotated || !t.missed.IsZero()) && t.quiet()
}

// awaitLine makes a drain wait for the end of a file's last line. If the file keeps growing, the line is left for
// the next run.
func (r *reader) awaitLine(t *trackedFile) {
	if r.drainDeadline.IsZero() {
		r.drainDeadline = time.Now().Add(quietAfter)
	}
	if time.Now().Before(r.drainDeadline) {
		t.caughtUp = false
		r.rescan = true
		r.paused = true
	} else {
		r.Logger.Warn("a file is still being written, so its last line is left for the next run", "file", r.name(t.Path))
	}
}

// backlog returns the number of unread bytes. For a gzip file that is not open, it uses the compressed size as an
// estimate.
func (t *trackedFile) backlog() int64 {
	switch {
	case t.info == nil:
		return 0
	case t.gunzip != nil && t.Seen > 0:
		return max(0, t.Seen-t.Offset)
	case t.gzipped:
		return t.info.Size()
	}
	return max(0, t.info.Size()-t.Hole-t.Offset)
}

// open returns a file's content. It returns nil if the path now leads to another file, or to a gzip file that is
// still incomplete.
func (r *reader) open(ctx context.Context, t *trackedFile) (io.ReaderAt, error) {
	if t.info == nil {
		return nil, nil
	}
	if t.file == nil {
		f, err := os.Open(t.Path)
		if isAbsent(err) {
			t.info = nil
			r.rescan = true
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		t.file = f
		if info, err := f.Stat(); err != nil || !os.SameFile(info, t.info) || identify(f, info) != t.ID {
			t.close()
			t.info = nil
			r.rescan = true
			return nil, err
		}
	}
	if last := len(r.openFiles) - 1; last < 0 || r.openFiles[last] != t {
		r.openFiles = append(slices.DeleteFunc(r.openFiles, func(k *trackedFile) bool { return k == t || k.file == nil }), t)
		if len(r.openFiles) > max(1, maxOpenFiles) {
			r.openFiles[0].close()
		}
	}
	if !t.gzipped {
		return io.NewSectionReader(t.file, t.Hole, math.MaxInt64), nil
	}
	if t.gunzip != nil {
		return t.gunzip, nil
	}
	err := r.openGzip(ctx, t)
	switch cutOff := errors.Is(err, io.ErrUnexpectedEOF); {
	case cutOff && !r.Drain:
		t.warning = cutOffWarning
		t.caughtUp = true
	case cutOff && t.justWritten():
		r.rescan, r.paused = true, true
	default:
		return t.gunzip, t.content().wrapGzipError(err)
	}
	return nil, nil
}

// openGzip verifies a whole gzip file, since its checksum is at its end, and then moves to its position.
func (r *reader) openGzip(ctx context.Context, t *trackedFile) error {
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
		r.dirty[t] = true
	}
	start := max(0, t.Offset-hashSpan)
	rest, err := t.content().from(ctx, t.file, start)
	if err == nil {
		t.gunzip = &gzipReader{r: rest, start: start}
	}
	return err
}

func (r *reader) Close() error {
	r.cancel()
	if r.preparing != nil {
		<-r.preparing //nolint:errcheck // Nothing more will be read.
		r.preparing = nil
	}
	if r.timer != nil {
		r.timer.Stop()
	}
	for _, t := range r.openFiles {
		t.close()
	}
	return nil
}
