package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// discoverEvery limits how often a reader lists all of a cluster's topics, of which there may be thousands.
const discoverEvery = time.Second

// selection is the topics that the URL of a source asks for.
type selection struct {
	names    []string // These must exist.
	patterns []string // A * stands for any text.
}

func parseSelection(list string) (s selection, _ error) {
	for item := range strings.SplitSeq(list, ",") {
		switch {
		case !topicName.MatchString(strings.ReplaceAll(item, "*", "x")):
			return s, errors.New(needsTopic + "; or several with commas between, in which * stands for any text")
		case strings.Contains(item, "*"):
			s.patterns = append(s.patterns, item)
		default:
			s.names = append(s.names, item)
		}
	}
	return s, nil
}

func (s selection) single() bool { return len(s.names) == 1 && len(s.patterns) == 0 }

func (s selection) named(topic string) bool { return slices.Contains(s.names, topic) }

func (s selection) has(topic string) bool {
	matches := func(pattern string) bool {
		ok, _ := path.Match(pattern, topic) // With only * in it, no pattern is malformed.
		return ok
	}
	return s.named(topic) || !strings.HasSuffix(topic, marksSuffix) && slices.ContainsFunc(s.patterns, matches)
}

// topic is what a reader knows of a topic.
type topic struct {
	id   [16]byte
	size int32 // How many partitions it has.
}

// describeTopics describes the selected topics that exist, in order. used says which topics the source has found before.
func (s *survey) describeTopics(ctx context.Context, used func(topic string) bool) ([]kmsg.MetadataResponseTopic, error) {
	if err := s.discover(ctx); err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(s.topics))
	all, err := s.describeAll(ctx, names)
	if err != nil {
		return nil, err
	}
	var found []kmsg.MetadataResponseTopic
	for i, name := range names {
		switch err := kerr.ErrorForCode(all[i].ErrorCode); {
		case errors.Is(err, kerr.UnknownTopicOrPartition) && !s.selection.named(name):
			if err := s.dropTopic(name); err != nil {
				return nil, err
			}
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			return nil, notFound(name, used(name))
		case err != nil:
			return nil, fmt.Errorf("topic %s: %w", name, err)
		case s.givenUp[name]:
			return nil, fmt.Errorf("topic %s is back, so the source opens again to carry out its seek", name)
		default:
			found = append(found, all[i])
		}
	}
	return found, nil
}

// discover adds the topics that match a pattern.
func (s *survey) discover(ctx context.Context) error {
	if len(s.selection.patterns) == 0 || time.Since(s.discovered) < discoverEvery {
		return nil
	}
	all, err := s.metadata(ctx, nil)
	if err != nil {
		return err
	}
	s.discovered = time.Now()
	for _, t := range all {
		if t.Topic != nil && !t.IsInternal && s.selection.has(*t.Topic) {
			s.addTopic(*t.Topic)
		}
	}
	return nil
}

func (s *survey) addTopic(name string) {
	if s.topics[name] == nil {
		s.topics[name] = &topic{}
	}
}

// dropTopic stops asking for a topic that has matched a pattern and is not found. It may have had unread
// records, or the broker may only be starting, so that takes a seek. The positions stay in the store with
// their seek, lest the topic comes back and is counted twice.
func (s *survey) dropTopic(name string) error {
	for _, p := range s.partitionsOf(name) {
		if p.Seek == "" {
			return fmt.Errorf("%w; if it is deleted for good, give up what it had left with `%s`",
				notFound(name, true), s.seekCommand(name, toOldest))
		}
		s.givenUp[name] = true
		delete(s.partitions, p.key)
		delete(s.moved, p.key)
	}
	delete(s.topics, name)
	return nil
}
