package trident_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestAllMistakesAreReportedWithTheirLines(t *testing.T) {
	type hidden struct{ secret int }
	var want []string
	above := func(message string) {
		_, _, line, _ := runtime.Caller(1)
		want = append(want, fmt.Sprintf("graph_test.go:%d: %s", line-1, message))
	}
	topology, feed, in := fed(1)
	_, _, foreign := fed(1)

	trident.From(topology, "in", feed)
	above(`there is a source "in" already`)
	trident.Merge(in, foreign)
	above("this joins two topologies")
	trident.PersistentAggregate(trident.GroupAll(in), "no spaces", ops.Count[int]())
	above(`"no spaces" cannot name a table`)
	trident.AggregateByKey(trident.GroupBy(in, func(int) float64 { return 0 }), ops.Count[int]())
	above("float64 cannot be a key")
	trident.Map(in, func(n int) hidden { return hidden{n} }).To("out", tridenttest.NewSink[hidden]())
	above("trident_test.hidden cannot be stored: field secret")
	in.Filter(nil)
	above("the function of Filter is nil")
	trident.Aggregate(in, ops.Aggregator[int, int]{})
	above("the aggregator is incomplete")
	in.Shuffle().Parallelism(0)
	above("the parallelism is 0")
	topology.DeadLetters()
	above("nothing takes the dead letters")
	sums := trident.PersistentAggregate(trident.GroupAll(in), "sums", ops.Sum[int]())
	above("table sums takes input that depends on its own result")
	trident.Delete(sums, sums.NewValues())

	_, err := trident.Start(t.Context(), topology, newStore(t))
	failsWith(t, err, batch.ErrInvalid, want...)
	equal(t, strings.Count(err.Error(), "\n")+1, len(want))
}

func TestTableOfAnotherTopologyCannotBeRead(t *testing.T) {
	topology, _, in := fed(1)
	total(in)
	_, _, other := fed(2)
	_, _, err := total(other).Get(t.Context(), tridenttest.Start(t, topology).Handle(), trident.All{})
	failsWith(t, err, batch.ErrInvalid, "no part of the topology")
}
