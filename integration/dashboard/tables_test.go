//go:build interop

package dashboard_test

import (
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// serveClicks has the table "clicks", with a window for each of the first four minutes after noon.
func serveClicks(t *testing.T) string {
	topology := trident.New("clicks")
	minutes := trident.From(topology, "in", tridenttest.NewFeed(0, 1, 2, 3))
	at := func(minute int) time.Time { return time.Date(2026, 3, 1, 12, minute, 0, 0, time.UTC) }
	byUser := trident.GroupBy(minutes, func(int) string { return "c1" })
	trident.Window(byUser, "clicks", trident.EventTime(at), ops.Tumbling(time.Minute), trident.KeepFor(time.Hour), ops.Count[int]())
	h := start(t, topology)
	if err := h.CatchUp(t.Context()); err != nil {
		t.Fatal(err)
	}
	return serve(t, h, drpc.Access{})
}

// starts waits until the rows are of the windows that start at some times of day.
func (p page) starts(times string) {
	p.t.Helper()
	const keys = `[...document.querySelectorAll("#rows td:first-child")]`
	p.await(keys+`.map(e => e.textContent.match(/T(..:..)/)?.[1]).join(" ") === %s`, times)
}

func TestInteropWindowsAreFoundByTime(t *testing.T) {
	t.Parallel()
	p := visit(t, serveClicks(t), "status of 400")
	p.open("tables", "clicks")
	p.sees("#table-form", `A key is JSON such as {"Key":"text","Window":{"Start":`)
	p.enter("#prefix", "c1")
	p.sees("#table-problem", `Expected: JSON such as {"Key":"text"`)
	p.enter("#prefix", `{"Key":"c1","Window":{"Start":"2026-03-01T12:02:00Z"}}`)
	p.starts("12:02")
	p.enter("#prefix", `{"Key":"c1","Window":{"Start":"2026-03-01T12:03:00Z","End":"2026-03-01T12:04:00Z"}}`)
	p.starts("12:03")
	p.enter("#prefix", `{"Key":"c1"}`)
	p.enter("#since", "2026-03-01T12:01:00Z")
	p.enter("#until", "2026-03-01T12:03:00Z")
	p.starts("12:01 12:02")
}

func TestInteropTheAddressKeepsInputsAndUnknownNamesAreSaid(t *testing.T) {
	t.Parallel()
	n := startNotes(t)
	n.commit(note{Key: "a?&# b", Amount: 41}, note{Key: "0", Amount: 1})
	p := visit(t, serve(t, n.Handle, drpc.Access{}))
	p.open("tables", "sums")
	p.enter("#prefix", "a?&# ")
	p.await(`document.querySelectorAll("#rows tbody tr").length === 1`)
	p.do(chromedp.Reload())
	p.sees("#rows tbody tr:only-child", "41")
	p.await(`document.querySelector("#prefix").value === %s`, "a?&# ")

	p.enter("#key", "nobody")
	p.sees("#rows", "no value for that key")
	p.do(chromedp.Reload())
	p.sees("#rows", "no value for that key")

	p.open("queries", "sum")
	p.enter("#argument", "a?&# b")
	p.sees("#result", "41")
	p.do(chromedp.Reload())
	p.await(`document.querySelector("#argument").value === %s`, "a?&# b")

	for _, step := range [][3]string{
		{"tables/nope", "#table-names", `no table "nope"`},
		{"queries/" + markup, "#query-names", `no query "` + markup},
		{"nope", "#control-problem", `no view "nope"`},
	} {
		p.await(`location.hash = %s`, step[0])
		p.sees(step[1], step[2])
		p.lacks("#table, #query")
		p.intact()
	}
}

func TestInteropLongNamesAreShownWhole(t *testing.T) {
	t.Parallel()
	topology := trident.New("names")
	prefix := strings.Repeat("revenue-by-region-", 4)
	numbers := trident.From(topology, "in", tridenttest.NewFeed(1))
	for _, suffix := range []string{"daily", "weekly"} {
		keyed := trident.GroupBy(trident.Map(numbers, ops.Self).Named("select-"+prefix+suffix), ops.Self)
		trident.PersistentAggregate(keyed, prefix+suffix, ops.Sum[int]())
	}
	p := visit(t, serve(t, start(t, topology), drpc.Access{}))
	p.do(chromedp.EmulateViewport(1280, 800))
	const whole = `[...document.querySelectorAll(%s)].every(e => e.scrollWidth <= e.clientWidth && e.scrollHeight <= e.clientHeight)`
	p.sees("#plan li", "select-"+prefix+"weekly")
	p.await(whole, "#plan .line")
	p.intact()
	p.open("tables", prefix+"weekly")
	p.await(whole, "#table-names .line")
}
