package kafka_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/integration/internal/kafkatest"
)

var lossStories = map[string]story{
	"NamesWhatHasExpired":       namesWhatHasExpired,
	"MissesNothingOfANewLog":    missesNothingOfANewLog,
	"NoticesARecreatedTopic":    noticesARecreatedTopic,
	"SeeksForward":              seeksForward,
	"RereadsWhatTheStoreHasNot": rereadsWhatTheStoreHasNot,
}

func namesWhatHasExpired(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 1)
	topic.Add(0, numbered(0, 10)...)
	r := reading(t, topic.URL)
	must(t, r.drain())
	topic.Expire(0, 10)
	must(t, r.drain()) // Only what was counted is gone.

	topic.Add(0, numbered(10, 100)...)
	topic.Expire(0, 50)
	err := r.drain()
	wantError(t, err, batch.ErrLostInput, "offsets 10 to 49 of "+topic.Name+"/0")
	r.takeWayOut(err)
	must(t, r.drain())
	same(t, r.got.Records(), append(numbered(0, 10), numbered(50, 100)...)...)

	// The seek is used up.
	topic.Add(0, "lost")
	topic.Expire(0, 101)
	wantError(t, r.start().handle.Wait(), batch.ErrLostInput, "offset 100 of")
}

func missesNothingOfANewLog(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 1)
	topic.Add(0, "before the first start", "a")
	topic.Expire(0, 1)
	r := reading(t, topic.URL)
	must(t, r.drain())
	topic.Grow(3)
	for partition := 1; partition < 3; partition++ {
		topic.Add(partition, "lost", "lost", "b")
		topic.Expire(partition, 2)
	}
	err := r.drain()
	wantError(t, err, batch.ErrLostInput, "offsets 0 to 1 of "+topic.Name+"/1", "offsets 0 to 1 of "+topic.Name+"/2")
	r.takeWayOut(err)
	must(t, r.drain())
	same(t, r.got.Records(), "a", "b", "b")
}

func noticesARecreatedTopic(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 3)
	topic.Add(0, "a", "b")
	r := reading(t, topic.URL).start()
	r.await(2)
	topic.Delete()
	r.awaitTrouble("not found now")
	topic.Create(2)
	topic.Add(0, "c", "d", "e")
	wantError(t, r.handle.Wait(), batch.ErrLostInput, "made again", "from offset 2 on")
	err := r.drain()
	wantError(t, err, batch.ErrLostInput, "made again")
	r.takeWayOut(err)
	must(t, r.drain())
	must(t, r.drain())
	same(t, r.got.Records(), "a", "b", "c", "d", "e")
}

func seeksForward(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 1)
	r, name := reading(t, topic.URL), topic.Name+"/0"
	must(t, r.drain())
	topic.Add(0, "skipped", "a")
	r.seek(name, "1")
	must(t, r.drain())
	topic.Add(0, "skipped")
	r.seek(name, "end")
	must(t, r.drain())
	topic.Add(0, "b")
	r.seek(name, "oldest") // Nothing is lost, so nothing is skipped.
	must(t, r.drain())

	r.seek(name, "9")
	err := r.drain()
	wantError(t, err, batch.ErrLostInput, "offsets 4 to 8")
	r.takeWayOut(err)
	must(t, r.drain())
	topic.Add(0, "c")
	must(t, r.drain())
	same(t, r.got.Records(), "a", "b", "c")
}

func rereadsWhatTheStoreHasNot(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 1)
	url := topic.URL + "?start=end"
	topic.Add(0, "before the start")
	first, err := drain(t, url, batch.Resume{}, 10)
	must(t, err)
	topic.Add(0, "a", "b", "c")
	second, err := drain(t, url, batch.Resume{Positions: first.positions}, 10)
	must(t, err)

	again, err := drain(t, url, batch.Resume{Reached: second.positions}, 10)
	must(t, err)
	same(t, again.values, "a", "b", "c")

	further := map[string][]byte{topic.Name + "/0": []byte(`{"kafka":1,"offset":9,"epoch":-1}`)}
	_, err = drain(t, url, batch.Resume{Positions: first.positions, Reached: further}, 10)
	wantError(t, err, batch.ErrLostInput, "the store has lost commits", "offsets 4 to 8")

	topic.Expire(0, 3)
	_, err = drain(t, url, batch.Resume{Reached: second.positions}, 10)
	wantError(t, err, batch.ErrLostInput, "offsets 1 to 2")
}

// kfake cannot lose a log's end, so it only says that it has. The interop test truncates a real one.
func TestNoticesALogThatHasGrownBack(t *testing.T) {
	t.Parallel()
	b := kafkatest.Fake(t)
	topic := b.NewTopic(t, 1)
	topic.Add(0, "a", "b", "c", "d")
	r := reading(t, topic.URL)
	must(t, r.drain())
	b.Cluster.ControlKey(int16(kmsg.OffsetForLeaderEpoch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.Cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		partitions := []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 2}}
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: topic.Name, Partitions: partitions}}
		return response, nil, true
	})
	wantError(t, r.drain(), batch.ErrLostInput, "truncated", "offsets 2 to 3", "--to oldest")
}
