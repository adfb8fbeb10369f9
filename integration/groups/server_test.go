package groups

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/generate"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/redis"
	"github.com/tine/tine/trident"
)

func TestMalformedNumberOfGroupsIsRefused(t *testing.T) {
	t.Parallel()
	for _, groups := range []string{"", "0", "-1", "257", "4.0", "many", "4&groups=4", "99999999999999999999"} {
		_, err := redis.Open("redis://127.0.0.1:1?groups=" + groups)
		failsWith(t, err, batch.ErrInvalid, "groups must be one number from 1 to 256")
	}
}

func TestHashOfNamesTheHashThatHasARow(t *testing.T) {
	t.Parallel()
	server, b := redistest.Start(t), newBank(300)
	b.transfer(300)
	for _, groups := range []int{1, 7, 16, 256} {
		store, topology := open(t, server, groups), fmt.Sprint("in", groups)
		b.endsExact(t, store, trident.WithName(topology))
		for account, cents := range b.want {
			if hash := store.HashOf(topology, "balances", account); server.Do(t, "HGET", hash, account) != strconv.Itoa(cents) {
				t.Fatalf("%s does not have %d for %s", hash, cents, account)
			}
		}
	}
}

func TestFullRedisIsWaitedFor(t *testing.T) {
	t.Parallel()
	server, b := redistest.Start(t), newBank(10_000)
	store := open(t, server, 16)
	h := start(t, b.Topology, store, trident.WithBatchSize(500))
	b.transfer(500)
	check(t, h.CatchUp(t.Context()))

	// There is a little room, so some groups may take their part of a batch that others refuse.
	used := must(strconv.Atoi(server.Client.InfoMap(t.Context(), "memory").Item("Memory", "used_memory")))(t)
	server.Do(t, "CONFIG", "SET", "maxmemory", used+30_000)
	b.transfer(6000)
	caughtUp := make(chan error, 1)
	go func() { caughtUp <- h.CatchUp(t.Context()) }()
	eventually(t, "it says that Redis is full", func() bool {
		trouble := h.Health().Trouble
		return errors.Is(trouble, state.ErrFull) && strings.Contains(trouble.Error(), "raise its maxmemory")
	})

	server.Do(t, "CONFIG", "SET", "maxmemory", 0)
	check(t, <-caughtUp)
	same(t, rows(t, h, b.balances), b.want)
	isSound(t, store, name)
}

func TestJournalsThatFillRedisMakeRoomByThemselves(t *testing.T) {
	t.Parallel()
	const batches, keys, length = 30, 20, 20_000 // The journals would take 12 MB.
	topology, server := trident.New(name), redistest.Start(t, "--maxmemory", "6mb")
	numbers := trident.From(topology, "in", generate.Records(ops.Self[int64]).UpTo(batches*keys))
	long := ops.On(func(n int64) string { return strings.Repeat(fmt.Sprint(n%7), length) }, ops.Last[string]())
	table := trident.PersistentAggregate(trident.GroupBy(numbers, func(n int64) int64 { return n % keys }), "long", ops.Both(ops.Count[int64](), long))
	h := start(t, topology, open(t, server, 4), trident.WithBatchSize(keys), trident.WithCacheSize(trident.DefaultCacheSize), trident.WithDrain())
	check(t, h.Wait())
	total := int64(0)
	for _, row := range rows(t, h, table) {
		total += row.First
	}
	if total != batches*keys {
		t.Errorf("%d records are counted, want %d", total, batches*keys)
	}
}
