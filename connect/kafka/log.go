package kafka

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// Requests about logs go straight to their leaders. franz-go's consumer reads
// ahead on its own, so it cannot say that there is nothing more now, and it may move an
// offset that is out of range.

const (
	uncommitted, committed int8 = 0, 1 // Isolation levels.

	earliest, latest int64 = -2, -1 // Times that stand for a log's two ends.

	noEpoch int32 = -1

	// fetchBytes is what one round of fetches asks for, and partitionBytes one partition's
	// share at most. A broker always sends the first batch that it finds, whatever its size.
	fetchBytes, partitionBytes = 8 << 20, 1 << 20
)

var (
	errUnreadable = errors.New("the records are unreadable")
	errThrottled  = errors.New("it is throttled by a Kafka quota, such as consumer_byte_rate")
)

// logs is some partitions, of any topics.
type logs []place

// place is an offset in a partition, and who to ask about it.
type place struct {
	key
	id                  [16]byte // The topic's.
	leader, leaderEpoch int32
	offset              int64
	epoch               int32 // That of the record before the offset.
}

func (l logs) byLeader() map[int32]logs {
	split := map[int32]logs{}
	for _, p := range l {
		split[p.leader] = append(split[p.leader], p)
	}
	return split
}

// byTopic keeps the first place first.
func (l logs) byTopic() (split []logs) {
	index := map[string]int{}
	for _, p := range l {
		i, ok := index[p.topic]
		if !ok {
			i = len(split)
			index[p.topic] = i
			split = append(split, nil)
		}
		split[i] = append(split[i], p)
	}
	return split
}

// answer is what a broker says of one partition.
type answer[A any] struct {
	partition key
	code      int16
	value     A
}

// askLeaders asks all leaders at once, and returns an answer for every partition.
func askLeaders[A any](l logs, call func(leader int32, l logs) ([]answer[A], error)) (map[key]A, error) {
	split := l.byLeader()
	replies := make(chan []answer[A], len(split))
	var group errgroup.Group
	for leader, part := range split {
		group.Go(func() error {
			answers, err := call(leader, part)
			replies <- answers
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	all := make(map[key]A, len(l))
	for range split {
		for _, a := range <-replies {
			if err := kerr.ErrorForCode(a.code); err != nil {
				return nil, fmt.Errorf("%s: %w", a.partition.inWords(), err)
			}
			all[a.partition] = a.value
		}
	}
	for _, p := range l {
		if _, ok := all[p.key]; !ok {
			return nil, fmt.Errorf("broker %d says nothing of %s", p.leader, p.inWords())
		}
	}
	return all, nil
}

// offsets returns the first offset at or after a time in milliseconds, or -1 if there is none.
func (c client) offsets(ctx context.Context, l logs, millis int64, isolation int8) (map[key]int64, error) {
	return askLeaders(l, func(leader int32, l logs) (answers []answer[int64], _ error) {
		request := kmsg.NewPtrListOffsetsRequest()
		request.IsolationLevel = isolation
		for _, places := range l.byTopic() {
			topic := kmsg.ListOffsetsRequestTopic{Topic: places[0].topic}
			for _, p := range places {
				topic.Partitions = append(topic.Partitions, kmsg.ListOffsetsRequestTopicPartition{
					Partition: p.number, CurrentLeaderEpoch: p.leaderEpoch, Timestamp: millis, MaxNumOffsets: 1,
				})
			}
			request.Topics = append(request.Topics, topic)
		}
		response, err := ask[*kmsg.ListOffsetsResponse](ctx, c, leader, request)
		if err != nil {
			return nil, err
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				answers = append(answers, answer[int64]{key{t.Topic, p.Partition}, p.ErrorCode, p.Offset})
			}
		}
		return answers, nil
	})
}

// bounds are the offsets at which a log starts, its oldest open transaction starts, and it ends.
type bounds struct{ start, stable, end int64 }

func (c client) bounds(ctx context.Context, l logs) (map[key]bounds, error) {
	starts, err := c.offsets(ctx, l, earliest, uncommitted)
	if err != nil {
		return nil, err
	}
	stables, err := c.offsets(ctx, l, latest, committed)
	if err != nil {
		return nil, err
	}
	ends, err := c.offsets(ctx, l, latest, uncommitted)
	all := map[key]bounds{}
	for partition, end := range ends {
		all[partition] = bounds{starts[partition], stables[partition], end}
	}
	return all, err
}

// forks finds the logs that are no longer those that were read, even if they have
// grown back since, and returns the offset from which each has other records.
func (c client) forks(ctx context.Context, l logs) (map[key]int64, error) {
	type end = kmsg.OffsetForLeaderEpochResponseTopicPartition
	var known logs
	for _, p := range l {
		if p.epoch != noEpoch && p.epoch <= p.leaderEpoch {
			known = append(known, p)
		}
	}
	ends, err := askLeaders(known, func(leader int32, l logs) (answers []answer[end], _ error) {
		request := kmsg.NewPtrOffsetForLeaderEpochRequest()
		request.ReplicaID = -1
		for _, places := range l.byTopic() {
			topic := kmsg.OffsetForLeaderEpochRequestTopic{Topic: places[0].topic}
			for _, p := range places {
				topic.Partitions = append(topic.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
					Partition: p.number, CurrentLeaderEpoch: p.leaderEpoch, LeaderEpoch: p.epoch,
				})
			}
			request.Topics = append(request.Topics, topic)
		}
		response, err := ask[*kmsg.OffsetForLeaderEpochResponse](ctx, c, leader, request)
		if err != nil {
			return nil, err
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				answers = append(answers, answer[end]{key{t.Topic, p.Partition}, p.ErrorCode, p})
			}
		}
		return answers, nil
	})
	if err != nil {
		return nil, err
	}
	forks := map[key]int64{}
	for _, p := range known {
		e := ends[p.key]
		forked := e.EndOffset >= 0 && e.EndOffset < p.offset
		if e.EndOffset >= p.offset && e.LeaderEpoch < p.epoch {
			if forked, err = c.hasOlderEpochAt(ctx, p); err != nil {
				return nil, err
			}
		}
		if forked {
			forks[p.key] = min(e.EndOffset, p.offset)
		}
	}
	return forks, nil
}

// hasOlderEpochAt is for a leader that does not know the epoch of the last record read. Either
// it never had that epoch's records, and older ones stand in their place, or compaction had taken
// them all before its replica was built. Then its next batch is of a later epoch, and nothing is lost.
func (c client) hasOlderEpochAt(ctx context.Context, p place) (bool, error) {
	p.offset--
	f, err := c.fetchOne(ctx, p, 0, 1)
	if err != nil {
		return false, err
	}
	for _, epoch := range batchEpochs(f) {
		return epoch != noEpoch && epoch < p.epoch, nil
	}
	return false, nil
}

// fetched is a part of a log as the broker sent it, still compressed.
type fetched = kmsg.FetchResponseTopicPartition

// fetch returns what is committed from each place on, and waits so long if that is nothing.
// An offset that is out of range is no error here, but stays in the ErrorCode. A leader
// sends nothing at all in place of an answer that would break a quota: its partitions are then nil.
func (c client) fetch(ctx context.Context, l logs, wait time.Duration, bytes int32) (map[key]*fetched, error) {
	bytes = max(1, bytes/int32(max(1, len(l.byLeader()))))
	return askLeaders(l, func(leader int32, l logs) (answers []answer[*fetched], _ error) {
		request := kmsg.NewPtrFetchRequest()
		names := map[[16]byte]string{} // From Kafka 3.1 on, the answer has only the IDs.
		for _, places := range l.byTopic() {
			topic := kmsg.FetchRequestTopic{Topic: places[0].topic, TopicID: places[0].id}
			names[topic.TopicID] = topic.Topic
			for _, p := range places {
				from := kmsg.NewFetchRequestTopicPartition()
				from.Partition, from.CurrentLeaderEpoch = p.number, p.leaderEpoch
				from.FetchOffset, from.PartitionMaxBytes = p.offset, min(bytes, partitionBytes)
				topic.Partitions = append(topic.Partitions, from)
			}
			request.Topics = append(request.Topics, topic)
		}
		request.ReplicaID, request.IsolationLevel = -1, committed
		request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(wait.Milliseconds()), 1, bytes
		response, err := ask[*kmsg.FetchResponse](ctx, c, leader, request)
		if err != nil {
			return nil, err
		}
		if len(response.Topics) == 0 && response.ThrottleMillis > 0 {
			for _, p := range l {
				answers = append(answers, answer[*fetched]{partition: p.key})
			}
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				a := answer[*fetched]{key{cmp.Or(t.Topic, names[t.TopicID]), p.Partition}, p.ErrorCode, &p}
				if outOfRange(&p) {
					a.code = 0
				}
				answers = append(answers, a)
			}
		}
		return answers, kerr.ErrorForCode(response.ErrorCode)
	})
}

// fetchOne is fetch for one place. Under a quota it asks again for less.
func (c client) fetchOne(ctx context.Context, p place, wait time.Duration, bytes int32) (*fetched, error) {
	for range 8 {
		round, err := c.fetch(ctx, logs{p}, wait, bytes)
		if f := round[p.key]; f != nil || err != nil {
			return f, err
		}
		bytes /= 4
	}
	return nil, fmt.Errorf("topic %s: %w", p.topic, errThrottled)
}

func outOfRange(f *fetched) bool { return f.ErrorCode == kerr.OffsetOutOfRange.Code }

var decompressor = kgo.DefaultDecompressor()

// unpack returns the committed records from an offset on, and the offset to fetch
// next, which is also past markers, aborted records and what was compacted away.
func unpack(f *fetched, from int64) (records []*kgo.Record, next int64, err error) {
	options := kgo.ProcessFetchPartitionOpts{Offset: from, Partition: f.Partition, IsolationLevel: kgo.ReadCommitted()}
	p, next := kgo.ProcessFetchPartition(options, f, decompressor, nil)
	if p.Err != nil {
		return nil, 0, fmt.Errorf("partition %d, at offset %d: %w: %w", f.Partition, next, errUnreadable, p.Err)
	}
	return p.Records, next, nil
}

// epochBefore returns the leader epoch of the last batch that starts before an offset.
// The records cannot tell, since that batch may have none that are kept.
func epochBefore(f *fetched, offset int64) int32 {
	last := noEpoch
	for first, epoch := range batchEpochs(f) {
		if first >= offset {
			break
		}
		last = epoch
	}
	return last
}

// batchEpochs yields each batch's first offset and leader epoch. The oldest formats have no epoch.
func batchEpochs(f *fetched) iter.Seq2[int64, int32] {
	return func(yield func(int64, int32) bool) {
		// A batch begins with its offset (8 bytes), the length of the rest (4), its epoch (4) and its format (1).
		for b := f.RecordBatches; len(b) > 16; {
			epoch := noEpoch
			if b[16] >= 2 {
				epoch = int32(binary.BigEndian.Uint32(b[12:]))
			}
			if !yield(int64(binary.BigEndian.Uint64(b)), epoch) {
				return
			}
			b = b[min(int64(len(b)), 12+int64(binary.BigEndian.Uint32(b[8:]))):]
		}
	}
}
