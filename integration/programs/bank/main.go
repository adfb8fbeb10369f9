// Bank is a program for the cluster tests. It reads lines "from to cents", keeps each
// account's balance and its number of transfers, and has a query for the sum of all balances.
package main

import (
	"context"
	"flag"
	"fmt"
	"iter"
	"os"
	"slices"

	"github.com/tine/tine/connect/redisstream"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

const accounts = 200

type posting struct {
	Account string
	Cents   int64
}

func main() {
	version := flag.String("version", "1", "stands for a change of code")
	t := trident.New("bank")
	lines := trident.From(t, "lines", app.Input())
	postings := trident.Each(lines, func(_ context.Context, line string, emit func(posting)) error {
		var from, to posting
		if _, err := fmt.Sscan(line, &from.Account, &to.Account, &to.Cents); err != nil {
			return trident.BadRecord(err)
		}
		from.Cents = -to.Cents
		emit(from)
		emit(to)
		return nil
	})
	byAccount := trident.GroupBy(postings, func(p posting) string { return p.Account })
	balances := trident.PersistentAggregate(byAccount, "balances", ops.On(func(p posting) int64 { return p.Cents }, ops.Sum[int64]()))
	trident.PersistentAggregate(byAccount, "counts", ops.Count[posting]())

	// Each batch's versions, of which there must be one.
	versions := trident.Aggregate(trident.Map(postings, func(posting) string { return *version }), ops.Both(ops.Min[string](), ops.Max[string]()))
	trident.PersistentAggregate(trident.GroupBy(versions, func(v ops.Two[string, string]) string { return v.First + "-" + v.Second }), "versions", ops.Count[ops.Two[string, string]]())

	// The graph is built before the flags are parsed.
	if os.Getenv("BANK_AUDIT") != "" {
		trident.PersistentAggregate(byAccount, "audit", ops.Count[posting]())
	}

	if url := os.Getenv("BANK_SINK"); url != "" {
		lines.To("copy", redisstream.ToData(url))
	}

	trident.NewQuery(t, "total", func(args trident.Stream[string]) trident.Stream[int64] {
		all := trident.GroupBy(trident.FlatMap(args, everyAccount), ops.Self)
		return trident.Aggregate(trident.FoundValues(trident.StateQuery(all, balances)), ops.Sum[int64]())
	})
	app.Main(t)
}

func everyAccount(string) iter.Seq[string] {
	var all []string
	for i := range accounts {
		all = append(all, fmt.Sprint("a", i))
	}
	return slices.Values(all)
}
