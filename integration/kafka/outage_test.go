package kafka_test

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// These take the broker from the other stories.
var outageStories = map[string]story{"WaitsForTheBroker": waitsForTheBroker}

func waitsForTheBroker(t *testing.T, b *kafkatest.Broker) {
	in, out, feed := b.NewTopic(t, 1), b.NewTopic(t, 1), tridenttest.NewFeed("a")
	in.Add(0, "a")
	idle, sending := reading(t, in.URL).start(), writing(t, out.URL, feed).start()
	idle.catchUp()
	sending.catchUp()

	b.Kill()
	late := reading(t, in.URL).start()
	feed.Add("b")
	go func() { _ = sending.handle.CatchUp(t.Context()) }() // It only makes the feed be read.
	idle.awaitTrouble(in.URL, "refused")
	late.awaitTrouble(in.URL, "refused")
	sending.awaitTrouble(out.URL, "refused")

	b.Restart(t)
	idle.until(func(h trident.Health) bool { return h.Trouble == nil })
	in.Add(0, "b")
	same(t, idle.await(2), "a", "b")
	same(t, late.await(2), "a", "b")
	sending.catchUp()
	same(t, out.Values(), "a", "b")
}

func TestGivesUpOnABrokerThatHangs(t *testing.T) {
	t.Parallel()
	b := kafkatest.Fake(t)
	in, out, p := b.NewTopic(t, 1), b.NewTopic(t, 1), newProxy(t, b)
	r := reading(t, p.url(in)+"?timeout=1s").start()
	r.catchUp()
	var w batch.Writer[string]
	kafkatest.Eventually(t, func(ctx context.Context) (err error) { // A busy machine may take longer than that.
		w, _, err = kafka.ValueSink(p.url(out)+"?timeout=1s").Open(ctx, batch.Outlet{Topology: "copy", Sink: "out"})
		return err
	})
	defer w.Close()
	hang := func(on func(kmsg.Key) bool) {
		p.set(faults{request: func(key kmsg.Key) bool {
			if on(key) {
				<-t.Context().Done()
			}
			return false
		}})
	}
	hang(func(key kmsg.Key) bool { return key == kmsg.Produce })
	wantError(t, write(t, w, 1, "a"), batch.ErrTransient, "no answer in 1s")
	hang(func(kmsg.Key) bool { return true })
	in.Add(0, "a")
	r.awaitTrouble("no answer in 1s")
	p.set(faults{})
	same(t, r.await(1), "a")
}

func TestStopsForAMissingPermission(t *testing.T) {
	t.Parallel()
	b := kafkatest.Fake(t)
	topic := b.NewTopic(t, 1)
	topic.Add(0, "a")
	b.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.GroupAuthorizationFailed, Count: -1})
	r := reading(t, topic.URL)
	must(t, r.drain()) // The group is only for monitors.
	same(t, r.got.Records(), "a")

	b.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	wantError(t, r.drain(), batch.ErrInvalid, "TOPIC_AUTHORIZATION_FAILED", "permissions")
}
