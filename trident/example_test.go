package trident_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// run drains a topology on a temporary store, and then calls read, if there is one.
func run(t *trident.Topology, read ...func(*trident.Handle)) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	store, err := bolt.Open(filepath.Join(dir, "state.db"))
	check(err)
	defer store.Close()
	h, err := trident.Start(context.Background(), t, store, trident.WithDrain())
	check(err)
	check(h.Wait())
	for _, read := range read {
		read(h)
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func show[T any](_ context.Context, _ string, record T) error {
	_, err := fmt.Printf("%+v\n", record)
	return err
}

func Example() {
	t := trident.New("wordcount")
	lines := trident.From(t, "lines", tridenttest.NewFeed("to be or", "not to be"))
	words := trident.FlatMap(lines, strings.FieldsSeq)
	counts := trident.PersistentAggregate(trident.GroupBy(words, ops.Self), "counts", ops.Count[string]())

	run(t, func(h *trident.Handle) {
		fmt.Println(counts.Get(context.Background(), h, "be"))
	})
	// Output: 2 true <nil>
}

func ExampleEachWithState() {
	t := trident.New("dedup")
	ids := trident.GroupBy(trident.From(t, "ids", tridenttest.NewFeed(7, 8, 7, 9, 8)), ops.Self)
	firsts, _ := trident.EachWithState(ids, "seen", func(_ context.Context, seen trident.State[int, bool], id int, emit func(int)) error {
		if _, ok := seen.Get(); !ok {
			seen.Set(true)
			emit(id)
		}
		return nil
	})
	trident.Values(firsts).ToFunc("print", show)

	run(t)
	// Unordered output:
	// 7
	// 8
	// 9
}

func ExampleStateQuery() {
	t := trident.New("prices")
	orders := trident.From(t, "orders", tridenttest.NewFeed("tea", "gin"))
	priced := trident.StateQuery(trident.GroupBy(orders, ops.Self), trident.Static(map[string]int{"tea": 3}))
	trident.Values(priced).ToFunc("print", show)

	run(t)
	// Output:
	// {Record:tea Value:3 OK:true}
	// {Record:gin Value:0 OK:false}
}

func ExampleTopology_DeadLetters() {
	t := trident.New("numbers")
	lines := trident.From(t, "lines", tridenttest.NewFeed("1", "two"))
	trident.Each(lines, func(_ context.Context, line string, emit func(int)) error {
		n, err := strconv.Atoi(line)
		emit(n)
		return trident.BadRecord(err)
	}).Named("parse")
	t.DeadLetters().ToFunc("print", show)

	run(t)
	// Output: {Step:parse Place:feed:2 Record:two Key: Error:strconv.Atoi: parsing "two": invalid syntax RecordBase64: KeyBase64:}
}

func ExampleTopology_Plan() {
	t := trident.New("longest")
	lines := trident.From(t, "lines", tridenttest.NewFeed[string]())
	trident.PersistentAggregate(trident.GroupBy(lines, strings.ToLower), "counts", ops.Count[string]())

	plan, err := t.Plan(trident.WithParallelism(8))
	check(err)
	fmt.Print(plan)
	// Output:
	// 2 stages, 1 shuffle
	//
	// stage 1, 8 tasks
	//   source lines
	//   GroupBy
	//   combine for table counts
	//
	// stage 2, 8 tasks
	//   table counts
	//     <= shuffled by key from combine for table counts: each key's row is at the owner of its shard
}

func ExampleNewQuery() {
	t := trident.New("visits")
	pages := trident.From(t, "pages", tridenttest.NewFeed("/", "/about", "/"))
	visits := trident.PersistentAggregate(trident.GroupBy(pages, ops.Self), "visits", ops.Count[string]())
	each := trident.NewQuery(t, "each", func(args trident.Stream[string]) trident.Stream[int64] {
		asked := trident.GroupBy(trident.FlatMap(args, strings.FieldsSeq), ops.Self)
		return trident.FoundValues(trident.StateQuery(asked, visits))
	})

	run(t, func(h *trident.Handle) {
		reply, err := each.Call(context.Background(), h, "/about /")
		check(err)
		fmt.Printf("%+v\n", reply)
	})
	// Output: {TxID:1 Result:[1 2]}
}
