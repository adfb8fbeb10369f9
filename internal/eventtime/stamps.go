package eventtime

import (
	"cmp"
	"slices"
)

// lastStamps is how many of a partition's last records are needed to tell whether one of them is a stray.
const lastStamps = 3

// Stamps summarizes the event times of one partition's records in a batch.
type Stamps struct {
	// Highest has the two highest times that are not ahead of the clock, the highest first.
	Highest [2]int64
	// Last has the last few source records, in order.
	Last []Stamp
	// Rises has at least every record that is later than all before it, in any order. It is
	// filled only for a step that needs an [Order].
	Rises []Stamp
}

// NewStamps returns an empty summary.
func NewStamps() *Stamps { return &Stamps{Highest: [2]int64{Dawn, Dawn}} }

// Stamp is a record's time, with its place in source order.
type Stamp struct {
	Sequence     int
	Offset, Time int64
}

func (s Stamp) compare(other Stamp) int {
	return cmp.Or(cmp.Compare(s.Sequence, other.Sequence), cmp.Compare(s.Offset, other.Offset))
}

// Add adds a record. It is fastest for records that come in source order.
func (s *Stamps) Add(record Stamp, now int64) {
	if record.Time > s.Highest[1] && record.Time <= now {
		s.addHighest(record.Time)
	}
	if len(s.Last) == lastStamps && s.Last[2].compare(record) < 0 {
		s.Last[0], s.Last[1], s.Last[2] = s.Last[1], s.Last[2], record
	} else {
		s.addLast(record)
	}
}

// AddRise adds a record to Rises, unless it is in the future, or the last one added comes before it and is as
// late.
func (s *Stamps) AddRise(record Stamp, now int64) {
	if n := len(s.Rises); n > 0 && s.Rises[n-1].Time >= record.Time && s.Rises[n-1].compare(record) <= 0 {
		return
	}
	if !inFuture(record.Time, now) {
		s.Rises = append(s.Rises, record)
	}
}

func (s *Stamps) addHighest(t int64) {
	s.Highest = [2]int64{max(s.Highest[0], t), max(s.Highest[1], min(s.Highest[0], t))}
}

func (s *Stamps) addLast(record Stamp) {
	if i, known := slices.BinarySearchFunc(s.Last, record, Stamp.compare); !known {
		s.Last = slices.Insert(s.Last, i, record)
		s.Last = slices.Delete(s.Last, 0, max(0, len(s.Last)-lastStamps))
	}
}

// Merge adds another task's stamps.
func (s *Stamps) Merge(other *Stamps) {
	for _, t := range other.Highest {
		s.addHighest(t)
	}
	for _, record := range other.Last {
		s.addLast(record)
	}
	s.Rises = append(s.Rises, other.Rises...)
}

// sortedByTime is for records that have no source order. It treats the two highest times as the last two records.
func (s *Stamps) sortedByTime() *Stamps {
	if s.Highest[0] == Dawn {
		return s
	}
	sorted := &Stamps{Highest: s.Highest}
	for _, t := range slices.Backward(s.Highest[:]) {
		if t != Dawn {
			sorted.Last = append(sorted.Last, Stamp{Time: t})
		}
	}
	return sorted
}
