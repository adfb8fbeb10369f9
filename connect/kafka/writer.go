package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tine/tine/batch"
)

// writer writes each batch, and then its mark, in one transaction.
//
// Kafka cannot compare and set, so the fence does it. A writer takes over the transactional
// ID, then reads the mark, and from then on nobody else can move that without fencing this
// writer first. Any failure ends it, since franz-go might otherwise take the ID back unseen.
type writer struct {
	client
	marks, id string
	topicID   string
	rules     rules
	mark      batch.Commit
	close     func()
}

func openWriter(ctx context.Context, to *destination, used bool) (_ *writer, err error) {
	w := &writer{marks: to.marks, id: to.id, rules: rules{bytes: leastBatch}}
	w.client, err = to.connect(
		kgo.TransactionalID(to.id),
		kgo.TransactionTimeout(max(time.Minute, 6*to.timeout)),
		kgo.ProducerLinger(5*time.Millisecond),
		kgo.ProducerBatchMaxBytesFn(w.batchBytes),
		kgo.RecordPartitioner(partitioner{to.marks}),
	)
	if err != nil {
		return nil, err
	}
	w.close = sync.OnceFunc(w.client.Close)
	if err := w.prepare(ctx, used); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

func (w *writer) prepare(ctx context.Context, used bool) error {
	topic, err := w.describeOwn(ctx, used)
	if err != nil {
		return err
	}
	s, err := w.settings(ctx, w.topic)
	if err != nil {
		return err
	}
	w.topicID, w.rules = topicID(topic.TopicID), s.rules()
	marks, err := w.prepareMarks(ctx)
	if err != nil {
		return err
	}
	_, err = within(ctx, w.timeout, func(ctx context.Context) (int64, error) {
		id, _, err := w.ProducerID(ctx)
		return id, err
	})
	if err != nil {
		return fmt.Errorf("taking over the transactional ID %s: %w", w.id, err)
	}
	w.mark, err = w.readMark(ctx, marks)
	return err
}

func (w *writer) batchBytes(topic string) int32 {
	if topic == w.marks {
		return partitionBytes
	}
	return int32(max(leastBatch, w.rules.bytes))
}

func (w *writer) write(ctx context.Context, d batch.Delivery, records []*kgo.Record) error {
	if d.After != w.mark {
		return fmt.Errorf("its mark is at %s, and the write expects %s", w.mark, d.After)
	}
	// A producer waits out a broker that is down, and does not say why. This does.
	topic, err := w.describeOwn(ctx, true)
	if err != nil {
		return err
	}
	if otherTopic(topicID(topic.TopicID), w.topicID) {
		return errors.New("the topic was deleted and made again")
	}
	if err = w.transact(ctx, append(records, w.markRecord(d.Commit))); err == nil {
		w.mark = d.Commit
		return nil
	}
	w.close()
	if errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch) {
		return fmt.Errorf("another writer has taken over the transactional ID %s, or the transaction took too long: %w", w.id, err)
	}
	return err
}

func (w *writer) transact(ctx context.Context, records []*kgo.Record) error {
	end := func(how kgo.TransactionEndTry) error {
		_, err := within(ctx, w.timeout, func(ctx context.Context) (struct{}, error) { return struct{}{}, w.EndTransaction(ctx, how) })
		return err
	}
	if err := w.BeginTransaction(); err != nil {
		return err
	}
	settled, err := w.produce(ctx, records)
	if err == nil {
		return end(kgo.TryCommit)
	}
	if settled {
		// The next writer would abort it too, but consumers wait until then.
		_ = end(kgo.TryAbort)
	}
	return err
}

// produce fails if any record does, which a commit would not notice. It gives up, with
// records unsettled, when none has been answered for the length of the time limit.
func (w *writer) produce(ctx context.Context, records []*kgo.Record) (settled bool, _ error) {
	var answered atomic.Int64
	var failure atomic.Pointer[error]
	promise := func(_ *kgo.Record, err error) {
		if answered.Add(1); err != nil {
			failure.CompareAndSwap(nil, new(err))
		}
	}
	done := make(chan error, 1)
	go func() {
		for i := 0; i < len(records) && failure.Load() == nil; i++ {
			w.Produce(ctx, records[i], promise)
		}
		done <- w.Flush(ctx)
	}()
	for before := int64(0); ; {
		select {
		case err := <-done:
			if first := failure.Load(); first != nil {
				return err == nil, *first
			}
			return err == nil, err
		case <-time.After(w.timeout):
			now := answered.Load()
			if now == before {
				return false, fmt.Errorf("the records are not being taken, as when a partition has no leader or too few replicas in sync: %w", silence(w.timeout))
			}
			before = now
		}
	}
}

func (w *writer) Close() error {
	w.close()
	return nil
}

// partitioner keeps the marks in partition 0, where they are in order.
type partitioner struct{ marks string }

func (p partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	if topic == p.marks {
		return kgo.ManualPartitioner().ForTopic(topic)
	}
	return kgo.UniformBytesPartitioner(64<<10, true, true, nil).ForTopic(topic)
}
