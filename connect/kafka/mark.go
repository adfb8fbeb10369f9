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

// marksSegment bounds what an Open reads, since the newest segment is never compacted.
const marksSegment = "4194304"

func (w *writer) markRecord(commit batch.Commit) *kgo.Record {
	value, _ := json.Marshal(mark{format, w.topicID, commit.TxID, fmt.Sprintf("%016x", commit.ID)}) // Strings and numbers always encode.
	return &kgo.Record{Topic: w.marks, Key: []byte(w.id), Value: value}
}

// prepareMarks makes the topic of marks if there is none, and checks that it drops nothing.
func (w *writer) prepareMarks(ctx context.Context) (place logs, err error) {
	topic, err := w.describe(ctx, w.marks)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		topic, err = w.createMarks(ctx)
	}
	if err != nil {
		return place, fmt.Errorf("the topic for its mark, %s: %w", w.marks, err)
	}
	s, err := w.settings(ctx, w.marks)
	if err != nil {
		return place, err
	}
	if policy := s["cleanup.policy"]; policy != "compact" {
		return place, batch.Errorf(batch.ErrInvalid, "topic %s has cleanup.policy=%s, so the sink's mark would expire: set it to compact", w.marks, policy)
	}
	return firstLog(topic, w.marks)
}

func (w *writer) createMarks(ctx context.Context) (kmsg.MetadataResponseTopic, error) {
	_, err := within(ctx, w.timeout, func(ctx context.Context) (kadm.CreateTopicResponse, error) {
		config := map[string]*string{"cleanup.policy": new("compact"), "retention.ms": new("-1"), "segment.bytes": new(marksSegment)}
		return kadm.NewClient(w.Client).CreateTopic(ctx, 1, -1, config, w.marks)
	})
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return kmsg.MetadataResponseTopic{}, fmt.Errorf("making it with one partition and cleanup.policy=compact: %w", err)
	}
	// The brokers hear of it a moment after the controller has answered.
	for deadline := time.Now().Add(w.timeout); ; {
		topic, err := w.describe(ctx, w.marks)
		var l logs
		if err == nil {
			l, err = firstLog(topic, w.marks)
		}
		if err == nil {
			_, err = w.offsets(ctx, l, latest, uncommitted)
		}
		if err == nil || time.Now().After(deadline) || !pause(ctx, 25*time.Millisecond) {
			return topic, err
		}
	}
}

func firstLog(topic kmsg.MetadataResponseTopic, name string) (logs, error) {
	for _, p := range topic.Partitions {
		if p.Partition == 0 && p.Leader >= 0 {
			return logs{name, topic.TopicID, []place{{leader: p.Leader, leaderEpoch: p.LeaderEpoch}}}, nil
		}
	}
	return logs{}, fmt.Errorf("partition 0 of %s has no leader", name)
}

// readMark must follow the fencing of earlier writers, which settles their transactions.
// It reads to the very end, since another sink's open transaction may hide the mark.
func (w *writer) readMark(ctx context.Context, l logs) (batch.Commit, error) {
	found, err := w.bounds(ctx, l)
	if err != nil {
		return batch.Commit{}, err
	}
	var value []byte
	at, progress := &l.at[0], time.Now()
	for at.offset = found[0].start; at.offset < found[0].end; {
		if time.Since(progress) > w.timeout {
			return batch.Commit{}, fmt.Errorf("its mark is behind another writer's open transaction, at offset %d of %s", at.offset, w.marks)
		}
		round, err := w.fetch(ctx, l, 200*time.Millisecond, partitionBytes)
		if err != nil {
			return batch.Commit{}, err
		}
		if outOfRange(round[0]) {
			return batch.Commit{}, fmt.Errorf("topic %s changed while it was read", w.marks)
		}
		records, next, err := unpack(round[0], at.offset)
		if err != nil {
			return batch.Commit{}, fmt.Errorf("topic %s: %w", w.marks, err)
		}
		for _, r := range records {
			if string(r.Key) == w.id {
				value = r.Value
			}
		}
		if next > at.offset {
			at.offset, progress = next, time.Now()
		}
	}
	return w.decodeMark(value)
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
		return batch.Commit{}, batch.Errorf(batch.ErrMismatch, "the record with the key %s in topic %s is no mark that this Tine can read: give the URL another id or marks", w.id, w.marks)
	case otherTopic(m.TopicID, w.topicID):
		return batch.Commit{}, nil // What it stood for went with the topic.
	}
	return batch.Commit{TxID: m.TxID, ID: id}, nil
}
