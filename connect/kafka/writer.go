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
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/tasks"
)

// recordFraming is about what a record takes on the wire beside its key, value and headers.
const recordFraming = 10

// writer writes each batch, and then its mark, in one transaction.
//
// Kafka cannot compare and set, so the fence does it. A writer takes over the transactional
// ID, then reads the mark, and from then on nobody else can move that without fencing this
// writer first. Any failure ends it, since franz-go might otherwise take the ID back unseen.
type writer struct {
	client
	topic     string
	marks, id string
	topicID   string
	rules     rules
	mark      batch.Commit
	pace      *pace
	allowed   timeout
	close     func()
}

func openWriter(ctx context.Context, to *destination, p *pace, allowed timeout, used bool) (_ *writer, err error) {
	w := &writer{topic: to.topic, marks: to.marks, id: to.id, rules: rules{bytes: leastBatch}, pace: p, allowed: allowed}
	w.client, err = to.connect(
		kgo.TransactionalID(to.id),
		kgo.TransactionTimeout(allowed.limit),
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

// describeOwn describes the topic that is written to.
func (w *writer) describeOwn(ctx context.Context, used bool) (kmsg.MetadataResponseTopic, error) {
	topic, err := w.describe(ctx, w.topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		err = notFound(w.topic, used)
	}
	return topic, err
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
	if !pause(ctx, w.throttle.left()) { // That would count against the transaction.
		return context.Cause(ctx)
	}
	// A producer waits out a broker that is down, and does not say why. This does.
	topic, err := w.describeOwn(ctx, true)
	if err != nil {
		return err
	}
	if otherTopic(topicID(topic.TopicID), w.topicID) {
		return errors.New("the topic was deleted and made again")
	}
	began := time.Now()
	if err = w.transact(ctx, began, append(records, w.markRecord(d.Commit))); err == nil {
		w.mark = d.Commit
		return nil
	}
	w.close()
	if !errors.Is(err, kerr.ProducerFenced) && !errors.Is(err, kerr.InvalidProducerEpoch) && !errors.Is(err, kerr.InvalidTxnState) {
		return err
	}
	if late := w.pace.check(w.allowed, began, 0); late != nil { // The brokers have noticed it first.
		return late
	}
	return fmt.Errorf("another writer has taken over the transactional ID %s, or the transaction took too long: %w", w.id, err)
}

func (w *writer) transact(ctx context.Context, began time.Time, records []*kgo.Record) error {
	end := func(how kgo.TransactionEndTry) error {
		_, err := within(ctx, w.timeout, func(ctx context.Context) (struct{}, error) { return struct{}{}, w.EndTransaction(ctx, how) })
		return err
	}
	if err := w.BeginTransaction(); err != nil {
		return err
	}
	settled, err := w.produce(ctx, began, records)
	if err == nil {
		return end(kgo.TryCommit)
	}
	if settled {
		// The next writer would abort it too, but consumers wait until then.
		_ = end(kgo.TryAbort)
	}
	return err
}

// produce fails if any record does, which a commit would not notice. It gives up, with records
// unsettled, when none has been answered for the length of the time limit, apart from a
// throttle, and when the transaction cannot end in time.
func (w *writer) produce(ctx context.Context, began time.Time, records []*kgo.Record) (settled bool, _ error) {
	weight := func(r *kgo.Record) int64 { return int64(payload(r) + recordFraming) }
	var total int64
	for _, r := range records {
		total += weight(r)
	}
	var answered atomic.Int64
	var failure atomic.Pointer[error]
	promise := func(r *kgo.Record, err error) {
		answered.Add(weight(r))
		if err != nil {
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
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for taken, progress := int64(0), began; ; {
		select {
		case err := <-done:
			if first := failure.Load(); first != nil {
				return err == nil, *first
			}
			return err == nil, err
		case <-ticker.C:
		}
		if now := answered.Load(); now > taken || w.throttle.left() > 0 {
			taken, progress = now, time.Now()
			tasks.WatchOf(ctx).Beat()
		}
		if time.Since(progress) > w.timeout {
			const cause = "the records are not being taken, as when a partition has no leader or too few replicas in sync"
			return false, fmt.Errorf("%s: %w", cause, silence(w.timeout))
		}
		if err := w.pace.check(w.allowed, began, float64(taken)/float64(total)); err != nil {
			return false, err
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
