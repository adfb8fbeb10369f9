package main

import (
	"testing"

	"github.com/tine/tine/trident/tridenttest"
)

func TestRepeatedPaymentCountsOnce(t *testing.T) {
	lines := tridenttest.NewFeed[string]()
	topology, totals := build(lines)
	kit := tridenttest.Start(t, topology)

	lines.Add("p1 ada 300", "p2 ada 400")
	kit.FailCommit()
	kit.Commit()
	kit.Restart()
	lines.Add("p1 ada 300")
	kit.Commit()

	if got := tridenttest.Rows(kit, totals)["ada"]; got != 700 {
		t.Errorf("got %d, want 700", got)
	}
}
