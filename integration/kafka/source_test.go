package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/connecttest"
	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

var sourceStories = map[string]story{
	"SourceConforms":             sourceConforms,
	"PassesMarkersAndAborts":     passesMarkersAndAborts,
	"WaitsForAnOpenTransaction":  waitsForAnOpenTransaction,
	"DecodesWholeRecords":        decodesWholeRecords,
	"FindsANewPartition":         findsANewPartition,
	"OutlastsAMissingPartition":  outlastsAMissingPartition,
	"PinsItsStart":               pinsItsStart,
	"StartsEveryWorker":          startsEveryWorker,
	"StartsAtATime":              startsAtATime,
	"MirrorsOffsets":             mirrorsOffsets,
	"ParksWhileIdle":             parksWhileIdle,
	"ReadsLargeRecordsInTurn":    readsLargeRecordsInTurn,
	"RefusesWhatIsNotItsOwnData": refusesWhatIsNotItsOwnData,
}

func sourceConforms(t *testing.T, b *kafkatest.Broker) {
	connecttest.Source(t, func(t *testing.T) connecttest.Input[string] {
		topic := b.NewTopic(t, 3)
		add := func(p int, texts []string) { topic.Add(p, texts...) }
		return connecttest.Input[string]{Source: kafka.Values(topic.URL), Partitions: 3, Add: add}
	})
}

func passesMarkersAndAborts(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 1)
	topic.Add(0, "a", "b")
	topic.Begin(0, "aborted", "aborted")(false)
	topic.Begin(0, "c")(true)
	for _, limit := range []int{1, 100} {
		d, err := drain(t, topic.URL, batch.Resume{}, limit)
		must(t, err)
		same(t, d.values, "a", "b", "c")
		same(t, d.offsets, 0, 1, 5)
		same(t, []int64{d.lags[0], d.lags[len(d.lags)-1]}, 7, 0)
		partitions, err := kafka.Partitions(d.positions)
		must(t, err)
		same(t, partitions, kafka.Partition{Name: topic.Name + "/0", Offset: 7})
	}
}

func waitsForAnOpenTransaction(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 1)
	topic.Add(0, "before")
	end := topic.Begin(0, "within")
	topic.Add(0, "behind")
	r := reading(t, topic.URL)
	must(t, r.drain())
	r.start().catchUp()
	same(t, r.got.Records(), "before")
	end(true)
	same(t, r.await(3), "before", "within", "behind")
}

func decodesWholeRecords(t *testing.T, b *kafkatest.Broker) {
	topic, at := b.NewTopic(t, 2), time.Now().Truncate(time.Millisecond)
	headers := []kgo.RecordHeader{{Key: "h", Value: []byte("1")}, {Key: "h", Value: []byte("2")}}
	topic.Begin(1, "aborted")(false)
	topic.Produce(&kgo.Record{Partition: 1, Key: []byte("k"), Value: []byte("v"), Headers: headers, Timestamp: at})
	topic.Add(1, "bad", "panic")
	topic.Produce(&kgo.Record{Partition: 1, Key: []byte("null"), Timestamp: at})
	var calls atomic.Int64
	decode := func(r kafka.Record) (string, error) {
		switch {
		case calls.Add(1) == 1:
			return "", trident.Transient(errors.New("the registry is down"))
		case string(r.Value) == "bad":
			return "", errors.New("no good")
		case string(r.Value) == "panic":
			panic("no good")
		}
		return fmt.Sprintf("%d:%d %s=%s %t %s %s", r.Partition, r.Offset, r.Key, r.Value, r.Value == nil, r.Headers, r.Time.Sub(at)), nil
	}
	letters := tridenttest.NewSink[string]()
	r := newRig(t, func(top *trident.Topology, got batch.Sink[string]) {
		trident.From(top, "in", kafka.Source(topic.URL, decode)).To("out", got)
		trident.Map(top.DeadLetters(), func(l trident.DeadLetter) string { return l.Place + " " + l.Record }).To("letters", letters)
	})
	must(t, r.drain())
	same(t, r.got.Records(), "1:2 k=v false [{h 1} {h 2}] 0s", "1:5 null= true [] 0s")
	same(t, sorted(letters.Records()), topic.Name+"/1:3 bad", topic.Name+"/1:4 panic")
}

func findsANewPartition(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 2)
	topic.Add(0, "before the start")
	r := reading(t, topic.URL+"?start=end").start()
	r.catchUp()
	topic.Grow(3)
	topic.Add(2, numbered(0, 5)...)
	same(t, r.await(5), numbered(0, 5)...)

	r.crash()
	topic.Grow(4)
	topic.Add(3, numbered(5, 10)...)
	must(t, r.drain())
	same(t, r.got.Records(), numbered(0, 10)...)
}

func outlastsAMissingPartition(t *testing.T, b *kafkatest.Broker) {
	topic, p := b.NewTopic(t, 2), newProxy(t, b)
	topic.Add(1, "a", "b")
	r := reading(t, p.url(topic)).start()
	r.await(2)
	p.set(faults{listing: func(m *kmsg.MetadataResponse) {
		for i, listed := range m.Topics {
			m.Topics[i].Partitions = slices.DeleteFunc(listed.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool {
				return p.Partition == 1
			})
		}
	}})
	topic.Add(1, "c")
	r.awaitTrouble("does not list partition 1")
	r.crash()
	r.start().awaitTrouble("does not list partition 1")
	topic.Add(1, "d")
	p.set(faults{})
	same(t, r.await(4), "a", "b", "c", "d")
}

func pinsItsStart(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 2)
	topic.Add(0, "old")
	r := reading(t, topic.URL+"?start=end")
	must(t, r.drain())
	topic.Add(0, "a")
	topic.Add(1, "b")
	must(t, r.drain())
	same(t, sorted(r.got.Records()), "a", "b")
}

func startsAtATime(t *testing.T, b *kafkatest.Broker) {
	topic, at := b.NewTopic(t, 2), time.Now().Add(-time.Hour).Truncate(time.Second)
	add := func(partition int32, value string, after time.Duration) {
		topic.Produce(&kgo.Record{Partition: partition, Value: []byte(value), Timestamp: at.Add(after)})
	}
	add(0, "old", -time.Second)
	add(0, "a", 0)
	add(1, "old", -time.Second)
	r := reading(t, topic.URL+"?start="+at.In(time.FixedZone("", 2*3600)).Format(time.RFC3339))
	must(t, r.drain())
	add(1, "late", -time.Second)
	must(t, r.drain())
	same(t, r.got.Records(), "a", "late")

	future := url.QueryEscape(at.Add(3 * time.Hour).Format(time.RFC3339))
	wantError(t, reading(t, topic.URL+"?start="+future).drain(), batch.ErrInvalid, "in the future")
}

func mirrorsOffsets(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 2)
	mirrored := func(ctx context.Context, group string, want ...int64) error {
		offsets, err := b.Admin.FetchOffsets(ctx, group)
		var got []int64
		for _, partition := range slices.Sorted(maps.Keys(offsets[topic.Name])) {
			got = append(got, offsets[topic.Name][partition].At)
		}
		if !slices.Equal(got, want) {
			return errors.Join(err, fmt.Errorf("group %s has the offsets %v, want %v", group, got, want))
		}
		return nil
	}
	topic.Add(1, "a", "b")
	must(t, reading(t, topic.URL+"?group=off").drain())
	must(t, errors.Join(mirrored(t.Context(), "off"), mirrored(t.Context(), "tine:copy:in")))
	must(t, reading(t, topic.URL).drain())
	must(t, mirrored(t.Context(), "tine:copy:in", 0, 2))

	reading(t, topic.URL+"?group=mine").start()
	topic.Add(0, "c")
	kafkatest.Eventually(t, func(ctx context.Context) error { return mirrored(ctx, "mine", 1, 2) })

	// What is read and not committed is not mirrored.
	refuse := func(kafka.Record) (string, error) { return "", errors.New("no good") }
	r := newRig(t, func(top *trident.Topology, got batch.Sink[string]) {
		trident.From(top, "in", kafka.Source(topic.URL+"?group=stuck&start=2001-01-01T00:00:00Z", refuse)).To("out", got)
	})
	wantError(t, r.drain(), batch.ErrBadRecord, topic.Name+"/")
	must(t, mirrored(t.Context(), "stuck", 0, 0))
}

func parksWhileIdle(t *testing.T, b *kafkatest.Broker) {
	topic, p := b.NewTopic(t, 2), newProxy(t, b)
	topic.Add(0, "a")
	end := topic.Begin(1, "open")
	defer end(false)
	r := reading(t, p.url(topic)).start()
	r.catchUp()
	began, before, txid := time.Now(), p.count(kmsg.Fetch), r.handle.Health().TxID
	time.Sleep(500 * time.Millisecond)
	fetches, most := p.count(kmsg.Fetch)-before, 3+int(time.Since(began).Seconds())
	if fetches > most || r.handle.Health().TxID != txid {
		t.Fatalf("an idle topology made %d fetches, and went from txid %d to %d", fetches, txid, r.handle.Health().TxID)
	}
}

// A batch that is larger than a partition's share of a fetch comes only when it is asked for first.
func readsLargeRecordsInTurn(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 2, "max.message.bytes=3000000")
	client := b.Client(t, kgo.ProducerBatchMaxBytes(3_000_000))
	noise := make([]byte, 1_200_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	var want []string
	for i := range 6 {
		record := &kgo.Record{Topic: topic.Name, Partition: int32(i % 2), Value: append([]byte{byte(i)}, noise...)}
		must(t, client.ProduceSync(t.Context(), record).FirstErr())
		want = append(want, string([]byte{byte(i)})+string(noise))
	}
	d, err := drain(t, topic.URL, batch.Resume{}, 100)
	must(t, err)
	same(t, d.offsets, 0, 0, 1, 1, 2, 2)
	same(t, sorted(d.values), want...)
}

func refusesWhatIsNotItsOwnData(t *testing.T, b *kafkatest.Broker) {
	topic, other := b.NewTopic(t, 1), b.NewTopic(t, 1)
	d, err := drain(t, topic.URL, batch.Resume{}, 1)
	must(t, err)
	_, err = drain(t, other.URL, batch.Resume{Positions: d.positions}, 1)
	wantError(t, err, batch.ErrMismatch, topic.Name, "new name")
	_, err = drain(t, topic.URL, batch.Resume{Positions: map[string][]byte{"feed": []byte("3")}}, 1)
	wantError(t, err, batch.ErrMismatch, "not those of a Kafka topic")
	wantError(t, reading(t, strings.Replace(topic.URL, "topic", "typo", 1)).drain(), batch.ErrInvalid, "typo", "no such topic")
}

func TestFollowsLeadersAcrossBrokers(t *testing.T) {
	t.Parallel()
	b := kafkatest.Fake(t)
	for node := range int32(2) {
		_, _, err := b.Cluster.AddNode(node+1, 0)
		must(t, err)
	}
	topic := b.NewTopic(t, 6)
	r := reading(t, topic.URL).start(trident.WithBatchSize(7))
	for round := range 4 {
		for partition := range 6 {
			first := 10 * (6*round + partition)
			topic.Add(partition, numbered(first, first+10)...)
		}
		b.Cluster.ShufflePartitionLeaders()
	}
	same(t, sorted(r.await(240)), numbered(0, 240)...)
}

func TestPassesWhatIsCompactedAway(t *testing.T) {
	t.Parallel()
	b := kafkatest.Fake(t)
	topic := b.NewTopic(t, 1, "cleanup.policy=compact")
	for i, key := range []string{"x", "y", "y", "y", "z"} {
		topic.Produce(&kgo.Record{Key: []byte(key), Value: fmt.Append(nil, key, i)})
	}
	b.Cluster.Compact()
	d, err := drain(t, topic.URL, batch.Resume{}, 1)
	must(t, err)
	same(t, d.values, "x0", "y3", "z4")
	same(t, d.offsets, 0, 3, 4)
}

// A small first batch has no room for every worker's reader, and a recovery may follow it.
func startsEveryWorker(t *testing.T, b *kafkatest.Broker) {
	for start, want := range map[string][]string{"beginning": {"a", "c"}, "end": nil} {
		topic := b.NewTopic(t, 2)
		topic.Add(0, "a")
		topic.Add(1, "b", "c")
		topic.Expire(1, 1)
		first, err := drain(t, topic.URL+"?start="+start, batch.Resume{Readers: 2}, 10)
		must(t, err)
		topic.Grow(3)
		topic.Add(2, "new")
		rest, err := drain(t, topic.URL+"?start="+start, batch.Resume{Positions: first.positions}, 10)
		must(t, err)
		same(t, sorted(append(first.values, rest.values...)), append(want, "new")...)
	}
}
