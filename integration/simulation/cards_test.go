package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/paged"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
)

// Each partition is an owner, who pays for orders with a few cards in turn. A card has a row that counts its orders, and a
// list of them. A derived table sums the rows by owner. These are the tables that are erased and migrated.

const cardsPerOwner = 4

type card struct{ Owner, Number int }

func cardOf(o order) card { return card{o.Partition, o.N % cardsPerOwner} }

// line is an element of a card's list. Its text is so long that three fill a page.
type line struct {
	N    int
	Text string
}

type cardTables struct {
	counts trident.Table[card, int]
	lists  trident.ListTable[card, line]
	owners trident.Table[int, int]
}

func newCardTables(t *trident.Topology, orders trident.Stream[order], v version) (c cardTables) {
	c.lists = trident.NewListTable[card, line](t, "lines")
	byCard := trident.GroupBy(orders, func(o order) card { return v.key(cardOf(o)) })
	_, c.counts = trident.EachWithState(byCard, "cards", func(_ context.Context, s trident.State[card, int], o order, _ func(int)) error {
		n, _ := s.Get()
		s.Set(n + v.unit())
		c.lists.Of(s).Append(line{o.N, strings.Repeat("x", paged.PageSize/4)})
		return nil
	}, c.lists)
	c.owners = trident.AggregateRows(c.counts, "owners", func(k card, n int) (int, int) { return k.Owner, n }, ops.Sum[int]())
	v.addMigrations(c.counts)
	return c
}

// cardRows is the rows and the lists of all cards, with keys and counts as in version 1.
type cardRows struct {
	counts map[card]int
	lists  map[card][]int
}

func (c cardRows) equal(o cardRows) bool {
	return maps.Equal(c.counts, o.counts) && maps.EqualFunc(c.lists, o.lists, slices.Equal)
}

// byOwner is what the derived table should have in a version.
func (c cardRows) byOwner(v version) map[int]int {
	sums := map[int]int{}
	for k, n := range c.counts {
		sums[k.Owner] += n * v.unit()
	}
	return sums
}

// auditCards reads them from the store. All must be of the version that its catalog names.
func (w *world) auditCards() cardRows {
	v := w.storedVersion()
	c := cardRows{counts: map[card]int{}, lists: map[card][]int{}}
	for k, n := range stored[card, int](w, "cards") {
		w.demand(v.has(k) && n%v.unit() == 0, "migrated once: version %d has the row %v: %d", v, k, n)
		c.counts[v.plain(k)] = n / v.unit()
	}
	for k, list := range w.storedLists() {
		w.demand(v.has(k), "migrated once: version %d has a list for %v", v, k)
		c.lists[v.plain(k)] = list
	}
	return c
}

// storedLists reads the lists straight from a ledger, and demands that each page belongs to one.
func (w *world) storedLists() map[card][]int {
	pages, lists := w.storedRows(state.Pages, "lines"), map[card][]int{}
	keys, _ := codec.NewKeyCodec[card]() // The topology has the same codecs.
	lines, _ := codec.New[line]()
	for key, root := range w.storedRows(state.Values, "lines") {
		var k card
		w.demand(keys.Decode([]byte(key), &k) == nil, "the key %q does not parse", key)
		tree := paged.Tree{Read: func(id paged.ID) ([]byte, error) {
			name := string(id.Key(batch.ShardOf([]byte(key))))
			defer delete(pages, name)
			return pages[name], nil
		}}
		tree.Open(root)
		tree.Walk(nil, nil, false, func(_, value []byte) bool {
			var l line
			w.demand(lines.Decode(value, &l) == nil, "a line of %v does not parse", k)
			lists[k] = append(lists[k], l.N)
			return true
		})
		w.demand(tree.Err() == nil, "the list of %v does not read: %v", k, tree.Err())
	}
	w.dropPagesBeingErased(pages)
	w.demand(len(pages) == 0, "%d pages belong to no list, and to no erasure", len(pages))
	return lists
}

// dropPagesBeingErased leaves out those that an unfinished erasure has yet to delete, of a list whose root has gone.
func (w *world) dropPagesBeingErased(pages map[string][]byte) {
	ledger, head := w.frozen()
	positions, err := state.ReadPositions(forever, ledger, head, state.MaintenanceSource)
	w.demand(err == nil, "the progress of the erasures does not read: %v", err)
	delete(positions, state.ErasuresPartition)
	for _, position := range positions {
		var left struct {
			Pages []paged.ID
			Shard batch.Shard `json:"pages_in"`
		}
		w.demand(json.Unmarshal(position, &left) == nil, "the progress %s does not parse", position)
		for i := 0; i < len(left.Pages); i++ {
			name := string(left.Pages[i].Key(left.Shard))
			children, ok := paged.Children(pages[name], false)
			w.demand(ok, "an erasure has yet to delete a page that is gone")
			left.Pages = append(left.Pages, children...)
			delete(pages, name)
		}
	}
}

func (w *world) ownersFollow(c cardRows) bool {
	return maps.Equal(stored[int, int](w, "owners"), c.byOwner(w.storedVersion()))
}

// checkCardsCommit demands that a commit either adds exactly its orders to the cards, or has none and at most erases.
func (w *world) checkCardsCommit(commit batch.Commit, before, now snapshot) {
	if before.read == now.read {
		w.checkErased(commit, before, now)
	} else {
		w.demand(!before.halfErased(), "erased whole: %v has read input on top of %+v", commit, before)
		want := before.cards.with(before.read, now.read)
		w.demand(now.cards.equal(want), "once: at %v the cards are %+v, and not %+v", commit, now.cards, want)
	}
	// A migration drops the derived table, and no input is read until that is filled again.
	if w.ownersFollow(now.cards) {
		w.count("commits with the derived table in step")
	} else {
		refills := before.read == now.read && w.refills()
		w.demand(refills, "in step: at %v the owners have %v, and the cards %v", commit, stored[int, int](w, "owners"), now.cards.counts)
		w.count("commits before a derived table is filled again")
	}
	if len(w.storedRows(state.Pages, "lines")) > 2*len(now.cards.lists) {
		w.count("commits with lists of several pages")
	}
}

// with returns the cards after the orders between two positions.
func (c cardRows) with(from, to [partitions]int) cardRows {
	next := cardRows{counts: map[card]int{}, lists: map[card][]int{}}
	maps.Copy(next.counts, c.counts)
	maps.Copy(next.lists, c.lists)
	for partition := range partitions {
		for n := from[partition] + 1; n <= to[partition]; n++ {
			k := cardOf(order{partition, n})
			next.counts[k]++
			next.lists[k] = append(slices.Clip(next.lists[k]), n)
		}
	}
	return next
}

// readCards reads one of the three tables. The reply must be as of its txid, and in the version of the reader's build.
func (w *world) readCards(ctx context.Context, p *process, h *trident.Handle) {
	tables, v := p.bank.cards, p.version
	switch w.roll("card table", 3) {
	case 0:
		got := map[card]int{}
		txid, err := tables.counts.Scan(ctx, h, func(k card, n int) error {
			got[v.plain(k)] = n
			return nil
		})
		w.checkCardsRead(p, fmt.Sprint("scan of the cards ", got), txid, err, func(c cardRows) bool {
			return maps.EqualFunc(got, c.counts, func(got, n int) bool { return got == n*v.unit() })
		})
	case 1:
		reply, err := tables.owners.MultiGet(ctx, h, slices.Collect(numbers(partitions)))
		w.checkCardsRead(p, fmt.Sprint("read of the owners ", reply.Result), reply.TxID, err, func(c cardRows) bool {
			return maps.Equal(reply.Result, c.byOwner(v))
		})
	default:
		k := card{w.roll("card", partitions), w.roll("card", cardsPerOwner)}
		page, err := tables.lists.Page(ctx, h, v.key(k), query.Entries[int64]{})
		var got []int
		for _, row := range page.Rows {
			got = append(got, row.Value.N)
		}
		w.checkCardsRead(p, fmt.Sprint("read of the list of ", k, got), page.TxID, err, func(c cardRows) bool {
			return slices.Equal(got, c.lists[k])
		})
	}
}

func (w *world) checkCardsRead(p *process, what string, txid batch.TxID, err error, fits func(cardRows) bool) {
	if err != nil && strings.Contains(err.Error(), "is of another version") {
		w.count("a read that is refused, since the table is of another version")
	}
	what = fmt.Sprintf("%s on %s, of version %d,", what, p.name, p.version)
	w.checkSnapshot(what, txid, err, func(s snapshot) bool { return fits(s.cards) })
}
