package kafka

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tine/tine/batch"
)

const noMatch = "no topic matches"

// survey keeps track of a reader's partitions: which there are, who leads them, and where each starts.
type survey struct {
	client
	selection selection
	start     int64
	from      batch.Resume

	topics     map[string]*topic
	discovered time.Time       // When the patterns were last matched.
	givenUp    map[string]bool // Topics that are gone, and whose positions wait with a seek.
	partitions map[key]*partition
	moved      map[key]*partition // Since the last cut. Nil is one to forget.
	initial    []initialTopic     // To be stored with the first positions.
}

type partition struct {
	key
	position
	name string

	listed              bool
	leader, leaderEpoch int32
	verified            bool  // That this leader's log is the one that was read.
	end                 int64 // How far there is to read.
	turn                int   // Higher if it was read later, and zero if it was never fetched.
}

func openSurvey(ctx context.Context, sub *subscription, from batch.Resume) (*survey, error) {
	stored, err := decodeProgress(from.Positions)
	if err != nil {
		return nil, err
	}
	if read := stored.topics(); len(read) > 0 && !slices.ContainsFunc(read, sub.selection.has) {
		return nil, batch.Errorf(batch.ErrMismatch, "the source has read topic %s so far: give it a new name to read another",
			strings.Join(read, ", "))
	}
	reached, err := decodeProgress(from.Reached)
	if err != nil {
		return nil, err
	}
	sub.logger = from.Logger
	c, err := sub.connect()
	if err != nil {
		return nil, err
	}
	s := &survey{
		client: c, selection: sub.selection, start: sub.start, from: from,
		topics: map[string]*topic{}, givenUp: map[string]bool{}, partitions: map[key]*partition{}, moved: map[key]*partition{},
	}
	for _, name := range sub.selection.names {
		s.addTopic(name)
	}
	for k, p := range stored.positions {
		s.add(k, p)
	}
	// What the store has lost is read again from where it was first read, whatever the start means now.
	for k, p := range reached.positions {
		first := position{TopicID: p.TopicID, First: p.First, Offset: p.First, Epoch: noEpoch, Initial: p.Initial}
		if _, ok := stored.positions[k]; !ok && s.add(k, first) {
			s.moved[k] = s.partitions[k]
		}
	}
	if err := s.begin(ctx, stored, reached); err != nil {
		c.Close()
		return nil, err
	}
	return s, nil
}

// add reports whether the partition is this reader's. That of a topic that has left the URL is nobody's.
func (s *survey) add(k key, p position) bool {
	// Each topic is dealt from another worker on, or small ones would all go to the first. Only
	// the name may decide which, since workers do not find a new topic at the same moment.
	first := int(crc32.ChecksumIEEE([]byte(k.topic)) >> 8)
	if !s.from.Owns(first+int(k.number)) || !s.selection.has(k.topic) {
		return false
	}
	s.addTopic(k.topic)
	s.partitions[k] = &partition{key: k, position: p, name: k.name()}
	return true
}

func (s *survey) begin(ctx context.Context, stored, reached progress) error {
	used := slices.Concat(stored.topics(), reached.topics())
	for _, t := range stored.initial {
		used = append(used, t.Name)
	}
	if err := s.list(ctx, func(name string) bool { return slices.Contains(used, name) }); err != nil {
		return err
	}
	// With no topic there is no position to hold a start, and a drain would succeed on a misspelt pattern.
	if len(s.topics) == 0 && firstRun(stored, reached) && (s.from.Drain || s.start != earliest) {
		return batch.Errorf(batch.ErrInvalid, noMatch+": check the pattern, and that the user may describe the topics")
	}
	listed := slices.DeleteFunc(s.all(), func(p *partition) bool { return !p.listed })
	found, err := s.bounds(ctx, s.logs(listed))
	if err != nil {
		return err
	}
	for _, p := range listed {
		b := found[p.key]
		p.end = b.stable
		if s.from.Drain && b.stable < b.end {
			s.from.Logger.Warn("the drain ends at a transaction that is still open",
				"partition", p.name, "offset", b.stable, "unread", b.end-b.stable)
		}
	}
	if err := s.findStart(ctx, s.unstarted(stored, reached), found); err != nil {
		return err
	}
	if err := s.verifyReached(ctx, reached.positions, found); err != nil {
		return err
	}
	return s.seek(ctx, found)
}

// list finds new topics, leaders and partitions. In a drain a new one has nothing to read, since its end stays 0.
func (s *survey) list(ctx context.Context, used func(topic string) bool) error {
	described, err := s.describeTopics(ctx, used)
	if err != nil {
		return err
	}
	for _, p := range s.partitions {
		p.listed = false
	}
	for _, d := range described {
		if err := s.listPartitions(d); err != nil {
			return err
		}
	}
	return nil
}

func (s *survey) listPartitions(described kmsg.MetadataResponseTopic) error {
	t, id := s.topics[*described.Topic], topicID(described.TopicID)
	t.id = described.TopicID
	for _, found := range described.Partitions {
		t.size = max(t.size, found.Partition+1) // The listing may have a gap.
		k := key{*described.Topic, found.Partition}
		if s.partitions[k] == nil {
			// From offset 0, so that what has expired before the partition was found is missed aloud.
			if !s.add(k, position{TopicID: id, Epoch: noEpoch}) {
				continue
			}
			s.moved[k] = s.partitions[k]
		}
		if found.Leader < 0 {
			return fmt.Errorf("%s has no leader", k.inWords())
		}
		p := s.partitions[k]
		p.verified = p.verified && p.leaderEpoch == found.LeaderEpoch
		p.listed, p.leader, p.leaderEpoch = true, found.Leader, found.LeaderEpoch
		if p.TopicID == "" {
			p.TopicID = id
		}
	}
	return nil
}

// seek carries out each [Seek] that had to wait for a broker.
func (s *survey) seek(ctx context.Context, found map[key]bounds) error {
	seeking := slices.DeleteFunc(s.all(), func(p *partition) bool { return p.Seek == "" })
	surviving := slices.DeleteFunc(slices.Clone(seeking), func(p *partition) bool { return !p.listed || s.recreated(p) })
	forks, err := s.forks(ctx, s.logs(surviving))
	if err != nil {
		return err
	}
	for _, p := range seeking {
		b, was := found[p.key], p.Offset
		switch fork, forked := forks[p.key]; {
		case !p.listed && s.recreated(p):
			delete(s.partitions, p.key)
			s.moved[p.key] = nil
			continue
		case !p.listed:
			return missing(p)
		case s.recreated(p):
			p.TopicID, p.First, p.Offset, p.Epoch, p.Initial = s.idOf(p.topic), b.start, b.start, noEpoch, 0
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
		p.First, p.Seek, s.moved[p.key] = min(p.First, p.Offset), "", p
	}
	return nil
}

func (s *survey) idOf(topic string) string { return topicID(s.topics[topic].id) }

func (s *survey) recreated(p *partition) bool { return otherTopic(p.TopicID, s.idOf(p.topic)) }

// all returns the partitions in order.
func (s *survey) all() []*partition {
	all := make([]*partition, 0, len(s.partitions))
	for _, k := range sortedKeys(s.partitions) {
		all = append(all, s.partitions[k])
	}
	return all
}

func (s *survey) partitionsOf(topic string) []*partition {
	return slices.DeleteFunc(s.all(), func(p *partition) bool { return p.topic != topic })
}

func (s *survey) logs(partitions []*partition) (l logs) {
	for _, p := range partitions {
		l = append(l, place{p.key, s.topics[p.topic].id, p.leader, p.leaderEpoch, p.Offset, p.Epoch})
	}
	return l
}

// stored returns the offsets that are as the store has them.
func (s *survey) stored() map[key]int64 {
	offsets := map[key]int64{}
	for k, p := range s.partitions {
		if s.moved[k] == nil && !s.recreated(p) {
			offsets[k] = p.Offset
		}
	}
	return offsets
}
