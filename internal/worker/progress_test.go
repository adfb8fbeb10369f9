package worker

import (
	"fmt"
	"maps"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/state"
)

func TestProgressRemembersLostCommitsUntilTheNextCommit(t *testing.T) {
	sources := []program.Source{{Source: operator.Source{Name: "in"}}}
	before := history.History{{First: 1, Seed: 1}}
	after := history.History{{First: 1, Seed: 1}, {First: 2, Seed: 2}} // The store has gone back to txid 1.
	var p Progress
	check := func(head batch.Commit, h history.History, want string) {
		t.Helper()
		positions, last := p.LostFrom(head, h)
		if got := fmt.Sprintf("%s from %d", positions, last.TxID); got != want {
			t.Errorf("at %s: lost %q, want %q", head, got, want)
		}
	}

	p.begin(sources, Setup{Positions: []map[string][]byte{{"a": []byte("0"), "b": []byte("0")}}, Reached: make([]map[string][]byte, 1)})
	p.advance(before.Commit(2), state.PositionChanges("in", map[string][]byte{"a": []byte("2"), "b": nil}))
	check(before.Commit(2), before, "map[] from 0")
	check(before.Commit(3), before, "map[] from 0") // A commit that this worker never heard of is no loss.
	check(after.Commit(1), after, "map[in:map[a:2]] from 2")

	reached := []map[string][]byte{{"a": []byte("2")}}
	p.begin(sources, Setup{Head: state.Head{Commit: after.Commit(1)}, Positions: make([]map[string][]byte, 1), Reached: reached})
	p.advance(after.Commit(1), nil) // An update with no new commit.
	check(after.Commit(1), after, "map[in:map[a:2]] from 0")
	p.advance(after.Commit(2), nil)
	check(after.Commit(2), after, "map[] from 0")
}

func TestAcknowledgedEventsNeverGoBack(t *testing.T) {
	var p Progress
	p.Acknowledge(map[string]uint64{"a": 5, "b": 1})
	p.Acknowledge(map[string]uint64{"a": 3, "b": 2})
	if got := p.Acknowledged(); !maps.Equal(got, map[string]uint64{"a": 5, "b": 2}) {
		t.Errorf("got %v", got)
	}
}
