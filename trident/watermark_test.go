package trident_test

import (
	"testing"
	"time"

	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestFirstRecordFromTheFutureMovesNoWatermark(t *testing.T) {
	topology, feed, in := fed(at("odd", time.Now().AddDate(1, 0, 0).Unix()))
	w := countTens(in, hitTime, trident.KeepFor(0))
	k := tridenttest.Start(t, topology)
	feed.Add(at("a", 1), at("a", 12))
	k.Commit()
	has(t, w.results, "a [0,10)=1")
}

func TestRecordOfThePresentMovesNoWatermarkInAReplay(t *testing.T) {
	now := time.Now().Unix() - 1
	for size := 1; size <= 4; size++ {
		topology, feed, in := fed(at("a", 1), at("odd", now), at("a", 2))
		w := countTens(in, hitTime, trident.KeepFor(0))
		k := tridenttest.Start(t, topology, trident.WithBatchSize(size))
		feed.Add(at("a", 3), at("a", now)) // The last record of a live stream needs none to bear it out.
		k.Commit()
		has(t, w.results, "a [0,10)=3")
	}
}
