package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tine/tine/batch"
)

// mark is the value of a record in partition 0 of a compacted topic, where it stays for
// good. A group's offset, the other thing that a transaction can hold, expires in a week.
type mark struct {
	Format  int        `json:"kafka"`
	TopicID string     `json:"topic_id"`
	TxID    batch.TxID `json:"txid"`
	Commit  string     `json:"commit"`
}

const (
	// marksSuffix makes the name of the topic of marks, unless the URL gives one.
	marksSuffix = ".tine-marks"
	// marksSegment keeps the topic small, since the newest segment is never compacted.
	marksSegment = "4194304"
	// firstSearch is how many of the newest offsets are searched first. Each further search goes eight times as far back.
	firstSearch = 64
)

func (w *writer) markRecord(commit batch.Commit) *kgo.Record {
	value, _ := json.Marshal(mark{format, w.topicID, commit.TxID, fmt.Sprintf("%016x", commit.ID)}) // Strings and numbers always encode.
	return &kgo.Record{Topic: w.marks, Key: []byte(w.id), Value: value}
}

// prepareMarks makes the topic of marks if there is none, and checks that it drops nothing.
func (w *writer) prepareMarks(ctx context.Context) (at place, err error) {
	topic, err := w.describe(ctx, w.marks)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		topic, err = w.createMarks(ctx)
	}
	if err != nil {
		return at, fmt.Errorf("the topic for its mark, %s: %w", w.marks, err)
	}
	s, err := w.settings(ctx, w.marks)
	if err != nil {
		return at, err
	}
	if policy := s["cleanup.policy"]; policy != "compact" {
		return at, batch.Errorf(batch.ErrInvalid, "topic %s has cleanup.policy=%s, so the sink's mark would expire: "+
			"set it to compact", w.marks, policy)
	}
	return firstLog(topic, w.marks)
}

func (w *writer) createMarks(ctx context.Context) (kmsg.MetadataResponseTopic, error) {
	create := func(config map[string]*string) error {
		config["cleanup.policy"] = new("compact")
		_, err := within(ctx, w.timeout, func(ctx context.Context) (kadm.CreateTopicResponse, error) {
			return kadm.NewClient(w.Client).CreateTopic(ctx, 1, -1, config, w.marks)
		})
		return err
	}
	// delete.retention.ms keeps its default, although commit markers stay for that long. A replica
	// that is away for longer can miss an abort's marker, and then take an aborted mark for committed.
	err := create(map[string]*string{"retention.ms": new("-1"), "segment.bytes": new(marksSegment)})
	if errors.Is(err, kerr.PolicyViolation) || errors.Is(err, kerr.InvalidConfig) {
		err = create(map[string]*string{}) // A hosted service has limits of its own, and only compaction is needed.
	}
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return kmsg.MetadataResponseTopic{}, fmt.Errorf("making it with one partition and cleanup.policy=compact: %w", err)
	}
	// The brokers hear of it a moment after the controller has answered.
	for deadline := time.Now().Add(w.timeout); ; {
		topic, err := w.describe(ctx, w.marks)
		var at place
		if err == nil {
			at, err = firstLog(topic, w.marks)
		}
		if err == nil {
			_, err = w.offsets(ctx, logs{at}, latest, uncommitted)
		}
		if err == nil || time.Now().After(deadline) || !pause(ctx, 25*time.Millisecond) {
			return topic, err
		}
	}
}

func firstLog(topic kmsg.MetadataResponseTopic, name string) (place, error) {
	for _, p := range topic.Partitions {
		if p.Partition == 0 && p.Leader >= 0 {
			return place{key: key{name, 0}, id: topic.TopicID, leader: p.Leader, leaderEpoch: p.LeaderEpoch}, nil
		}
	}
	return place{}, fmt.Errorf("partition 0 of %s has no leader", name)
}

// readMark must follow the fencing of earlier writers, which settles their transactions.
// It searches from the very end, since another sink's open transaction may hide the mark,
// and backwards, since the topic keeps a commit marker for each batch of the last day.
func (w *writer) readMark(ctx context.Context, at place) (batch.Commit, error) {
	found, err := w.bounds(ctx, logs{at})
	if err != nil {
		return batch.Commit{}, err
	}
	start, end := found[at.key].start, found[at.key].end
	for width := int64(firstSearch); end > start; width *= 8 {
		from := max(start, end-width)
		last, err := w.lastMark(ctx, at, from, end)
		if err != nil {
			return batch.Commit{}, err
		}
		if last != nil {
			return w.decodeMark(last.Value)
		}
		end = from
	}
	return batch.Commit{}, nil
}

// lastMark returns the last committed record with the writer's key in a range of offsets, or nil.
func (w *writer) lastMark(ctx context.Context, at place, from, end int64) (last *kgo.Record, _ error) {
	progress := time.Now()
	for at.offset = from; at.offset < end; {
		if time.Since(progress) > w.timeout {
			return nil, fmt.Errorf("its mark is behind another writer's open transaction, at or before offset %d of %s",
				at.offset, w.marks)
		}
		f, err := w.fetchOne(ctx, at, 200*time.Millisecond, partitionBytes)
		if err != nil {
			return nil, err
		}
		if outOfRange(f) {
			return nil, fmt.Errorf("topic %s changed while it was read", w.marks)
		}
		records, next, err := unpack(f, at.offset)
		if err != nil {
			return nil, fmt.Errorf("topic %s: %w", w.marks, err)
		}
		for _, r := range records {
			if string(r.Key) == w.id {
				last = r
			}
		}
		if next > at.offset {
			at.offset, progress = next, time.Now()
		}
	}
	return last, nil
}

func (w *writer) decodeMark(value []byte) (batch.Commit, error) {
	if value == nil {
		return batch.Commit{}, nil
	}
	var m mark
	err := json.Unmarshal(value, &m)
	id, badID := strconv.ParseUint(m.Commit, 16, 64)
	switch {
	case err != nil || badID != nil || m.Format != format:
		return batch.Commit{}, batch.Errorf(batch.ErrMismatch,
			"the record with the key %s in topic %s is no mark that this Tine can read: give the URL another id or marks",
			w.id, w.marks)
	case otherTopic(m.TopicID, w.topicID):
		return batch.Commit{}, nil // What it stood for went with the topic.
	}
	return batch.Commit{TxID: m.TxID, ID: id}, nil
}
