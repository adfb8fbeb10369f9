//go:build interop

package dashboard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// page is the dashboard in headless Chromium.
type page struct {
	t   *testing.T
	ctx context.Context
}

// visit opens a page. The test fails if that asks for anything that is not below its URL, or
// writes to the console. Chromium itself logs each failed request, so those may be excused.
func visit(t *testing.T, url string, excused ...string) page {
	t.Helper()
	return visitWith(t, nil, url, excused...)
}

// visitWith is visit with more flags for Chromium.
func visitWith(t *testing.T, flags []chromedp.ExecAllocatorOption, url string, excused ...string) page {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("REQUIRE_SERVERS") == "" {
		t.Skip(err)
	} else if err != nil {
		t.Fatalf("%v: run .ci/interop/chromium", err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1400, 1000),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, closeBrowser := chromedp.NewExecAllocator(ctx, append(options, flags...)...)
	ctx, closeTab := chromedp.NewContext(ctx)

	var listeners sync.WaitGroup
	messages, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	listeners.Go(func() {
		for m, err := range messages {
			mentions := func(e string) bool { return strings.Contains(m.Text, e) }
			if err == nil && (m.Source != "network" || !slices.ContainsFunc(excused, mentions)) {
				t.Errorf("the console has: %s (%s)", m.Text, m.URL)
			}
		}
	})
	listeners.Go(func() {
		seen := 0
		for r, err := range requests {
			if err != nil {
				break
			}
			seen++
			if !strings.HasPrefix(r.Request.URL, url) || strings.Contains(r.Request.URL, token) {
				t.Errorf("the page has asked for %s", r.Request.URL)
			}
		}
		if seen == 0 {
			t.Error("no request was seen")
		}
	})
	t.Cleanup(func() {
		closeTab()
		closeBrowser()
		cancel()
		listeners.Wait()
	})
	p := page{t, ctx}
	p.do(chromedp.Navigate(url))
	return p
}

func (p page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	if err := chromedp.Do(p.ctx, steps...); err != nil {
		p.t.Fatal(err)
	}
}

// await waits until an expression holds. Its arguments are put in as JSON.
func (p page) await(format string, args ...string) {
	p.t.Helper()
	var literals []any
	for _, arg := range args {
		literals = append(literals, must(json.Marshal(arg)))
	}
	expression := fmt.Sprintf(format, literals...)
	holds := func() bool { return must(chromedp.Run(p.ctx, chromedp.Evaluate[bool]("!!("+expression+")"))) }
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			says := must(chromedp.Run(p.ctx, chromedp.Evaluate[string](`document.body.innerText.replace(/\s+/g, " ")`)))
			p.t.Fatalf("never true: %s\nthe page says:\n%.4000s", expression, says)
		}
	}
}

// sees waits for a visible element that has some text in it.
func (p page) sees(selector, text string) {
	p.t.Helper()
	p.await(`[...document.querySelectorAll(%s)].some(e => e.checkVisibility() && e.textContent.includes(%s))`, selector, text)
}

func (p page) lacks(selector string) {
	p.t.Helper()
	p.await(`![...document.querySelectorAll(%s)].some(e => e.checkVisibility())`, selector)
}

// press uses a link or a button by keyboard.
func (p page) press(selector string) {
	p.t.Helper()
	p.sees(selector+`:not([aria-disabled="true"])`, "")
	p.await(`document.querySelector(%[1]s).focus(), document.activeElement.matches(%[1]s)`, selector)
	p.do(chromedp.KeyEvent(kb.Enter))
}

// enter replaces a field's text, and submits its form.
func (p page) enter(selector, text string) {
	p.t.Helper()
	p.sees(selector, "")
	p.await(`document.querySelector(%[1]s).focus(), document.activeElement.select(), document.activeElement.matches(%[1]s)`, selector)
	p.do(chromedp.KeyEvent(kb.Backspace + text + kb.Enter))
}

// open goes to a table or a query by its links.
func (p page) open(view, name string) {
	p.t.Helper()
	if !strings.Contains(must(chromedp.Run(p.ctx, chromedp.Location())), "#"+view) {
		p.press(fmt.Sprintf(`a[href="#%s"]`, view))
	}
	link := fmt.Sprintf(`a[href="#%s/%s"]`, view, name)
	p.sees(link, name)
	if !must(chromedp.Run(p.ctx, chromedp.AttributeValue(link, "aria-current"))).Exists {
		p.press(link)
	}
	p.sees(".browser h2", name)
}

// intact checks that users' text has neither become an element nor widened the page.
func (p page) intact() {
	p.t.Helper()
	p.await(`!document.querySelector("main img") && document.documentElement.scrollWidth <= document.documentElement.clientWidth`)
}
