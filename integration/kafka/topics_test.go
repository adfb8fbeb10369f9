package kafka_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/connecttest"
	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/trident"
)

var topicStories = map[string]story{
	"SeveralTopicsConform":      severalTopicsConform,
	"FindsTopicsThatMatch":      findsTopicsThatMatch,
	"WaitsForAFirstMatch":       waitsForAFirstMatch,
	"GoesOnFromReleasedState":   goesOnFromReleasedState,
	"DividesAndStartsAllTopics": dividesAndStartsAllTopics,
	"NoticesLossInEachTopic":    noticesLossInEachTopic,
	"GivesUpADeletedTopic":      givesUpADeletedTopic,
}

// family makes topics whose names start with a prefix that no other story has.
type family struct {
	t           *testing.T
	broker      *kafkatest.Broker
	prefix, url string // url ends with the prefix.
}

func newFamily(t *testing.T, b *kafkatest.Broker) family {
	base := b.NewTopic(t, 1)
	return family{t, b, base.Name + ".", base.URL + "."}
}

// topic makes one, and adds values to its partition 0.
func (f family) topic(name string, partitions int, values ...string) *kafkatest.Topic {
	topic := f.broker.Topic(f.t, f.prefix+name)
	topic.Create(partitions)
	topic.Add(0, values...)
	return topic
}

func severalTopicsConform(t *testing.T, b *kafkatest.Broker) {
	connecttest.Source(t, func(t *testing.T) connecttest.Input[string] {
		topics := []*kafkatest.Topic{b.NewTopic(t, 2), b.NewTopic(t, 1)}
		add := func(p int, texts []string) { topics[p/2].Add(p%2, texts...) }
		return connecttest.Input[string]{Source: kafka.Values(topics[0].URL + "," + topics[1].Name), Partitions: 3, Add: add}
	})
}

func findsTopicsThatMatch(t *testing.T, b *kafkatest.Broker) {
	f := newFamily(t, b)
	eu, audit := f.topic("shop-eu", 2, "before the start"), f.topic("audit", 1)
	f.topic("other", 1, "no match")
	r := decodingWith(t, f.url+"shop-*,"+audit.Name+","+eu.Name+"?start=end&group="+f.prefix, func(r kafka.Record) (string, error) {
		return r.Topic[len(f.prefix):] + " " + string(r.Value), nil
	}).start()
	r.catchUp()
	eu.Add(1, "a")
	audit.Add(0, "b")
	f.topic("shop-eu.tine-marks", 1, "a mark")
	us := f.topic("shop-us", 1, "c")
	r.await(3)

	r.crash()
	f.topic("shop-uk", 1, "d")
	must(t, r.drain())
	same(t, sorted(r.got.Records()), "audit b", "shop-eu a", "shop-uk d", "shop-us c")
	kafkatest.Eventually(t, func(ctx context.Context) error {
		offsets, err := b.Admin.FetchOffsets(ctx, f.prefix)
		if offsets[us.Name][0].At != 1 || offsets[eu.Name][1].At != 1 {
			return errors.Join(err, fmt.Errorf("the group has %v", offsets))
		}
		return nil
	})
}

func waitsForAFirstMatch(t *testing.T, b *kafkatest.Broker) {
	f := newFamily(t, b)
	wantError(t, reading(t, f.url+"*").drain(), batch.ErrInvalid, "no topic matches")
	wantError(t, reading(t, f.url+"*?start=end").start().handle.Wait(), batch.ErrInvalid, "no topic matches")
	r := reading(t, f.url+"*").start()
	r.catchUp()
	r.until(func(trident.Health) bool {
		status, err := r.handle.Status(t.Context())
		return err == nil && strings.Contains(fmt.Sprintf("%+v", status), "no topic matches")
	})
	f.topic("first", 1, "a")
	same(t, r.await(1), "a")
}

func goesOnFromReleasedState(t *testing.T, b *kafkatest.Broker) {
	f := newFamily(t, b)
	orders, refunds := f.topic("orders", 2, "counted", "counted", "a"), f.topic("refunds", 1, "b")
	orders.Add(1, "before the start")
	details, err := b.Admin.ListTopics(t.Context(), orders.Name)
	must(t, err)
	// As the first release wrote it, with partition 1 still to be started by another worker.
	const text = `{"kafka":1,"topic_id":%q,"first":0,"offset":%d,"epoch":0,"initial":2}`
	id := base64.RawURLEncoding.EncodeToString(new(details[orders.Name].ID)[:])
	released := map[string][]byte{orders.Name + "/0": fmt.Appendf(nil, text, id, 2)}
	from := func(url string, positions map[string][]byte) drained {
		d, err := drain(t, url+"?start=end", batch.Resume{Positions: positions}, 10)
		must(t, err)
		return d
	}
	one := from(orders.URL, released)
	same(t, one.values, "a")
	same(t, slices.Sorted(maps.Keys(one.positions)), orders.Name+"/0", orders.Name+"/1")
	same(t, []string{string(one.positions[orders.Name+"/0"])}, fmt.Sprintf(text, id, 3))

	same(t, sorted(from(f.url+"*", released).values), "a", "b")
	both := from(orders.URL+","+refunds.Name, released)
	same(t, sorted(both.values), "a", "b")

	// A topic that leaves the URL keeps its positions.
	orders.Add(0, "c")
	refunds.Add(0, "d")
	rest := from(refunds.URL, both.positions)
	same(t, rest.values, "d")
	same(t, from(f.url+"*", rest.positions).values, "c")

	_, err = drain(t, f.url+"r*", batch.Resume{Positions: released}, 1)
	wantError(t, err, batch.ErrMismatch, orders.Name, "new name")
	_, err = drain(t, orders.URL+",typo", batch.Resume{Positions: released}, 1)
	wantError(t, err, batch.ErrInvalid, "no such topic as typo")
}

// The first commit may have the positions of only one worker, and so none at all of some topics.
func dividesAndStartsAllTopics(t *testing.T, b *kafkatest.Broker) {
	f, want := newFamily(t, b), numbered(0, 8)
	for _, value := range want {
		f.topic(value, 1, "expired", value).Expire(0, 1)
	}
	var all []string
	for reader := range 2 {
		d, err := drain(t, f.url+"*", batch.Resume{Reader: reader, Readers: 2}, 10)
		must(t, err)
		if len(d.values) == 0 {
			t.Fatalf("reader %d has none of the topics", reader)
		}
		all = append(all, d.values...)
	}
	same(t, sorted(all), want...)

	for start, want := range map[string][]string{"beginning": want, "end": nil} {
		first, err := drain(t, f.url+"*?start="+start, batch.Resume{Readers: 2}, 10)
		must(t, err)
		rest, err := drain(t, f.url+"*?start="+start, batch.Resume{Positions: first.positions}, 10)
		must(t, err)
		same(t, sorted(append(first.values, rest.values...)), want...)

		// The same goes if the store loses that commit.
		again, err := drain(t, f.url+"*?start="+start, batch.Resume{Reached: first.positions}, 10)
		must(t, err)
		same(t, sorted(again.values), want...)
		partitions, err := kafka.Partitions(again.positions)
		must(t, err)
		same(t, []int{len(partitions)}, 8)
	}
}

func noticesLossInEachTopic(t *testing.T, b *kafkatest.Broker) {
	f := newFamily(t, b)
	first, second := f.topic("a", 1, "a1"), f.topic("b", 1, "b1")
	r := reading(t, first.URL+","+second.Name)
	must(t, r.drain())

	second.Add(0, "lost", "b2")
	second.Expire(0, 2)
	err := r.drain()
	wantError(t, err, batch.ErrLostInput, "offset 1 of "+second.Name+"/0")
	r.takeWayOut(err)
	must(t, r.drain())

	first.Add(0, "skipped")
	second.Add(0, "b3")
	r.seek(first.Name, "end")
	must(t, r.drain())

	second.Delete()
	second.Create(1)
	second.Add(0, "b4")
	first.Add(0, "a2")
	err = r.drain()
	wantError(t, err, batch.ErrLostInput, "made again", "--partition "+second.Name+" ")
	r.takeWayOut(err)
	must(t, r.drain())
	same(t, sorted(r.got.Records()), "a1", "a2", "b1", "b2", "b3", "b4")
}

func givesUpADeletedTopic(t *testing.T, b *kafkatest.Broker) {
	f := newFamily(t, b)
	kept, deleted := f.topic("a", 1, "a1"), f.topic("b", 2, "b1")
	r := reading(t, f.url+"*").start()
	r.await(2)
	deleted.Delete()
	r.awaitTrouble(deleted.Name, "not found now")
	r.crash()
	r.takeWayOut(r.trouble)
	kept.Add(0, "a2")
	r.start().await(3)

	deleted.Create(1)
	deleted.Add(0, "b2")
	same(t, sorted(r.await(4)), "a1", "a2", "b1", "b2")
}

// A broker that is starting may not know a topic, which must not be read twice when it does.
func TestATopicThatWasGivenUpComesBack(t *testing.T) {
	t.Parallel()
	b := kafkatest.Fake(t)
	f, p := newFamily(t, b), newProxy(t, b)
	kept, hidden := f.topic("a", 1), f.topic("b", 1, "b1")
	r := reading(t, p.url(b.Topic(t, f.prefix+"*")))
	must(t, r.drain())
	p.set(faults{listing: func(m *kmsg.MetadataResponse) {
		for i, listed := range m.Topics {
			if *listed.Topic == hidden.Name {
				m.Topics[i].ErrorCode, m.Topics[i].Partitions = kerr.UnknownTopicOrPartition.Code, nil
			}
		}
	}})
	r.seek(hidden.Name, "oldest")
	kept.Add(0, "a1")
	hidden.Add(0, "b2")
	r.start().await(2)
	p.set(faults{})
	same(t, r.await(3), "b1", "a1", "b2")
}
