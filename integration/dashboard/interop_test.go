//go:build interop

package dashboard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/query"
)

func TestInteropOverviewFollowsCommitsAndPauses(t *testing.T) {
	n := startNotes(t)
	p := visit(t, serve(t, n.Handle, drpc.Access{}))
	p.sees("#level", "Healthy")
	p.sees("#plan li", "table sums")
	p.sees("#plan .route", "by key")
	p.sees("#workers td", "256")
	p.sees("#ends td", "ignore")
	p.await(`document.querySelector("#rate-chart .stroke").getAttribute("d").includes("L")`)
	for range 2 {
		n.commit(note{Key: "ada", Amount: 1})
		p.await(`document.querySelector("#txid").textContent === %s`, fmt.Sprint(n.Health().TxID))
	}

	n.add(note{Key: "slow"})
	p.await(`document.querySelector("#batches tbody tr")?.textContent.startsWith(%s)`, fmt.Sprint(n.Health().TxID+1, "processing"))
	close(n.goOn)
	p.sees("#batches", "None at this moment")

	for _, step := range []struct {
		state         query.State
		level, button string
	}{{query.Paused, "Halted", "Resume"}, {query.Running, "Healthy", "Pause"}} {
		p.press("#pause")
		p.sees("#level", step.level)
		p.sees("#pause", step.button)
		if got := must(n.Status(t.Context())).State; got != step.state {
			t.Fatalf("the topology is %s, want %s", got, step.state)
		}
	}
}

func TestInteropQueriesAreLiveAndExact(t *testing.T) {
	n := startNotes(t)
	n.commit(note{Key: "..", Amount: 1 << 53})
	p := visit(t, serve(t, n.Handle, drpc.Access{}), "status of 400")
	p.open("queries", "sum")
	p.enter("#argument", "..")
	p.sees("#result", "9007199254740992")
	p.sees("#query-state", "live")
	n.commit(note{Key: "..", Amount: 1})
	p.sees("#result", "9007199254740993")

	p.open("queries", "repeat")
	p.sees("#query-form", "The argument is a whole number.")
	p.enter("#argument", "many")
	p.sees("#query-problem", `"many": it has the wrong form. Expected: a whole number`)
	p.enter("#argument", "100000")
	p.sees("#result", "the first 200 rows")
	p.sees("#result td", "9007199254740993")
	p.sees("#result td", markup)
	p.intact()

	p.do(chromedp.Click("#live"))
	p.enter("#argument", "0")
	p.sees("#result", "no rows")
	p.lacks("#query-state .live")
}

func TestInteropTablesArePagedAndSearched(t *testing.T) {
	n := startNotes(t)
	all := []note{{Key: "z/a?b=c&d #", Amount: 1<<63 - 1}, {Key: `z"},[\`, Amount: 7}}
	for i := range 120 {
		all = append(all, note{Key: fmt.Sprintf("k%03d", i), Amount: int64(i)})
	}
	n.commit(all...)
	p := visit(t, serve(t, n.Handle, drpc.Access{}))
	keys := func(first, last string) {
		t.Helper()
		p.await(`(keys => keys[0]?.textContent === %s && keys.at(-1).textContent === %s)`+
			`([...document.querySelectorAll("#rows td:first-child")])`, first, last)
	}
	p.open("tables", "sums")
	keys("k000", "k049")
	p.press("#next")
	keys("k050", "k099")
	p.press("#next")
	keys("k100", all[0].Key)
	p.sees("#rows td", all[1].Key)
	p.sees(`#next[aria-disabled="true"]`, "")
	p.press("#previous")
	keys("k050", "k099")

	p.enter("#prefix", "k11")
	keys("k110", "k119")
	p.enter("#key", all[0].Key)
	p.sees("#rows td", "9223372036854775807")
	p.enter("#key", "nobody")
	p.sees("#rows", "no value for that key")
	n.commit(note{Key: "nobody", Amount: 4711})
	p.press("#refresh")
	p.sees("#rows td", "4711")
}

func TestInteropUsersTextStaysTextInANarrowWindow(t *testing.T) {
	n := startNotes(t)
	huge := strings.Repeat("W", 400_000)
	n.commit(note{Key: markup, Text: markup}, note{Key: huge[:5000], Text: huge}, note{Key: "bad", Text: markup + huge, Amount: -1})
	p := visit(t, serve(t, n.Handle, drpc.Access{}))
	p.do(chromedp.EmulateViewport(380, 800))

	p.open("tables", "texts")
	p.sees("#rows td:first-child", markup)
	p.sees("#rows td:last-child", markup)
	p.press("#rows td:last-child summary")
	p.sees("#rows details[open]", "the first 20,000 of 400,0")
	p.intact()

	n.failing.Store(true)
	n.add(note{Key: "late"})
	p.press(`a[href="#overview"]`)
	p.sees("#level", "Stuck")
	p.sees("#diagnosis-text", "down: "+markup)
	p.sees("#plan li", longName)
	p.intact()

	p.press(`a[href="#errors"]`)
	p.sees("#incidents", "down: "+markup)
	p.sees("#letters .bad", "negative: "+markup)
	p.sees("#letters dd", `"Key":"bad"`)
	p.intact()
	n.failing.Store(false)
	p.sees("#level", "Healthy")
}

func TestInteropTokenBehindAPathPrefix(t *testing.T) {
	n := startNotes(t)
	n.commit(note{Key: "ada", Amount: 42})
	p := visit(t, behindProxy(t, serve(t, n.Handle, drpc.Access{Token: token})), "status of 401")
	p.enter("#token", "not-the-right-token")
	p.sees("#login-problem", "not this topology's token")
	p.lacks("#content")
	p.enter("#token", token)
	p.sees("#topology", "notes")

	p.do(chromedp.Reload())
	p.open("queries", "sum")
	p.enter("#argument", "ada")
	p.sees("#result", "42")
	p.await(`!JSON.stringify([localStorage, document.cookie, location.href]).includes(%s)`, token)

	must(chromedp.RunResponse(p.ctx, chromedp.Click("#sign-out")))
	p.sees("#login", "needs a token")
	p.await(`sessionStorage.length === 0 && !document.body.textContent.includes("notes")`)
}

func TestInteropReadTokenIsOfferedNoPause(t *testing.T) {
	const readToken = "a-token-that-only-reads"
	n := startNotes(t)
	n.commit(note{Key: "ada", Amount: 42})
	p := visit(t, serve(t, n.Handle, drpc.Access{Token: token, ReadToken: readToken}), "status of 401")
	p.enter("#token", readToken)
	p.sees("#topology", "notes")
	p.lacks("#pause")
	p.open("queries", "sum")
	p.enter("#argument", "ada")
	p.sees("#result", "42")

	must(chromedp.RunResponse(p.ctx, chromedp.Click("#sign-out")))
	p.enter("#token", token)
	p.sees("#pause", "Pause")
}

func TestInteropStormTopology(t *testing.T) {
	p := visit(t, serve(t, startStorm(t), drpc.Access{}))
	p.sees("#about", "Storm topology")
	p.sees("#acked", "3")
	p.sees("#failed", "1")
	p.sees("#plan .spout", "pending0")
	p.sees("#plan .bolt", "acked6")
	p.sees("#plan .route", "fields")
	p.lacks(`#batches, #txid, a[href="#tables"], a[href="#queries"]`)
	p.press(`a[href="#errors"]`)
	p.sees("#incidents", markup)
	p.intact()
}

func TestInteropStartingAndGoneAreNotShownAsLive(t *testing.T) {
	ports := listen(t, "127.0.0.1:0", drpc.Access{})
	p := visit(t, "http://"+ports.HTTP+"/", "status of 503", "net::ERR_")
	p.sees("#diagnosis", "the process is starting")
	p.lacks("#content")

	n := startNotes(t)
	ports.Serve(n.Handle)
	p.open("queries", "sum")
	p.enter("#argument", "ada")
	p.sees("#query-state .live", "live")

	ports.Close()
	p.sees("#level", "No connection")
	p.sees("#old", "Not live")
	p.sees(`#pause[aria-disabled="true"]`, "")
	p.lacks("#query-state .live")

	n.commit(note{Key: "ada", Amount: 42})
	listen(t, ports.HTTP, drpc.Access{}).Serve(n.Handle)
	p.sees("#level", "Healthy")
	p.sees("#result", "42")
	p.lacks("#old, .old")
}
