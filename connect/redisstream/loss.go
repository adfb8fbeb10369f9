package redisstream

import (
	"context"
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/shell"
)

// recount is a count in progress of the entries after a stream's cursor. It shows how many entries were lost, or
// skipped by a seek. It is spread over several Reads, so that none takes long.
type recount struct {
	snapshot view
	at       id
	present  int64
	// unconfirmed is true if a loss is only suspected, and a matching count rules it out.
	unconfirmed bool
}

const pagesPerRecount = 64

// count continues a stream's recount, and acts on the result once it is complete.
func (r *reader[T]) count(ctx context.Context, s *stream) error {
	c := s.recount
	if c.snapshot.allAfter(s.ID) {
		c.at = c.snapshot.last
		c.present = c.snapshot.length
	}
	for pages := 0; c.snapshot.last.after(c.at); pages++ {
		if pages == pagesPerRecount {
			return nil
		}
		v, err := readView(ctx, r.client, s.name, c.at, c.snapshot.last, s.pageLength(maxPerPage, pageBytes))
		if err != nil {
			return err
		}
		s.measure(v.page)
		c.at = v.reached
		c.present += int64(len(v.page))
		if v.final {
			break
		}
	}
	count := c.snapshot.added - c.present
	s.recount = nil
	switch {
	case s.Sought:
		r.Logger.Warn("going on after a seek", "stream", s.name, "after", s.ID.String(), "entries_given_up", max(0, count-s.Count))
		s.position = position{ID: s.ID, Count: count, Before: min(s.Before, count), Gap: c.snapshot.deleted}
		s.moved = true
		return nil
	case count == s.Count && c.unconfirmed:
		s.countedAt = s.ID
		return nil
	case count <= s.Count:
		return r.replacedError(s, c.snapshot)
	}
	lost := fmt.Sprintf("%d unread entries", count-s.Count)
	if count == s.Count+1 {
		lost = "1 unread entry"
	}
	return batch.Errorf(batch.ErrLostInput, "stream %q in %s has lost %s after ID %s to a trim or a deletion: %s",
		s.name, r.client, lost, s.ID, r.advice(s))
}

func (r *reader[T]) replacedError(s *stream, v view) error {
	if !v.exists {
		return batch.Errorf(batch.ErrLostInput,
			"stream %q is gone from %s, with any entries after ID %s: check the URL, or bring the stream back; or %s",
			s.name, r.client, s.ID, r.advice(s))
	}
	return batch.Errorf(batch.ErrLostInput, "stream %q in %s has been created anew or has gone back in time: "+
		"it was counted up to entry %d with ID %s, and has had %d entries up to ID %s. "+
		"To read all of a new stream, give it another name; or %s", s.name, r.client, s.Count, s.ID, v.added, v.last, r.advice(s))
}

const startAgain = "to go on without them, start the topology again"

func (r *reader[T]) advice(s *stream) string {
	if s.unstored {
		return "the store has lost the commits that read them; " + startAgain
	}
	return fmt.Sprintf("to go on with what it has after that ID, run `tine source seek %s --partition %s --to next`",
		r.SeekFlags, shell.Quote(s.name))
}

// checkReached checks that a stream still has the entries that were read by commits the store has lost.
func (r *reader[T]) checkReached(s *stream, reached position) error {
	v, err := readView(r.ctx, r.client, s.name, reached.ID, lastID, 1)
	if err != nil || reached.Sought || reached.Count <= s.Count {
		return err
	}
	if !v.isOtherStream(reached) && !v.hasHoleAt(reached) {
		return nil
	}
	return batch.Errorf(batch.ErrLostInput,
		"the store has lost commits that read stream %q up to ID %s, and %s no longer has all of those %d entries: %s",
		s.name, reached.ID, r.client, reached.Count-s.Count, startAgain)
}
