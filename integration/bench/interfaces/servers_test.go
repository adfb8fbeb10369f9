//go:build unix

package interfaces

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/connect/redisstream"
	"github.com/tine/tine/connect/sqlsink"
	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/integration/internal/pgtest"
	"github.com/tine/tine/internal/redistest"
)

// servers has what takes too long to start for each case.
type servers struct {
	owner  *testing.B
	broker *kafkatest.Broker
}

// topic has four partitions.
type topic struct{ addr, name string }

func (s *servers) newTopic(t testing.TB) topic {
	if s.broker == nil {
		s.broker = kafkatest.Real(lasting{t, s.owner})
	}
	return topic{s.broker.Addr, s.broker.NewTopic(t, 4).Name}
}

// lasting fails as one benchmark, and keeps its files and processes for as long as another.
type lasting struct {
	testing.TB
	owner testing.TB
}

func (l lasting) Cleanup(f func()) { l.owner.Cleanup(f) }
func (l lasting) TempDir() string  { return l.owner.TempDir() }

func (p topic) url() string { return "kafka://" + p.addr + "/" + p.name }

func (p topic) produce(t testing.TB, in *input) {
	client, err := kgo.NewClient(kgo.SeedBrokers(p.addr), kgo.DefaultProduceTopic(p.name))
	must(t, err)
	defer client.Close()
	done := func(_ *kgo.Record, err error) {
		if err != nil {
			t.Error(err)
		}
	}
	for line := range in.lines(t) {
		client.Produce(context.Background(), kgo.StringRecord(line), done)
	}
	must(t, client.Flush(t.Context()))
}

func (p topic) consume(t testing.TB, records int) (all digest) {
	client, err := kgo.NewClient(kgo.SeedBrokers(p.addr), kgo.ConsumeTopics(p.name))
	must(t, err)
	defer client.Close()
	for all.Count < uint64(records) {
		fetches := client.PollFetches(t.Context())
		must(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { all.add(lineDigest(string(r.Value))) })
	}
	return all
}

func kafkaIn(b *testing.B, in *input) programs {
	from := in.newTopic(b)
	from.produce(b, in)
	from.consume(b, in.records) // This warms up the broker.
	return programs{
		want: in.asLines,
		tine: func(t *trial) digest { return timeSource(t, kafka.Values(from.url()), lineDigest) },
		plain: func(t *trial) (all digest) {
			t.time(func() { all = from.consume(t, in.records) })
			return all
		},
	}
}

func kafkaOut(b *testing.B, in *input) programs {
	in.newTopic(b).produce(b, in) // This warms up the broker.
	return programs{
		want: in.asLines,
		tine: func(t *trial) digest {
			to := in.newTopic(t)
			timeSink(t, in, job.lines, kafka.ValueSink(to.url()))
			return to.consume(t, in.records)
		},
		plain: func(t *trial) digest {
			to := in.newTopic(t)
			t.time(func() { to.produce(t, in) })
			return to.consume(t, in.records)
		},
	}
}

// stream is the only key of a server that syncs every write.
type stream struct{ *redistest.Server }

func newStream(t testing.TB) stream {
	return stream{redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0")}
}

func (s stream) url() string { return s.URL() + "?stream=lines" }

func (s stream) add(t testing.TB, in *input) {
	for lines := range batches(in.lines(t)) {
		pipe := s.Client.Pipeline()
		for _, line := range lines {
			pipe.XAdd(t.Context(), &goredis.XAddArgs{Stream: "lines", Values: []string{"data", line}})
		}
		_, err := pipe.Exec(t.Context())
		must(t, err)
	}
}

func (s stream) read(t testing.TB) (all digest) {
	for from := "-"; ; {
		entries, err := s.Client.XRangeN(t.Context(), "lines", from, "+", batchSize).Result()
		must(t, err)
		if len(entries) == 0 {
			return all
		}
		for _, e := range entries {
			all.add(lineDigest(e.Values["data"].(string)))
		}
		from = "(" + entries[len(entries)-1].ID
	}
}

func redisIn(b *testing.B, in *input) programs {
	from := newStream(b)
	from.add(b, in)
	return programs{
		want: in.asLines,
		tine: func(t *trial) digest { return timeSource(t, redisstream.Data(from.url()), lineDigest) },
		plain: func(t *trial) (all digest) {
			t.time(func() { all = from.read(t) })
			return all
		},
	}
}

func redisOut(_ *testing.B, in *input) programs {
	return programs{
		want: in.asLines,
		tine: func(t *trial) digest {
			to := newStream(t)
			timeSink(t, in, job.lines, redisstream.ToData(to.url()))
			return to.read(t)
		},
		plain: func(t *trial) digest {
			to := newStream(t)
			t.time(func() { to.add(t, in) })
			return to.read(t)
		},
	}
}

func insert(ctx context.Context, tx *sql.Tx, events []event) error {
	n := len(events)
	ids, users, cents, texts := make([]int64, n), make([]string, n), make([]int64, n), make([]string, n)
	for i, e := range events {
		ids[i], users[i], cents[i], texts[i] = e.ID, e.User, e.Cents, e.Text
	}
	_, err := tx.ExecContext(ctx, "INSERT INTO events SELECT * FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::text[])",
		ids, users, cents, texts)
	return err
}

func sqlOut(b *testing.B, in *input) programs {
	db := pgtest.Start(b)
	into := func(write func(*trial)) func(*trial) digest {
		return func(t *trial) (all digest) {
			db.Exec(t, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
			db.Exec(t, "CREATE TABLE events (id bigint PRIMARY KEY, name text, cents bigint, body text)")
			db.Exec(t, "CHECKPOINT")
			write(t)
			for _, line := range db.Column(t, "SELECT concat_ws(',', id, name, cents, body) FROM events") {
				all.add(lineDigest(line))
			}
			return all
		}
	}
	return programs{
		want: in.asLines,
		tine: into(func(t *trial) { timeSink(t, in, job.events, sqlsink.Many(db.DB, insert)) }),
		plain: into(func(t *trial) {
			t.time(func() {
				for events := range batches(in.events(t)) {
					tx, err := db.DB.BeginTx(t.Context(), nil)
					must(t, err)
					must(t, errors.Join(insert(t.Context(), tx, events), tx.Commit()))
				}
			})
		}),
	}
}
