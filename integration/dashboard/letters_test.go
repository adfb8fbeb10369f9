//go:build interop

package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// serveLetters has some kept letters, which are counted in the table "counts" when they are re-driven.
func serveLetters(t *testing.T, letters int, access drpc.Access) string {
	var records []string
	for i := range letters {
		records = append(records, fmt.Sprintf("record %d: %s%s", i, markup, longName))
	}
	var mended atomic.Bool
	topology := trident.New("letters")
	topology.KeepDeadLetters()
	checked := trident.Each(trident.From(topology, "in", tridenttest.NewFeed(records...)), func(_ context.Context, _ string, emit func(string)) error {
		if !mended.Load() {
			return trident.BadRecord(errors.New("refused: " + markup))
		}
		emit("passed")
		return nil
	})
	trident.PersistentAggregate(trident.GroupBy(checked, ops.Self), "counts", ops.Count[string]())
	h := start(t, topology)
	if err := h.CatchUp(t.Context()); err != nil {
		t.Fatal(err)
	}
	mended.Store(true)
	return serve(t, h, access)
}

func TestInteropLettersArePagedAndRedriven(t *testing.T) {
	t.Parallel()
	p := visit(t, serveLetters(t, 101, drpc.Access{}))
	p.press(`a[href="#letters"]`)
	p.sees("#kept-state", "page 1, 50 letters")
	p.sees("#kept-letters li:first-child", "record 0: "+markup)
	p.sees("#kept-letters li:first-child", "refused: "+markup)
	p.intact()
	p.press("#kept-next")
	p.sees("#kept-letters li:first-child", "record 50:")
	p.press("#kept-next")
	p.sees("#kept-state", "page 3, 1 letter,")

	p.press("#kept-letters button")
	p.sees("#redriven", "Re-drove 1 letter.")
	p.sees("#kept-state", "page 2, 50 letters")
	p.press("#kept-previous")
	p.sees("#kept-letters li:first-child", "record 0:")
	p.press("#redrive-all")
	p.sees("#redriven", "Re-drove 100 letters.")
	p.sees("#kept-letters", "No dead letter is kept.")
	p.open("tables", "counts")
	p.sees("#rows", "passed101")
}

func TestInteropReadTokenIsOfferedNoRedrive(t *testing.T) {
	t.Parallel()
	const readToken = "a-token-that-only-reads"
	p := visit(t, serveLetters(t, 1, drpc.Access{Token: token, ReadToken: readToken}), "status of 401")
	p.await(`location.hash = "#letters"`)
	p.enter("#token", readToken)
	p.sees("#kept-letters", "record 0:")
	p.lacks("#redrive-all, #kept-letters button")

	must(chromedp.RunResponse(p.ctx, chromedp.Click("#sign-out")))
	p.enter("#token", token)
	p.press("#kept-letters button")
	p.sees("#kept-letters", "No dead letter is kept.")
}

func TestInteropNoLettersViewUnlessTheyAreKept(t *testing.T) {
	t.Parallel()
	p := visit(t, serve(t, startNotes(t).Handle, drpc.Access{}))
	p.await(`location.hash = "#letters"`)
	p.sees("#control-problem", `no view "letters"`)
	p.lacks(`a[href="#letters"], #kept`)
}
