package kafka

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tine/tine/batch"
)

// unstarted returns the partitions that were there when the source first ran, and that have
// no position. The first commit may lack those of some workers, if its batch was small.
func (s *survey) unstarted(stored, reached progress) (unstarted []*partition) {
	sizes := s.initialSizes(stored, reached)
	for _, p := range s.all() {
		_, isStored := stored.positions[p.key]
		_, wasReached := reached.positions[p.key]
		if !isStored && !wasReached && p.number < sizes[p.topic] {
			p.Initial = sizes[p.topic]
			unstarted = append(unstarted, p)
		}
	}
	if !s.selection.single() && len(stored.initial) == 0 {
		for _, name := range slices.Sorted(maps.Keys(sizes)) {
			s.initial = append(s.initial, initialTopic{name, s.idOf(name), sizes[name]})
		}
	}
	return unstarted
}

// initialSizes returns how many partitions each topic had when the source first ran.
func (s *survey) initialSizes(stored, reached progress) map[string]int32 {
	sizes := map[string]int32{}
	note := func(name, id string, size int32) {
		if s.topics[name] != nil && !otherTopic(id, s.idOf(name)) {
			sizes[name] = max(sizes[name], size)
		}
	}
	if firstRun(stored, reached) {
		for name, t := range s.topics {
			sizes[name] = t.size
		}
	}
	for _, known := range []progress{stored, reached} {
		for k, p := range known.positions {
			note(k.topic, p.TopicID, p.Initial)
		}
		for _, t := range known.initial {
			note(t.Name, t.TopicID, t.Partitions)
		}
	}
	return sizes
}

func firstRun(stored, reached progress) bool {
	return len(stored.positions)+len(reached.positions) == 0
}

// findStart places partitions where the URL says to start.
func (s *survey) findStart(ctx context.Context, unstarted []*partition, found map[key]bounds) (err error) {
	var atTime map[key]int64
	if s.start >= 0 && len(unstarted) > 0 {
		if at := time.UnixMilli(s.start); time.Until(at) > time.Minute {
			return batch.Errorf(batch.ErrInvalid, "its start, %s, is in the future: check the zone, or give start=end",
				at.UTC().Format(time.RFC3339))
		}
		if atTime, err = s.offsets(ctx, s.logs(unstarted), s.start, committed); err != nil {
			return err
		}
	}
	for _, p := range unstarted {
		switch {
		case s.start == earliest:
			p.First = found[p.key].start
		case s.start == latest, atTime[p.key] < 0:
			p.First = found[p.key].stable
		default:
			p.First = atTime[p.key]
		}
		p.Offset = p.First
	}
	return nil
}
