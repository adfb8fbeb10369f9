package kafka_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/integration/internal/kafkatest"
)

func readsOnlyTheNewestMarks(t *testing.T, b *kafkatest.Broker) {
	topic, p := b.NewTopic(t, 1), newProxy(t, b)
	must(t, write(t, open(t, kafka.ValueSink(topic.URL), "quiet", 0), 1, "a"))
	busy := open(t, kafka.ValueSink(topic.URL), "busy", 0)
	must(t, write(t, busy, 1, "b"))

	// These 3 MB stand for a day of batches.
	marks, random := b.Topic(t, topic.Name+".tine-marks"), rand.NewChaCha8([32]byte{})
	for range 100 {
		records := make([]*kgo.Record, 100)
		for i := range records {
			records[i] = &kgo.Record{Key: []byte("others"), Value: make([]byte, 300)}
			_, _ = random.Read(records[i].Value)
		}
		marks.Produce(records...)
	}
	must(t, write(t, busy, 2, "c"))

	open(t, kafka.ValueSink(p.url(topic)), "busy", 2)
	if n := p.fetchedBytes.Load(); n > 100_000 {
		t.Errorf("opening has read %d bytes", n)
	}
	open(t, kafka.ValueSink(topic.URL), "quiet", 1)
	open(t, kafka.ValueSink(topic.URL), "new", 0)

	marks.Produce(&kgo.Record{Key: []byte("tine:copy:busy:" + topic.Name)})
	open(t, kafka.ValueSink(topic.URL), "busy", 0) // A tombstone hides the older marks.
}

// The search begins in the middle of an aborted transaction that is full of other marks.
func findsAMarkBehindAborts(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 1)
	w := open(t, kafka.ValueSink(topic.URL), "out", 0)
	must(t, write(t, w, 1, "a"))
	must(t, write(t, w, 2, "b"))
	first := b.Topic(t, topic.Name+".tine-marks").Records()[0]

	client := b.Client(t, kgo.TransactionalID("aborts:"+topic.Name))
	must(t, client.BeginTransaction())
	for range 100 {
		must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: first.Topic, Key: first.Key, Value: first.Value}).FirstErr())
	}
	must(t, client.EndTransaction(t.Context(), kgo.TryAbort))
	open(t, kafka.ValueSink(topic.URL), "out", 2)
}

func TestMakesItsMarksUnderAPolicyOnSegments(t *testing.T) {
	t.Parallel()
	b := kafkatest.Fake(t)
	topic := b.NewTopic(t, 1)
	b.Cluster.ControlKey(int16(kmsg.CreateTopics), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.Cluster.KeepControl()
		asked := request.(*kmsg.CreateTopicsRequest).Topics[0]
		response := request.ResponseKind().(*kmsg.CreateTopicsResponse)
		response.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: asked.Topic, ErrorCode: kerr.PolicyViolation.Code}}
		return response, nil, slices.ContainsFunc(asked.Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool {
			return c.Name == "segment.bytes"
		})
	})
	must(t, write(t, open(t, kafka.ValueSink(topic.URL), "out", 0), 1, "a"))
	open(t, kafka.ValueSink(topic.URL), "out", 1)
}
