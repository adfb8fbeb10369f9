package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tine/tine/batch"
)

// survey keeps track of a reader's partitions: which there are, who leads them, and where each starts.
type survey struct {
	client
	start int64
	from  batch.Resume

	id         [16]byte
	size       int32 // How many partitions the topic has.
	partitions map[int32]*partition
	moved      map[int32]*partition // Since the last cut. Nil is one to forget.
}

type partition struct {
	position
	number int32
	name   string

	listed              bool
	leader, leaderEpoch int32
	verified            bool  // That this leader's log is the one that was read.
	end                 int64 // How far there is to read.
	turn                int   // Higher if it was read later, and zero if it was never fetched.
}

func openSurvey(ctx context.Context, sub *subscription, from batch.Resume) (*survey, error) {
	topic, positions, err := decodePositions(from.Positions)
	if err != nil {
		return nil, err
	}
	if topic != "" && topic != sub.topic {
		return nil, batch.Errorf(batch.ErrMismatch, "the source has read topic %s so far: give it a new name to read another", topic)
	}
	_, reached, err := decodePositions(from.Reached)
	if err != nil {
		return nil, err
	}
	sub.logger = from.Logger
	c, err := sub.connect()
	if err != nil {
		return nil, err
	}
	s := &survey{client: c, start: sub.start, from: from, partitions: map[int32]*partition{}, moved: map[int32]*partition{}}
	for number, p := range positions {
		s.add(number, p)
	}
	// What the store has lost is read again from where it was first read, whatever the start means now.
	for number, p := range reached {
		first := position{TopicID: p.TopicID, First: p.First, Offset: p.First, Epoch: noEpoch, Initial: p.Initial}
		if _, ok := positions[number]; !ok && s.add(number, first) {
			s.moved[number] = s.partitions[number]
		}
	}
	if err := s.begin(ctx, positions, reached); err != nil {
		c.Close()
		return nil, err
	}
	return s, nil
}

// add reports whether the partition is this reader's.
func (s *survey) add(number int32, p position) bool {
	owned := s.from.Owns(int(number))
	if owned {
		s.partitions[number] = &partition{position: p, number: number, name: partitionName(s.topic, number)}
	}
	return owned
}

func (s *survey) begin(ctx context.Context, stored, reached map[int32]position) error {
	if err := s.list(ctx, len(stored)+len(reached) > 0); err != nil {
		return err
	}
	listed := slices.DeleteFunc(s.all(), func(p *partition) bool { return !p.listed })
	found, err := s.bounds(ctx, s.logs(listed))
	if err != nil {
		return err
	}
	for _, p := range listed {
		b := found[p.number]
		p.end = b.stable
		if s.from.Drain && b.stable < b.end {
			s.from.Logger.Warn("the drain ends at a transaction that is still open",
				"partition", p.name, "offset", b.stable, "unread", b.end-b.stable)
		}
	}
	if err := s.findStart(ctx, s.unstarted(stored, reached), found); err != nil {
		return err
	}
	if err := s.verifyReached(ctx, reached, found); err != nil {
		return err
	}
	return s.seek(ctx, found)
}

// list finds new leaders and partitions. In a drain a new one has nothing to read, since its end stays 0.
func (s *survey) list(ctx context.Context, used bool) error {
	topic, err := s.describeOwn(ctx, used)
	if err != nil {
		return err
	}
	s.id = topic.TopicID
	for _, p := range s.partitions {
		p.listed = false
	}
	for _, found := range topic.Partitions {
		s.size = max(s.size, found.Partition+1) // The listing may have a gap.
		if s.partitions[found.Partition] == nil {
			// From offset 0, so that what has expired before the partition was found is missed aloud.
			if !s.add(found.Partition, position{TopicID: topicID(s.id), Epoch: noEpoch}) {
				continue
			}
			s.moved[found.Partition] = s.partitions[found.Partition]
		}
		if found.Leader < 0 {
			return fmt.Errorf("partition %d has no leader", found.Partition)
		}
		p := s.partitions[found.Partition]
		p.verified = p.verified && p.leaderEpoch == found.LeaderEpoch
		p.listed, p.leader, p.leaderEpoch = true, found.Leader, found.LeaderEpoch
		if p.TopicID == "" {
			p.TopicID = topicID(s.id)
		}
	}
	return nil
}

// unstarted returns the partitions that the topic had when the source first ran, and that have
// no position. The first commit may lack those of some workers, if its batch was small.
func (s *survey) unstarted(stored, reached map[int32]position) (unstarted []*partition) {
	var initial int32
	if len(stored)+len(reached) == 0 {
		initial = s.size
	}
	for _, p := range slices.AppendSeq(slices.Collect(maps.Values(stored)), maps.Values(reached)) {
		if !otherTopic(p.TopicID, topicID(s.id)) {
			initial = max(initial, p.Initial)
		}
	}
	for _, p := range s.all() {
		_, isStored := stored[p.number]
		if _, wasReached := reached[p.number]; !isStored && !wasReached && p.number < initial {
			p.Initial, unstarted = initial, append(unstarted, p)
		}
	}
	return unstarted
}

// findStart places partitions where the URL says to start.
func (s *survey) findStart(ctx context.Context, unstarted []*partition, found map[int32]bounds) (err error) {
	var atTime map[int32]int64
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
		switch number := p.number; {
		case s.start == earliest:
			p.First = found[number].start
		case s.start == latest, atTime[number] < 0:
			p.First = found[number].stable
		default:
			p.First = atTime[number]
		}
		p.Offset = p.First
	}
	return nil
}

// seek carries out each [Seek] that had to wait for a broker.
func (s *survey) seek(ctx context.Context, found map[int32]bounds) error {
	seeking := slices.DeleteFunc(s.all(), func(p *partition) bool { return p.Seek == "" })
	surviving := slices.DeleteFunc(slices.Clone(seeking), func(p *partition) bool { return !p.listed || s.recreated(p) })
	forks, err := s.forks(ctx, s.logs(surviving))
	if err != nil {
		return err
	}
	for _, p := range seeking {
		b, was := found[p.number], p.Offset
		switch fork, forked := forks[p.number]; {
		case !p.listed && s.recreated(p):
			delete(s.partitions, p.number)
			s.moved[p.number] = nil
			continue
		case !p.listed:
			return missing(p)
		case s.recreated(p):
			p.TopicID, p.First, p.Offset, p.Epoch, p.Initial = topicID(s.id), b.start, b.start, noEpoch, 0
		case forked:
			p.Offset, p.Epoch = fork, noEpoch
		}
		p.Offset = max(b.start, min(p.Offset, b.end))
		if p.Seek == toEnd {
			p.Offset = max(p.Offset, b.stable)
		}
		if p.Offset != was || p.Epoch > p.leaderEpoch {
			p.Epoch = noEpoch
		}
		s.from.Logger.Info("carrying out a seek", "partition", p.name, "to", p.Seek, "was", was, "offset", p.Offset)
		p.First, p.Seek, s.moved[p.number] = min(p.First, p.Offset), "", p
	}
	return nil
}

func (s *survey) recreated(p *partition) bool { return otherTopic(p.TopicID, topicID(s.id)) }

// all returns the partitions in order.
func (s *survey) all() []*partition {
	return slices.SortedFunc(maps.Values(s.partitions), func(a, b *partition) int { return int(a.number - b.number) })
}

func (s *survey) logs(partitions []*partition) logs {
	l := logs{topic: s.topic, id: s.id}
	for _, p := range partitions {
		l.at = append(l.at, place{p.number, p.leader, p.leaderEpoch, p.Offset, p.Epoch})
	}
	return l
}

// stored returns the offsets that are as the store has them.
func (s *survey) stored() map[int32]int64 {
	offsets := map[int32]int64{}
	for number, p := range s.partitions {
		if s.moved[number] == nil && !s.recreated(p) {
			offsets[number] = p.Offset
		}
	}
	return offsets
}
