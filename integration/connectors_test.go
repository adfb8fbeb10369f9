//go:build unix

package integration

import (
	"testing"

	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/internal/redistest"
)

func TestEachSourceReachesEachSinkOnceThroughKills(t *testing.T) {
	t.Parallel()
	for _, source := range relaySources {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			newRelay(newWorkspace(t), source, kafkatest.Fake(t)).survivesKills(15)
		})
		t.Run(source+" in a cluster", func(t *testing.T) {
			t.Parallel()
			newRelay(newWorkspace(t), source, kafkatest.Fake(t)).survivesInACluster(t)
		})
	}
}

func TestWordcountReadsARedisStream(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	w := newWorkspace(t).with("TINE_INPUT=" + server.URL() + "/0?stream=lines")
	server.Do(t, "XADD", "lines", "1", "data", "to be or not to be")
	w.run("wordcount", "--drain").exits(0).shows("2  be")
	w.run("tine", "source", "list").exits(0).shows("lines: goes on after ID 1-0")

	server.Do(t, "XADD", "lines", "2", "data", "lost")
	server.Do(t, "XADD", "lines", "MAXLEN", "1", "3", "data", "be")
	w.run("wordcount", "--drain").exits(1).says("tine source seek", "--to next")
	w.run("tine", "source", "seek", "--source", "lines", "--partition", "lines", "--to", "next").exits(0)
	w.run("wordcount", "--drain").exits(0)
	w.holds("counts", table{"to": 2, "be": 3, "or": 1, "not": 1})
}

func TestWordcountReadsKafka(t *testing.T) {
	t.Parallel()
	countsKafka(t, kafkatest.Fake(t))
}

func countsKafka(t *testing.T, broker *kafkatest.Broker) {
	topic := broker.NewTopic(t, 1)
	w := newWorkspace(t).with("TINE_INPUT=" + topic.URL)
	topic.Add(0, "to be or not to be")
	w.run("wordcount", "--drain").exits(0).shows("2  be")
	w.run("tine", "source", "list").exits(0).shows(topic.Name + "/0: goes on at offset 1")

	topic.Add(0, "lost", "be")
	topic.Expire(0, 2)
	w.run("wordcount", "--drain").exits(1).says("tine source seek", "--to oldest")
	w.run("tine", "source", "seek", "--source", "lines", "--partition", topic.Name+"/0", "--to", "oldest").exits(0)
	w.run("wordcount", "--drain").exits(0)
	w.holds("counts", table{"to": 2, "be": 3, "or": 1, "not": 1})
}
