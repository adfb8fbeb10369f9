//go:build unix && interop

package integration

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/integration/internal/pgtest"
	"github.com/tine/tine/internal/shoptest"
)

func TestInteropRevenueGoesFromKafkaToPostgreSQLThroughKills(t *testing.T) {
	const partitions, kills = 3, 12
	seed := cmp.Or(*seedFlag, rand.Uint64())
	t.Logf("-seed %d", seed)
	shop, random := shoptest.New(seed), rand.New(rand.NewPCG(seed, 1))
	topic, db := kafkatest.Real(t).NewTopic(t, partitions), pgtest.Start(t)
	db.Exec(t, "CREATE TABLE revenue (region text PRIMARY KEY, cents bigint NOT NULL)")
	w := newWorkspace(t).with("TINE_INPUT="+topic.URL, "MIRROR_SQL="+db.URL())

	feed := func(changes int) {
		var records []*kgo.Record
		for range changes {
			id, envelope := shop.Change()
			records = append(records, &kgo.Record{Partition: int32(id % partitions), Value: []byte(envelope)})
			if random.IntN(10) == 0 {
				records = append(records, &kgo.Record{Partition: int32(id % partitions)}) // A tombstone.
			}
		}
		topic.Produce(records...)
	}
	mirrored := func() []string {
		return slices.Sorted(slices.Values(db.Column(t, "SELECT region || '=' || cents FROM revenue")))
	}
	drainsExactly := func() {
		w.run("mirror", "--drain").exits(0)
		w.holds("revenue", shop.Revenue())
		var want []string
		for region, cents := range shop.Revenue() {
			want = append(want, fmt.Sprint(region, "=", cents))
		}
		slices.Sort(want)
		if got := mirrored(); !slices.Equal(got, want) {
			t.Fatalf("PostgreSQL has %q, want %q", got, want)
		}
	}

	// Each run is killed once it has changed the database a few times, while it has input left. Later changes of a row
	// would hide one that was lost, so the result is checked along the way too.
	for kill := range kills {
		feed(1000)
		p := w.start("mirror", "--batch-size", fmt.Sprint(1+random.IntN(5)))
		for range 1 + random.IntN(3) {
			before := mirrored()
			feed(200)
			w.eventually("the database changes", func() error {
				if slices.Equal(mirrored(), before) {
					return fmt.Errorf("it still has %q", before)
				}
				return nil
			})
		}
		p.signal(syscall.SIGKILL)
		p.wait().exits(killed)
		if kill%3 == 2 {
			drainsExactly()
		}
	}
}
