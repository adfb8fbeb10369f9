package operator

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/state"
)

// Edit is what a batch of maintenance has for one step, in place of records from the sources.
type Edit struct {
	// Deletions are of rows that the step keeps.
	Deletions []state.Change
	Letters   []Redriven
	// Windows names the step's table, if the keys of its records are windows.
	Windows string
}

// Redriven is a dead letter on its way back to its step.
type Redriven struct {
	LetterInput
	Place string
	// Number is its place in the batch.
	Number int
}

// Split returns each task's part of an edit. A letter goes to the owner of its key, since later steps may count on that.
func (e Edit) Split(among Spread) []Edit {
	parts := make([]Edit, among.Tasks)
	for _, c := range e.Deletions {
		part := &parts[among.Owners[c.Shard]]
		part.Deletions = append(part.Deletions, c)
	}
	for _, letter := range e.Letters {
		part := &parts[among.Owners[batch.ShardOf(letter.Key)]]
		part.Letters = append(part.Letters, letter)
		part.Windows = e.Windows
	}
	return parts
}

// redriveSource is the source in the origin of a record that is re-driven.
const redriveSource = "$redrive"

// Apply carries out a task's part of an edit. routers are those of the step, and push gives it a parcel.
func (s *Step) Apply(e Edit, routers []Router, push func(input int, p Parcel) error) error {
	for _, c := range e.Deletions {
		if err := s.delete(c); err != nil {
			return err
		}
	}
	for _, letter := range e.Letters {
		record, err := letter.Decode(routers[letter.Input].Records)
		if err != nil {
			return s.failed(letter.Place, err)
		}
		c := chunk{Records: record, origin: batch.Origin{Source: redriveSource, Sequence: letter.Number}, offsets: []int64{0}}
		if i := strings.LastIndexByte(letter.Place, ':'); i >= 0 {
			c.origin.Partition = letter.Place[:i]
			c.offsets[0], _ = strconv.ParseInt(letter.Place[i+1:], 10, 64)
		}
		// The step that gave the record its window has checked that only then.
		if e.Windows != "" && codec.ReadTime(codec.WindowOf(letter.Key)[8:]) <= s.Ticks[e.Windows].Before[eventtime.Expiring] {
			err = s.setAside(c.place(0), c.failed(0, true), batch.Errorf(batch.ErrBadRecord, "its window of %s is no longer kept", e.Windows))
		} else {
			err = push(letter.Input, c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// delete reads the rows first, since queries of earlier txids may still need them.
func (s *Step) delete(c state.Change) error {
	rows := newWorkingSet(s, c.Table)
	rows.begin(c.Shard)
	for key := range c.Rows.All() {
		rows.Want(key)
	}
	rows.Load()
	for row := range rows.Len() {
		rows.SetAt(row, nil)
	}
	if s.erased != nil {
		s.erased()
	}
	for _, t := range s.timers {
		if t.rows.id == c.Table {
			t.queues[c.Shard] = [allQueues]queue{}
			t.holds[c.Shard] = checkedHold{}
		}
	}
	return cmp.Or(rows.flush(), s.Err())
}
