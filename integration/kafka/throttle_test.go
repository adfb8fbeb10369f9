package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// noise returns values of 1 KB that do not compress.
func noise(n int) (values []string) {
	random, value := rand.NewChaCha8([32]byte{}), make([]byte, 1000)
	for range n {
		_, _ = random.Read(value)
		values = append(values, string(value))
	}
	return values
}

func TestThrottleIsNotSilence(t *testing.T) {
	t.Parallel()
	b := kafkatest.Fake(t)
	topic, p, values := b.NewTopic(t, 1, "max.message.bytes=2000"), newProxy(t, b), noise(2)
	p.set(faults{throttle: 2500 * time.Millisecond})
	kafkatest.Eventually(t, func(ctx context.Context) error { // A busy machine may really be silent for a second.
		w, mark, err := kafka.ValueSink(p.url(topic)+"?timeout=1s").Open(ctx, batch.Outlet{Topology: "copy", Sink: "out"})
		if err != nil {
			return err
		}
		defer w.Close()
		if mark == commit(1) {
			return nil
		}
		return write(t, w, 1, values...)
	})
	same(t, topic.Values(), values...)
}

// hasty writes values as one batch, with transactions of a second at first.
func hasty(t *testing.T, url string, values []string) *rig {
	type adjustable interface {
		WithLeastTimeout(time.Duration) batch.Sink[string]
	}
	sink := kafka.ValueSink(url).(adjustable).WithLeastTimeout(time.Second)
	return newRig(t, func(top *trident.Topology, _ batch.Sink[string]) {
		all := func(string) iter.Seq[string] { return slices.Values(values) }
		trident.FlatMap(trident.From(top, "in", tridenttest.NewFeed("")), all).To("out", sink)
	})
}

func TestStopsForABatchThatNoTransactionCanHold(t *testing.T) {
	t.Parallel()
	b := kafkatest.Fake(t, kfake.BrokerConfigs(map[string]string{"transaction.max.timeout.ms": "1000"}))
	topic, p, values := b.NewTopic(t, 1, "max.message.bytes=2000"), newProxy(t, b), noise(30)
	p.set(faults{throttle: 700 * time.Millisecond})
	r := hasty(t, p.url(topic), values)
	wantError(t, r.drain(), batch.ErrInvalid,
		"throttled", "the 1s that the brokers allow", "producer_byte_rate", "transaction.max.timeout.ms")
	same(t, topic.Values())
}

func TestTheStatusOfAThrottledWriteNamesTheQuota(t *testing.T) {
	t.Parallel()
	b := kafkatest.Fake(t)
	topic, p, values := b.NewTopic(t, 1, "max.message.bytes=2000"), newProxy(t, b), noise(30)
	r := newRig(t, func(top *trident.Topology, _ batch.Sink[string]) {
		all := func(string) iter.Seq[string] { return slices.Values(values) }
		trident.FlatMap(trident.From(top, "in", tridenttest.NewFeed("")), all).To("out", kafka.ValueSink(p.url(topic)))
	})
	p.set(faults{throttle: 3 * time.Second})
	r.start(trident.WithBatchTimeout(2 * time.Second)) // So a call that takes a second, with no excuse, is stuck.
	kafkatest.Eventually(t, func(ctx context.Context) error {
		status, err := r.handle.Status(ctx)
		const want = "behind: sink out is throttled by a Kafka quota"
		if d := status.Diagnosis; d.Level != query.Behind || !strings.HasSuffix(d.Text, want) {
			return errors.Join(err, fmt.Errorf("the diagnosis is %+v", d))
		}
		return nil
	})
	p.set(faults{})
	r.catchUp()
	same(t, topic.Values(), values...)
}
