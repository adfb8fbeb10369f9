package redisstream

import (
	"context"
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/shell"
)

// census counts the entries that a stream has after its cursor. That says how many
// are lost, or what a seek has skipped. It may take several reads, so that none is long.
type census struct {
	of      view
	at      id
	present int64
	// mayAddUp says that there is only a doubt, which the right count dispels.
	mayAddUp bool
}

const pagesPerCensus = 64

// count takes a census further, and concludes it if it can.
func (r *reader[T]) count(ctx context.Context, s *stream) error {
	c := s.census
	if c.of.allAfter(s.ID) {
		c.at = c.of.last
		c.present = c.of.length
	}
	for pages := 0; c.of.last.after(c.at); pages++ {
		if pages == pagesPerCensus {
			return nil
		}
		v, err := look(ctx, r.client, s.name, c.at, c.of.last, s.pageLength(mostPerPage, pageBytes))
		if err != nil {
			return err
		}
		s.measure(v.page)
		c.at = v.reached
		c.present = c.present + int64(len(v.page))
		if v.final {
			break
		}
	}
	count := c.of.added - c.present
	s.census = nil
	switch {
	case s.Sought:
		r.Logger.Warn("going on after a seek", "stream", s.name, "after", s.ID.String(), "entries_given_up", max(0, count-s.Count))
		s.position = position{ID: s.ID, Count: count, Before: min(s.Before, count), Gap: c.of.deleted}
		s.moved = true
		return nil
	case count == s.Count && c.mayAddUp:
		s.countedAt = s.ID
		return nil
	case count <= s.Count:
		return r.replaced(s, c.of)
	}
	lost := fmt.Sprintf("%d unread entries", count-s.Count)
	if count == s.Count+1 {
		lost = "1 unread entry"
	}
	return batch.Errorf(batch.ErrLostInput, "stream %q in %s has lost %s after ID %s to a trim or a deletion: %s", s.name, r.client, lost, s.ID, r.wayOut(s))
}

func (r *reader[T]) replaced(s *stream, v view) error {
	if !v.exists {
		return batch.Errorf(batch.ErrLostInput, "stream %q is gone from %s, with any entries after ID %s: check the URL, or bring the stream back; or %s", s.name, r.client, s.ID, r.wayOut(s))
	}
	return batch.Errorf(batch.ErrLostInput, "stream %q in %s has been created anew or has gone back in time: it was counted up to entry %d with ID %s, and has had %d entries up to ID %s. "+
		"To read all of a new stream, give it another name; or %s", s.name, r.client, s.Count, s.ID, v.added, v.last, r.wayOut(s))
}

const startAgain = "to go on without them, start the topology again"

func (r *reader[T]) wayOut(s *stream) string {
	if s.unstored {
		return "the store has lost the commits that read them; " + startAgain
	}
	return fmt.Sprintf("to go on with what it has after that ID, run `tine source seek %s --partition %s --to next`", r.SeekFlags, shell.Quote(s.name))
}

// recall checks that a stream still goes as far as commits that the store has lost.
func (r *reader[T]) recall(s *stream, reached position) error {
	v, err := look(r.ctx, r.client, s.name, reached.ID, lastID, 1)
	if err != nil || reached.Sought || reached.Count <= s.Count {
		return err
	}
	if !v.replaces(reached) && !v.hasHoleAt(reached) {
		return nil
	}
	return batch.Errorf(batch.ErrLostInput, "the store has lost commits that read stream %q up to ID %s, and %s no longer has all of those %d entries: %s",
		s.name, reached.ID, r.client, reached.Count-s.Count, startAgain)
}
