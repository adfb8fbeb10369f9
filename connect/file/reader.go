package file

import (
	"cmp"
	"context"
	"errors"
	"io"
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
)

// reader makes passes over the files that have something new, the oldest first.
type reader struct {
	*catalog
	maxLine    int
	findLayout FindLayout // Nil if each line is a record.

	queue  []*tracked
	kept   []*tracked // Those that are open, the most recently read last.
	poll   time.Duration
	rest   time.Duration
	timer  *time.Timer
	resume bool // The pass was cut short, so a drain needs another.
}

func (r *reader) Read(ctx context.Context, limit batch.Limit, emit func(batch.Block[string]) error) (cut batch.Cut, err error) {
	surveyed := len(r.queue) == 0 && (!r.Drain || r.surveys == 0 || r.resume)
	if surveyed {
		if err := r.plan(); err != nil {
			return cut, err
		}
	}
	left := limit
	for len(r.queue) > 0 && left.Records > 0 && left.Bytes > 0 {
		if err := ctx.Err(); err != nil {
			return cut, err
		}
		t := r.queue[0]
		// The lines before one that is too long get a batch of their own: a seek past it skips all that has not committed.
		if err := r.step(t, &left, emit); errors.Is(err, batch.ErrTooLarge) && left.Records < limit.Records {
			break
		} else if err != nil {
			return cut, err
		}
		if t.settled || t.info == nil {
			if r.queue = r.queue[1:]; t.packed || mostKeptOpen == 0 {
				t.close()
			}
		}
	}
	cut.Unread = map[string]bool{}
	for _, t := range r.queue {
		cut.Unread[r.name(t.Path)] = true
		cut.Backlog += t.backlog()
	}
	// Without a survey of its own, this read cannot know that nothing has come since.
	if cut.More = len(r.queue) > 0 || r.resume || !surveyed && !r.Drain; !cut.More && !r.Drain {
		r.pollLater(left.Records < limit.Records)
	}
	cut.Positions, err = r.moved()
	return cut, err
}

// plan starts a pass.
func (r *reader) plan() error {
	start := time.Now()
	if err := r.survey(); err != nil {
		return err
	}
	// One survey that was held up says little, so the rest at most doubles.
	r.rest, r.resume = min(pollRest*time.Since(start), max(2*r.rest, minPoll)), false
	for _, t := range r.files {
		if t.info == nil {
			continue
		}
		if t.warning != "" && t.quiet() {
			r.Logger.Warn(t.warning, "file", r.name(t.Path))
			t.warning = ""
		}
		r.reportStall(t)
		if !t.settled || t.partial && r.finished(t) {
			// The size of a gzip file does not tell whether it goes on past an offset.
			t.Unread = t.Unread || t.backlog() > 0 && (!t.packed || t.Offset == 0)
			t.settled, r.touched[t], r.queue = false, true, append(r.queue, t)
		}
	}
	slices.SortFunc(r.queue, func(a, b *tracked) int {
		return cmp.Or(a.info.ModTime().Compare(b.info.ModTime()), cmp.Compare(a.Path, b.Path))
	})
	return nil
}

func (r *reader) pollLater(busy bool) {
	if r.poll = min(max(2*r.poll, minPoll), maxPoll); busy {
		r.poll = minPoll
	}
	if r.timer != nil {
		r.timer.Stop()
	}
	r.timer = time.AfterFunc(max(r.poll, min(r.rest, 10*maxPoll)), r.Wake)
}

// finished reports whether a file's last line is whole, even with no line break.
func (r *reader) finished(t *tracked) bool {
	return r.Drain || (t.Rotated || !t.missed.IsZero()) && t.quiet()
}

func (t *tracked) backlog() int64 {
	switch {
	case t.unzip != nil:
		return max(0, t.info.Size()-t.unzip.consumed())
	case t.packed:
		return t.info.Size()
	}
	return max(0, t.info.Size()-t.Offset)
}

// open returns a file's content, or nil if its path leads elsewhere by now.
func (r *reader) open(t *tracked) (io.ReaderAt, error) {
	if t.file == nil {
		f, err := os.Open(t.Path)
		if isAbsent(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		t.file = f
		if info, err := f.Stat(); err != nil || !os.SameFile(info, t.info) || identify(f, info) != t.ID {
			t.close()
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
		return t.file, nil
	}
	if t.unzip == nil {
		t.unzip = newUnzipper(t.file)
	}
	return t.unzip, nil
}

func (r *reader) Close() error {
	if r.timer != nil {
		r.timer.Stop()
	}
	for _, t := range r.kept {
		t.close()
	}
	return nil
}
