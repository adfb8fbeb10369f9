// Reach answers how many different people have been shown a link: the followers
// of all who have posted it. It is a query over two static tables, with no source.
//
//	go run ./examples/reach
//	curl localhost:3774/drpc/reach/example.com/tides
package main

import (
	"slices"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

// For tables in a database, use a trident.Lookup in place of each trident.Static.
var (
	posters = map[string][]string{
		"example.com/tides": {"u1", "u2", "u3"},
		"example.com/knots": {"u2"},
		"example.com/fog":   {"u9"},
	}
	followers = map[string][]string{
		"u1": {"u2", "u4", "u5"},
		"u2": {"u1", "u4", "u6", "u7"},
		"u3": {"u5", "u7", "u8"},
	}
)

func main() {
	t := trident.New("reach")
	trident.NewQuery(t, "reach", func(link trident.Stream[string]) trident.Stream[int64] {
		people := expand(link, trident.Static(posters))
		audience := expand(people.Shuffle(), trident.Static(followers))
		distinct := trident.AggregateByKey(trident.GroupBy(audience, ops.Self), ops.Count[string]())
		return trident.Aggregate(trident.Values(distinct), ops.Count[int64]())
	})
	app.Main(t)
}

// expand replaces each key with the members of its list in a table.
func expand(keys trident.Stream[string], table trident.Lookup[string, []string]) trident.Stream[string] {
	lists := trident.FoundValues(trident.StateQuery(trident.GroupBy(keys, ops.Self), table))
	return trident.FlatMap(lists, slices.Values[[]string])
}
