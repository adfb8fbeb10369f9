package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/inbox"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/redis"
	"github.com/tine/tine/trident"
)

// redisTable is a table that is written and read through its ledger, with no topology.
type redisTable struct {
	server *redistest.Server
	ledger state.Ledger
	head   state.Head
	id     state.TableID
	random *rand.Rand
}

// measureRedisTables gives the CPU time of each way to use a large table in Redis.
func measureRedisTables(s *session) error {
	rows := int(2e6 * s.scale)
	fmt.Printf("\nredis: CPU time for each row, in Redis and in the client, and Redis's memory afterwards\n")
	for _, kind := range []state.Kind{state.Values, state.Timers, state.Events} {
		err := withRedis(s.dir, func(server *redistest.Server) error {
			store, err := redis.Open(server.URL())
			if err != nil {
				return err
			}
			defer func() { _ = store.Close() }()
			t := redisTable{server: server, ledger: store.Ledger("bench"), id: state.TableID{Kind: kind, Name: "t"}}
			t.random = rand.New(rand.NewPCG(1, 2))
			if t.head, err = t.ledger.Fence(context.Background(), 1); err != nil {
				return err
			}
			if kind == state.Events {
				return t.measureAppends(rows / 4)
			}
			return t.measureFolds(rows)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *redisTable) measureFolds(rows int) error {
	const sparse = 2000
	ctx, rounds := context.Background(), max(1, rows/sparse/5)
	key := func(n int) []byte { return fmt.Appendf(nil, "u%08d", n) }
	stored := func(int) []byte { return key(t.random.IntN(rows)) }
	fresh := func(int) []byte { return fmt.Appendf(stored(0), ".%d", t.random.IntN(1000)) }
	mixed := func(i int) []byte {
		if i%10 == 0 {
			return fresh(i)
		}
		return stored(i)
	}
	get := func() error {
		keys := make([][]byte, sparse)
		for i := range keys {
			keys[i] = stored(i)
		}
		_, _, err := t.ledger.Get(ctx, t.id, keys)
		return err
	}
	scan := func() error {
		for from := []byte{}; from != nil; {
			page, err := t.ledger.Scan(ctx, t.id, from, 8192)
			if err != nil {
				return err
			}
			from = page.Next
		}
		return nil
	}
	for _, c := range []struct {
		name         string
		rounds, rows int
		run          func() error
	}{
		{"one fold of new rows", 1, rows, func() error { return t.fold(rows, key, false) }},
		{"a scan", 1, rows, scan},
		{"sparse reads", rounds, sparse, get},
		{"sparse updates", rounds, sparse, func() error { return t.fold(sparse, stored, false) }},
		{"sparse updates, 10 to a fold", 10 * rounds, 10, func() error { return t.fold(10, stored, false) }},
		{"sparse inserts", 2 * rounds, sparse, func() error { return t.fold(sparse, fresh, false) }},
		{"nine updates to an insert", rounds, sparse, func() error { return t.fold(sparse, mixed, false) }},
		{"sparse deletions", rounds, sparse, func() error { return t.fold(sparse, stored, true) }},
	} {
		if err := t.measure(c.name, c.rounds, c.rows, c.run); err != nil {
			return err
		}
	}
	return nil
}

// fold commits so many rows, folds them and trims the journal.
func (t *redisTable) fold(rows int, key func(int) []byte, deletes bool) error {
	ctx := context.Background()
	var shards [batch.Shards]state.Rows
	var value []byte
	for i := range rows {
		if !deletes {
			value = strconv.AppendInt(value[:0], t.random.Int64N(100_000), 10)
		}
		k := key(i)
		shards[batch.ShardOf(k)].Set(k, value)
	}
	var changes []state.Change
	for shard, rows := range shards {
		if len(rows) > 0 {
			changes = append(changes, state.Change{Table: t.id, Shard: batch.Shard(shard), Rows: rows})
		}
	}
	parent := t.head.Commit
	t.head.Commit.TxID++
	if err := t.ledger.Append(ctx, t.head.Epoch, parent, state.NewEntry(nil, t.head.Commit, changes)); err != nil {
		return err
	}
	if err := state.Fold(ctx, t.ledger, t.head, state.Pace{}, func(at state.Cursor) { t.head.Fold = at }); err != nil {
		return err
	}
	return t.ledger.Trim(ctx, t.head.Epoch, t.head.Commit)
}

// measureAppends adds events with random ids to an inbox.
func (t *redisTable) measureAppends(events int) error {
	ctx := context.Background()
	in, err := inbox.Open(ctx, inbox.Config{
		Ledger: t.ledger, Epoch: t.head.Epoch, Name: t.id.Name, Committed: func() batch.TxID { return 0 },
		Remember: time.Hour, Keep: time.Hour, Memory: trident.DefaultCacheSize / 4, Now: time.Now,
	})
	if err != nil {
		return err
	}
	add := func(events int) error {
		post := make([]inbox.Event, events)
		for i := range post {
			post[i] = inbox.Event{ID: fmt.Sprintf("%016x%016x", t.random.Uint64(), t.random.Uint64()), Data: make([]byte, 48)}
		}
		w, err := in.Add(ctx, [][]inbox.Event{post}, time.Now(), false)
		if err != nil {
			return err
		}
		return w.Await()
	}
	if err := t.measure("appends of 500 events", max(1, events/500), 500, func() error { return add(500) }); err != nil {
		return err
	}
	return t.measure("appends of one event", max(1, events/100), 1, func() error { return add(1) })
}

func (t *redisTable) measure(name string, rounds, rows int, run func() error) error {
	serverBefore, clientBefore := t.serverCPU(), cpuTime(os.Getpid())
	for range rounds {
		if err := run(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	each := func(d time.Duration) float64 { return float64(d.Microseconds()) / float64(rounds*rows) }
	fmt.Printf("%s, %s: %.2f µs and %.2f µs, %.0f MB\n", t.id.Kind, name,
		each(t.serverCPU()-serverBefore), each(cpuTime(os.Getpid())-clientBefore), t.info("Memory", "used_memory")/1e6)
	return nil
}

// serverCPU leaves out the processes that rewrite the AOF.
func (t *redisTable) serverCPU() time.Duration {
	return time.Duration((t.info("CPU", "used_cpu_user") + t.info("CPU", "used_cpu_sys")) * float64(time.Second))
}

func (t *redisTable) info(section, name string) float64 {
	n, _ := strconv.ParseFloat(t.server.Client.InfoMap(context.Background(), section).Item(section, name), 64)
	return n
}
