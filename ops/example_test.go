package ops_test

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tine/tine/ops"
)

// result does for a few records what a step such as trident.PersistentAggregate does for a key's.
func result[T, A any](agg ops.Aggregator[T, A], first T, more ...T) A {
	agg = agg.Complete()
	acc, _ := agg.Init(first)
	for _, record := range more {
		acc, _ = agg.Add(acc, record)
	}
	return acc
}

func ExampleCombiner() {
	letters := ops.Combiner(func(word string) int { return len(word) }, func(a, b int) int { return a + b })
	fmt.Println(result(letters, "to", "be", "sure"))
	// Output: 8
}

func ExampleReducer() {
	path := ops.Reducer(func(path, page string) string { return path + "/" + page })
	fmt.Println(result(path, "home", "cart", "pay"))
	// Output: /home/cart/pay
}

func ExampleOn() {
	type order struct{ Cents int64 }
	revenue := ops.On(func(o order) int64 { return o.Cents }, ops.Sum[int64]())
	fmt.Println(result(revenue, order{250}, order{100}))
	// Output: 350
}

func ExampleTop() {
	fmt.Println(result(ops.Top(2, cmp.Compare[int]), 3, 9, 4))
	// Output: [9 4]
}

func ExampleSliding() {
	first, last := ops.Sliding(time.Hour, 15*time.Minute).Around(time.Date(2026, 3, 1, 12, 20, 0, 0, time.UTC))
	fmt.Println("12:20 is in the windows that start from", first.Start.Format("15:04"), "to", last.Start.Format("15:04"))
	// Output: 12:20 is in the windows that start from 11:30 to 12:15
}
