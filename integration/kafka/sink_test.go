package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/connecttest"
	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

var sinkStories = map[string]story{
	"SinkConforms":               sinkConforms,
	"WritesWholeRecords":         writesWholeRecords,
	"WritesUpsertsAndTombstones": writesUpsertsAndTombstones,
	"RefusesAPausedWriter":       refusesAPausedWriter,
	"CrashesAfterTheCommit":      crashesAfterTheCommit,
	"FailsAtTheCommit":           failsAtTheCommit,
	"RefusesWhatCannotBeTaken":   refusesWhatCannotBeTaken,
	"SetsRefusedRecordsAside":    setsRefusedRecordsAside,
	"FindsAMarkBehindAnother":    findsAMarkBehindAnother,
	"ReadsOnlyTheNewestMarks":    readsOnlyTheNewestMarks,
	"FindsAMarkBehindAborts":     findsAMarkBehindAborts,
	"GuardsItsMark":              guardsItsMark,
	"CopiesOnceThroughCrashing":  copiesOnceThroughCrashing,
}

func commit(n int) batch.Commit { return batch.Commit{TxID: batch.TxID(n), ID: uint64(n) << 60} }

// open demands that the mark is that of commit n.
func open[T any](t *testing.T, sink batch.Sink[T], name string, n int) batch.Writer[T] {
	t.Helper()
	w, mark, err := sink.Open(t.Context(), batch.Outlet{Topology: "copy", Sink: name, Logger: logger(t)})
	must(t, err)
	t.Cleanup(func() { must(t, w.Close()) })
	same(t, []batch.Commit{mark}, commit(n))
	return w
}

func write[T any](t *testing.T, w batch.Writer[T], n int, records ...T) error {
	return w.Write(t.Context(), batch.Output[T]{Delivery: batch.Delivery{After: commit(n - 1), Commit: commit(n)}, Records: records})
}

func asIs(r kafka.Record) (kafka.Record, error) { return r, nil }

func writing(t *testing.T, url string, feed *tridenttest.Feed[string], options ...kgo.Opt) *rig {
	return newRig(t, func(top *trident.Topology, _ batch.Sink[string]) {
		trident.From(top, "in", feed).To("out", kafka.ValueSink(url, options...))
	})
}

// holdCommits stops each commit on its way to the broker, until it is released.
func holdCommits(t *testing.T, p *proxy) (held <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}, 100), make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	p.set(faults{request: func(key kmsg.Key) bool {
		if key == kmsg.EndTxn {
			arrived <- struct{}{}
			<-released
		}
		return false
	}})
	return arrived, release
}

func sinkConforms(t *testing.T, b *kafkatest.Broker) {
	connecttest.Sink(t, func(t *testing.T) connecttest.Output[string] {
		topic := b.NewTopic(t, 1)
		return connecttest.Output[string]{Sink: kafka.ValueSink(topic.URL), Visible: topic.Values}
	})
}

func writesWholeRecords(t *testing.T, b *kafkatest.Broker) {
	topic, at := b.NewTopic(t, 4), time.Now().Add(-time.Minute).Truncate(time.Millisecond)
	must(t, write(t, open(t, kafka.Sink(topic.URL, asIs), "out", 0), 1,
		kafka.Record{Key: []byte("foobar"), Value: []byte("v"), Headers: []kafka.Header{{Key: "h", Value: []byte("1")}}, Time: at},
		kafka.Record{Key: []byte("abc"), Time: at, Partition: 1, Offset: 7}))
	var got []string
	for _, r := range topic.Records() {
		got = append(got, fmt.Sprintf("%d %s=%s %t %s %s", r.Partition, r.Key, r.Value, r.Value == nil, r.Headers, r.Timestamp.Sub(at)))
	}
	// The murmur2 hashes of the keys are -790332482 and 479470107.
	same(t, got, "2 foobar=v false [{h 1}] 0s", "3 abc= true [] 0s")

	values := b.NewTopic(t, 1)
	must(t, write(t, open(t, kafka.ValueSink(values.URL), "out", 0), 1, ""))
	if values.Records()[0].Value == nil {
		t.Error("the empty string has become a tombstone")
	}
}

func refusesAPausedWriter(t *testing.T, b *kafkatest.Broker) {
	topic, p := b.NewTopic(t, 1), newProxy(t, b)
	idle := open(t, kafka.ValueSink(topic.URL), "out", 0)
	paused := open(t, kafka.ValueSink(p.url(topic)+"?timeout=2m"), "out", 0)
	held, release := holdCommits(t, p)
	failed := make(chan error, 1)
	go func() { failed <- write(t, paused, 1, "stale") }()
	<-held

	heir := open(t, kafka.ValueSink(topic.URL), "out", 0)
	must(t, write(t, heir, 1, "a"))
	release()
	wantError(t, <-failed, batch.ErrTransient)
	wantError(t, write(t, idle, 1, "stale"), batch.ErrTransient)
	must(t, write(t, heir, 2, "b")) // Neither has taken the ID back.
	same(t, topic.Values(), "a", "b")
	open(t, kafka.ValueSink(topic.URL), "out", 2)
}

func crashesAfterTheCommit(t *testing.T, b *kafkatest.Broker) {
	topic, p, feed := b.NewTopic(t, 1), newProxy(t, b), tridenttest.NewFeed("a", "b")
	committed := make(chan struct{}, 100)
	p.set(faults{response: func(key kmsg.Key) bool {
		if key == kmsg.EndTxn {
			committed <- struct{}{}
			<-t.Context().Done()
		}
		return false
	}})
	r := writing(t, p.url(topic), feed).start()
	<-committed
	r.crash()
	same(t, topic.Values(), "a", "b")
	p.set(faults{})
	feed.Add("c")
	must(t, r.drain())
	same(t, topic.Values(), "a", "b", "c")
}

func failsAtTheCommit(t *testing.T, b *kafkatest.Broker) {
	topic, p := b.NewTopic(t, 1), newProxy(t, b)
	p.set(faults{request: func(key kmsg.Key) bool { return key == kmsg.EndTxn }})
	r := writing(t, p.url(topic), tridenttest.NewFeed(numbered(0, 100)...)).start()
	r.until(func(h trident.Health) bool { return p.count(kmsg.EndTxn) > 0 && h.Trouble != nil })
	p.set(faults{})
	r.catchUp()
	same(t, topic.Values(), numbered(0, 100)...)
	if first := topic.Records()[0].Offset; first < 100 {
		t.Fatalf("the records start at offset %d, so no attempt was aborted", first)
	}
}

func refusesWhatCannotBeTaken(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 1, "cleanup.policy=compact", "max.message.bytes=2000")
	w := open(t, kafka.Sink(topic.URL, func(r kafka.Record) (kafka.Record, error) {
		switch string(r.Value) {
		case "fail":
			return r, errors.New("no good")
		case "panic":
			panic("no good")
		}
		return r, nil
	}), "out", 0)
	key, noise := []byte("k"), make([]byte, 1900)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	largest := kafka.Record{Key: key, Value: noise[1:]}
	err := write(t, w, 1, largest, kafka.Record{Key: key, Value: noise}, kafka.Record{}, kafka.Record{Key: key, Time: time.Unix(-1, 0)},
		kafka.Record{Key: key, Value: []byte("fail")}, kafka.Record{Key: key, Value: []byte("panic")})
	refusals, _ := errors.AsType[batch.Refusals](err)
	same(t, slices.Sorted(maps.Keys(refusals)), 1, 2, 3, 4, 5)
	wantError(t, refusals[1], batch.ErrTooLarge, "max.message.bytes allows 2000")
	wantError(t, refusals[2], batch.ErrBadRecord, "no key")

	// Small records that add up to more than the limit go in several batches.
	small := slices.Repeat([]kafka.Record{{Key: key, Value: noise[:700]}}, 9)
	must(t, write(t, w, 1, append(small, largest)...))
	same(t, topic.Values(), append(slices.Repeat([]string{string(noise[:700])}, 9), string(largest.Value))...)
}

func setsRefusedRecordsAside(t *testing.T, b *kafkatest.Broker) {
	topic, huge := b.NewTopic(t, 1), strings.Repeat("x", 2<<20)
	r := newRig(t, func(top *trident.Topology, got batch.Sink[string]) {
		trident.From(top, "in", tridenttest.NewFeed("a", huge, "b")).To("out", kafka.ValueSink(topic.URL))
		trident.Map(top.DeadLetters(), func(l trident.DeadLetter) string { return l.Record }).To("letters", got)
	})
	must(t, r.drain())
	same(t, topic.Values(), "a", "b")
	same(t, r.got.Records(), huge)
}

func findsAMarkBehindAnother(t *testing.T, b *kafkatest.Broker) {
	topic, p := b.NewTopic(t, 1), newProxy(t, b)
	other := open(t, kafka.ValueSink(p.url(topic)+"?timeout=2m"), "other", 0)
	mine := open(t, kafka.ValueSink(topic.URL), "out", 0)
	held, release := holdCommits(t, p)
	done := make(chan error, 1)
	go func() { done <- write(t, other, 1, "theirs") }()
	<-held
	must(t, write(t, mine, 1, "a"))
	must(t, write(t, mine, 2, "b"))

	_, _, err := kafka.ValueSink(topic.URL+"?timeout=1s").Open(t.Context(), batch.Outlet{Topology: "copy", Sink: "out"})
	wantError(t, err, batch.ErrTransient)
	release()
	must(t, <-done)
	open(t, kafka.ValueSink(topic.URL), "out", 2)
	open(t, kafka.ValueSink(topic.URL), "other", 1)
	open(t, kafka.ValueSink(topic.URL+"?id=tine:copy:out:"+topic.Name), "renamed", 2)
}

func guardsItsMark(t *testing.T, b *kafkatest.Broker) {
	topic, expiring, feed := b.NewTopic(t, 1), b.NewTopic(t, 1, "cleanup.policy=compact,delete"), tridenttest.NewFeed("a")
	wantError(t, writing(t, topic.URL+"?marks="+expiring.Name, feed).drain(), batch.ErrInvalid, "would expire")
	wantError(t, writing(t, topic.URL+"-typo", feed).drain(), batch.ErrInvalid, "no such topic")

	r := writing(t, topic.URL, feed)
	must(t, r.drain())
	wantError(t, writing(t, topic.URL, feed).drain(), batch.ErrMismatch, "tine sink resume")
	topic.Delete()
	topic.Create(1)
	wantError(t, r.drain(), batch.ErrMismatch, "lost output")
	must(t, writing(t, topic.URL, feed).drain())
	same(t, topic.Values(), "a")
}

func copiesOnceThroughCrashing(t *testing.T, b *kafkatest.Broker) {
	in, out := b.NewTopic(t, 3), b.NewTopic(t, 2)
	for partition := range 3 {
		in.Add(partition, numbered(1000*partition, 1000*(partition+1))...)
	}
	r := newRig(t, func(top *trident.Topology, _ batch.Sink[string]) {
		trident.From(top, "in", kafka.Values(in.URL)).To("out", kafka.ValueSink(out.URL))
	})
	random := rand.New(rand.NewPCG(1, 2))
	for range 8 {
		r.start(trident.WithBatchSize(100))
		time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		r.crash()
	}
	must(t, r.drain())
	same(t, sorted(out.Values()), numbered(0, 3000)...)
}

func TestAbortsWhenOneRecordFails(t *testing.T) {
	t.Parallel()
	b := kafkatest.Fake(t)
	topic := b.NewTopic(t, 1)
	b.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: topic.Name, Err: kerr.InvalidRecord})
	wantError(t, write(t, open(t, kafka.ValueSink(topic.URL), "out", 0), 1, "a"), kerr.InvalidRecord)
	same(t, b.Topic(t, topic.Name+".tine-marks").Values())
	open(t, kafka.ValueSink(topic.URL), "out", 0)
}

// In a week, retention takes the output and the broker forgets the transactional ID.
func TestKeepsItsMarkThroughSilence(t *testing.T) {
	t.Parallel()
	b := kafkatest.Fake(t, kfake.BrokerConfigs(map[string]string{"log.retention.ms": "1"}))
	topic, feed := b.NewTopic(t, 1), tridenttest.NewFeed("a")
	r := writing(t, topic.URL, feed).start()
	r.catchUp()
	kafkatest.Eventually(t, func(context.Context) error {
		b.Cluster.ApplyRetention()
		if b.Cluster.PartitionInfo(topic.Name, 0).LogStartOffset < 2 {
			return errors.New("the output has not expired")
		}
		return nil
	})
	b.Cluster.Compact()
	forgotten := b.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.InvalidProducerIDMapping})
	feed.Add("b")
	r.catchUp()
	same(t, topic.Values(), "b")
	same(t, []int{forgotten.Hits()}, 1)
}
