package coordinator

import (
	"cmp"
	"slices"
	"time"
)

const (
	// leap is how far a record may be ahead of the others, and still move the watermark by itself.
	leap = int64(time.Hour / time.Microsecond)
	// mostPeaks is how many records far ahead of each other can be told from the rest in a batch.
	mostPeaks = 4
)

// Stamps sums up the event times of a partition's records in a batch.
type Stamps struct {
	// Peaks has the highest times that are not in the future, the highest first, each over a leap above the next.
	Peaks []int64
	// Last has the last two source records, in order.
	Last []Stamp
}

// Stamp is a record's time, with its place in source order.
type Stamp struct {
	Sequence     int
	Offset, Time int64
}

func (s Stamp) compare(other Stamp) int {
	return cmp.Or(cmp.Compare(s.Sequence, other.Sequence), cmp.Compare(s.Offset, other.Offset))
}

// Add takes in a record. It is quick for those that come in order.
func (s *Stamps) Add(record Stamp, now int64) {
	if record.Time <= now {
		s.addPeak(record.Time)
	}
	if len(s.Last) == 2 && s.Last[1].compare(record) < 0 {
		s.Last[0], s.Last[1] = s.Last[1], record
	} else {
		s.addLast(record)
	}
}

func (s *Stamps) addLast(record Stamp) {
	if i, known := slices.BinarySearchFunc(s.Last, record, Stamp.compare); !known {
		s.Last = slices.Insert(s.Last, i, record)
		s.Last = slices.Delete(s.Last, 0, max(0, len(s.Last)-2))
	}
}

func (s *Stamps) addPeak(t int64) {
	for i, peak := range s.Peaks {
		switch {
		case t > peak+leap:
			s.Peaks = slices.Insert(s.Peaks, i, t)[:min(len(s.Peaks)+1, mostPeaks)]
			return
		case t >= peak-leap:
			s.Peaks[i] = max(peak, t)
			return
		}
	}
	if len(s.Peaks) < mostPeaks {
		s.Peaks = append(s.Peaks, t)
	}
}

// Merge takes in another task's stamps.
func (s *Stamps) Merge(other *Stamps) {
	for _, peak := range other.Peaks {
		s.addPeak(peak)
	}
	for _, record := range other.Last {
		s.addLast(record)
	}
}

// Progress is how far a partition has come.
type Progress struct {
	// Reached is its highest time that is trusted, and Heard when it last had a record.
	Reached int64 `json:"reached"`
	Heard   int64 `json:"heard"`
	// Last has the times of its last two records.
	Last []int64 `json:"last"`
}

// trust moves on to the highest time that is believable. That is none in the future, and
// in a replay of old records, none that leaps ahead until the next record bears it out.
// A partition whose clock is simply ahead counts as being at the present. The last record of one
// that is caught up has no next, so it counts by itself if it is the first, or of the present.
func (p *Progress) trust(s *Stamps, now int64, all, caughtUp bool) {
	for _, record := range s.Last {
		p.Last = append(p.Last, record.Time)
	}
	p.Last, p.Heard = p.Last[max(0, len(p.Last)-2):], now
	level, last := p.Reached, p.Last[len(p.Last)-1]
	if len(p.Last) == 2 || caughtUp && last <= now {
		level = max(level, min(slices.Min(p.Last), now))
	}
	for _, peak := range slices.Backward(s.Peaks) {
		if all || peak <= level+leap || caughtUp && min(peak, last) >= now-leap {
			level = max(level, peak)
		}
	}
	p.Reached = level
}
