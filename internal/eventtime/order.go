package eventtime

import (
	"slices"
	"sort"
)

// Order gives each record of a batch its turn, for a step whose results depend on the order of its records. A
// record's turn is the watermark that its partition would have reached with that record, if records came one at a
// time. So turns do not depend on where batches are cut, or on how fast each partition is read.
//
// A step that takes records by their turns, and fires its timers in between, sees each partition in source order,
// and the partitions merged by time.
type Order struct {
	// Release is the last turn that may be processed: no record with an earlier turn can still come.
	Release int64
	// Trusted is the last turn that some partition is known to have reached. A later turn, up to Possible, belongs
	// to a partition's last record, which the next record may yet confirm. A turn beyond Possible belongs to a
	// stray.
	Trusted, Possible int64
	// Single says that there is only one partition, so that no record need wait.
	Single bool
	// Derived says that records are the results of earlier steps. They have no source order, so
	// Lag is zero, and their times are their turns.
	Derived bool
	// ByTime says that each record's time is its turn, even if it lies in the future.
	ByTime bool
	Lag    int64
	// Rises has the records that raised each partition's highest time, unless Lag is zero.
	Rises []Rises
}

// Rises lists, in source order, the records of a partition whose times are later than those of all records before
// them.
type Rises struct {
	Source, Partition string
	// Before is the highest time of earlier batches.
	Before  int64
	Records []Stamp
}

// Of returns the rises of a partition.
func (o *Order) Of(source, partition string) Rises {
	for _, r := range o.Rises {
		if r.Source == source && r.Partition == partition {
			return r
		}
	}
	return Rises{Before: Dawn}
}

// Turn returns a record's turn, given the rises of its partition. ok is false for a stray, and for a time in the
// future.
func (o *Order) Turn(record Stamp, rises Rises, now int64) (turn int64, ok bool) {
	if o.ByTime {
		return record.Time, true
	}
	if inFuture(record.Time, now) {
		return Dawn, false
	}
	highest := max(record.Time, rises.Before)
	if n := sort.Search(len(rises.Records), func(i int) bool { return rises.Records[i].compare(record) > 0 }); n > 0 {
		highest = max(highest, rises.Records[n-1].Time)
	}
	// A record within the lag never has a turn after its own time. Capping the turn there keeps a stray from
	// delaying the records that follow it.
	turn = min(record.Time, highest-o.Lag)
	return turn, min(turn, record.Time-o.Lag) <= o.Possible
}

// newRises sorts the candidates in place, and keeps those that are rises.
func newRises(p Partition, before int64, candidates []Stamp) Rises {
	rises := Rises{Source: p.Source, Partition: p.Name, Before: before, Records: candidates[:0]}
	slices.SortFunc(candidates, Stamp.compare)
	for _, record := range candidates {
		if record.Time > before {
			rises.Records = append(rises.Records, record)
			before = record.Time
		}
	}
	return rises
}

// Rises returns the rises of each partition in a batch. Call it before [Watermark.Stamp].
func (w *Watermark) Rises(all map[Partition]*Stamps, now int64) (rises []Rises) {
	for p, stamps := range all {
		before := Dawn
		if progress := w.partitions[p]; progress != nil {
			before = progress.Reached
			// The last time may be a leap that this batch confirms.
			if n := len(progress.Last); n > 0 && !inFuture(progress.Last[n-1], now) {
				before = max(before, progress.Last[n-1])
			}
		}
		rises = append(rises, newRises(p, before, stamps.Rises))
	}
	return rises
}

// Order returns the order of a batch, for a step with one input. release is [Forecast.Release].
func (w *Watermark) Order(byTime bool, rises []Rises, release, now int64) *Order {
	in := w.inputs[0]
	single := len(in.Sources) == 1 && len(w.partitions) <= 1
	// An earlier step that makes records wait keeps their order only within each key, so source order is lost.
	if derived := in.Derived || in.Capped && !single; derived || byTime {
		return &Order{Release: release, Trusted: Never, Possible: Never, Derived: derived, ByTime: byTime}
	}
	o := &Order{Release: release, Trusted: w.Furthest, Possible: w.Furthest, Single: single, Lag: in.Lag.Microseconds(), Rises: rises}
	for _, progress := range w.partitions {
		if n := len(progress.Last); n > 0 && !inFuture(progress.Last[n-1], now) {
			o.Possible = max(o.Possible, progress.Last[n-1])
		}
	}
	if single {
		o.Release = Never - 1
	}
	return o
}
