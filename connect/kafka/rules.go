package kafka

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tine/tine/batch"
)

const (
	// The most that the framing of a batch of one record takes, and that of each header.
	batchFraming, headerFraming = 100, 10
	// franz-go takes no batch limit below the first, and a broker by default no request over 100 MiB.
	leastBatch, largestBatch = 512, 64 << 20
)

// settings is a topic's configuration.
type settings map[string]string

func (c client) settings(ctx context.Context, topic string) (settings, error) {
	all, err := within(ctx, c.timeout, func(ctx context.Context) (kadm.ResourceConfigs, error) {
		return kadm.NewClient(c.Client).DescribeTopicConfigs(ctx, topic)
	})
	s := settings{}
	for _, resource := range all {
		if resource.Err != nil {
			err = resource.Err
		}
		for _, config := range resource.Configs {
			s[config.Key] = config.MaybeValue()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading the settings of topic %s: %w", topic, err)
	}
	return s, nil
}

// limit returns the first of some settings that the broker has.
func (s settings) limit(otherwise int64, names ...string) int64 {
	for _, name := range names {
		if n, err := strconv.ParseInt(s[name], 10, 64); err == nil {
			return n
		}
	}
	return otherwise
}

// rules is what a topic asks of a record. They are checked before anything is sent,
// since a broker refuses a whole batch, good records and all.
type rules struct {
	bytes        int64
	keyed        bool
	past, future int64 // How far a timestamp may be from now, in milliseconds.
}

func (s settings) rules() rules {
	r := rules{
		bytes:  min(s.limit(1_000_012, "max.message.bytes"), largestBatch),
		keyed:  strings.Contains(s["cleanup.policy"], "compact"),
		past:   s.limit(math.MaxInt64, "message.timestamp.before.max.ms", "message.timestamp.difference.max.ms"),
		future: s.limit(math.MaxInt64, "message.timestamp.after.max.ms", "message.timestamp.difference.max.ms"),
	}
	if s["message.timestamp.type"] == "LogAppendTime" {
		r.past, r.future = math.MaxInt64, math.MaxInt64
	}
	return r
}

func (r rules) check(record *kgo.Record) error {
	if bytes := int64(payload(record) + batchFraming + headerFraming*len(record.Headers)); bytes > r.bytes {
		return batch.Errorf(batch.ErrTooLarge, "the record takes %d bytes, and the topic's max.message.bytes allows %d", bytes, r.bytes)
	}
	if r.keyed && record.Key == nil {
		return batch.Errorf(batch.ErrBadRecord, "the record has no key, and the topic is compacted")
	}
	at := record.Timestamp
	if at.IsZero() {
		return nil
	}
	var problem string
	switch ahead := time.Until(at).Milliseconds(); {
	case at.Before(time.Unix(0, 0)) || at.After(time.Unix(0, math.MaxInt64)):
		problem = "is not between 1970 and 2262"
	case ahead > r.future:
		problem = "is later than the topic's message.timestamp.after.max.ms allows"
	case -ahead > r.past:
		problem = "is earlier than the topic's message.timestamp.before.max.ms allows"
	default:
		return nil
	}
	return batch.Errorf(batch.ErrBadRecord, "the record's time, %s, %s", at.UTC().Format(time.RFC3339), problem)
}
