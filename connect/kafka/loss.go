package kafka

import (
	"context"
	"fmt"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/shell"
)

// verify checks that the logs are those that the positions were taken in.
func (s *survey) verify(ctx context.Context) error {
	var unverified []*partition
	for _, p := range s.all() {
		switch {
		case s.recreated(p):
			return s.lost(p.topic, "the topic was deleted and made again, or this is another cluster: its ID was %s and is %s. "+
				"What %s had from offset %d on is lost",
				p.TopicID, s.idOf(p.topic), p.name, p.Offset)
		case !p.listed:
			return missing(p)
		case p.leaderEpoch != noEpoch && p.leaderEpoch < p.Epoch:
			return fmt.Errorf("%s was read in leader epoch %d, and the broker knows only %d; "+
				"if the cluster has gone back in time for good, run `%s`",
				p.inWords(), p.Epoch, p.leaderEpoch, s.seekCommand(p.topic, toOldest))
		case !p.verified:
			unverified = append(unverified, p)
		}
	}
	forks, err := s.forks(ctx, s.logs(unverified))
	if err != nil {
		return err
	}
	for _, p := range unverified {
		if fork, forked := forks[p.key]; forked {
			return s.lost(p.name, "the log of %s was truncated: it has lost %s, already counted, and whatever followed",
				p.name, span(min(fork, p.Offset-1), p.Offset))
		}
		p.verified = true
	}
	return nil
}

// missing is an outage, since Kafka never removes a partition.
func missing(p *partition) error {
	return fmt.Errorf("the broker does not list %s, which goes on at offset %d when it is back", p.inWords(), p.Offset)
}

// outside explains why a partition's offset is out of range.
func (s *survey) outside(ctx context.Context, p *partition) error {
	all := s.partitionsOf(p.topic)
	found, err := s.bounds(ctx, s.logs(all))
	if err != nil {
		return err
	}
	var expired []string
	for _, other := range all {
		if start := found[other.key].start; other.Offset < start {
			expired = append(expired, span(other.Offset, start)+" of "+other.name)
		}
	}
	const named = 5
	if len(expired) > named {
		expired = append(expired[:named], fmt.Sprintf("those of %d more partitions", len(expired)-named))
	}
	switch b := found[p.key]; {
	case p.Offset < b.start && len(expired) == 1:
		return s.lost(p.name, "records have expired or were deleted before they were read: %s", expired[0])
	case p.Offset < b.start:
		return s.lost(p.topic, "records have expired or were deleted before they were read: %s", strings.Join(expired, ", "))
	case p.Offset > b.end:
		return s.lost(p.name, "the log of %s was truncated, or a seek went past its end: it lacks %s", p.name, span(b.end, p.Offset))
	}
	return fmt.Errorf("%s has offset %d, and its leader did not find it", p.inWords(), p.Offset)
}

// verifyReached checks that the logs still go as far as commits that the store has lost.
// That they still start early enough shows when they are read.
func (s *survey) verifyReached(ctx context.Context, reached map[key]position, found map[key]bounds) error {
	var before []*partition
	for _, p := range s.all() {
		if r, ok := reached[p.key]; ok && p.listed && r.Offset > p.Offset && !otherTopic(r.TopicID, s.idOf(p.topic)) {
			then := *p
			then.position = r
			before = append(before, &then)
		}
	}
	forks, err := s.forks(ctx, s.logs(before))
	if err != nil {
		return err
	}
	for _, p := range before {
		end, forked := forks[p.key]
		if !forked {
			end = found[p.key].end
		}
		if forked || end < p.Offset {
			return batch.Errorf(batch.ErrLostInput, "the store has lost commits, and %s of %s cannot be read again, "+
				"since the log was truncated. To go on without them, start again",
				span(min(end, p.Offset-1), p.Offset), p.name)
		}
	}
	return nil
}

func (s *survey) lost(partition, format string, args ...any) error {
	return batch.Errorf(batch.ErrLostInput, "%s. To give that up and go on with what Kafka has, run `%s`",
		fmt.Sprintf(format, args...), s.seekCommand(partition, toOldest))
}

func (s *survey) seekCommand(partition, to string) string {
	return strings.TrimSpace(fmt.Sprintf("tine source seek --partition %s --to %s %s", shell.Quote(partition), to, s.from.SeekFlags))
}

// span names the offsets up to an end that is not among them.
func span(first, end int64) string {
	if end == first+1 {
		return fmt.Sprintf("offset %d", first)
	}
	return fmt.Sprintf("offsets %d to %d", first, end-1)
}
