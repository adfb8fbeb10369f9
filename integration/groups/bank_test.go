package groups

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

type posting = trident.Pair[string, int]

// bank moves money between accounts, so its balances add up to zero at every txid, and at no mix of two.
type bank struct {
	*trident.Topology
	balances trident.Table[string, int]
	total    trident.Query[[]string, int]

	accounts []string
	feed     *tridenttest.Feed[[]posting]
	random   *rand.Rand
	want     map[string]int
}

func newBank(accounts int) *bank {
	b := &bank{feed: tridenttest.NewFeed[[]posting](), random: rand.New(rand.NewPCG(1, 2)), want: map[string]int{}}
	for i := range accounts {
		b.accounts = append(b.accounts, fmt.Sprint("a", i))
	}
	return b.keptIn("balances")
}

// keptIn returns a program with the same input, whose table has another name.
func (b bank) keptIn(table string) *bank {
	b.Topology = trident.New(name)
	postings := trident.FlatMap(trident.From(b.Topology, "in", b.feed), slices.Values)
	b.balances = trident.PersistentAggregate(postings, table, ops.Sum[int]())
	b.total = trident.NewQuery(b.Topology, "total", func(args trident.Stream[[]string]) trident.Stream[int] {
		asked := trident.GroupBy(trident.FlatMap(args, slices.Values), ops.Self)
		return trident.Aggregate(trident.FoundValues(trident.StateQuery(asked, b.balances)), ops.Sum[int]())
	})
	return &b
}

func (b *bank) transfer(times int) {
	for range times {
		from, to := b.accounts[b.random.IntN(len(b.accounts))], b.accounts[b.random.IntN(len(b.accounts))]
		cents := 1 + b.random.IntN(999)
		b.want[from] -= cents
		b.want[to] += cents
		b.feed.Add([]posting{{Key: from, Value: -cents}, {Key: to, Value: cents}})
	}
}

// endsExact runs the program to the end of its input.
func (b *bank) endsExact(t *testing.T, store state.Store, options ...trident.Option) {
	t.Helper()
	h := start(t, b.Topology, store, append(options, trident.WithDrain())...)
	check(t, h.Wait())
	same(t, rows(t, h, b.balances), b.want)
}

func sum(balances map[string]int) (sum int) {
	for _, cents := range balances {
		sum += cents
	}
	return sum
}
