//go:build interop

package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
)

func TestInteropDeadLettersShowTheirTotalAndTheNewest(t *testing.T) {
	t.Parallel()
	n := startNotes(t)
	var bad []note
	for i := range 500 {
		bad = append(bad, note{Text: fmt.Sprint("note ", i+1), Amount: -1})
	}
	n.commit(bad...)
	p := visit(t, serve(t, n.Handle, drpc.Access{}))
	p.sees("#fault-count", "500")
	p.press(`a[href="#errors"]`)
	p.sees("#letters .heading", "the last 20 of 500")
	p.sees("#letters li:first-child", "negative: note 500")
	p.sees("#letters li:last-child", "negative: note 481")
}

func TestInteropARedisThatComesBackEmptyIsReported(t *testing.T) {
	t.Parallel()
	server := startRedis(t)
	topology, _ := countLines(writeFile(t, filepath.Join(t.TempDir(), "lines"), "a\n"))
	p := visit(t, serve(t, startOn(t, topology, openRedis(server)), drpc.Access{}))
	p.sees("#txid", "1")
	p.sees("#level", "Healthy")

	server.Do(t, "FLUSHALL")
	p.sees("#diagnosis-text", "lost commits: it went back from txid 1 to txid 0")
	p.sees("#level", "Degraded")
	p.press("#pause")
	p.sees("#level", "Halted")
	p.sees("#loss", "from txid 1 to txid 0")
	p.press(`a[href="#errors"]`)
	p.sees("#incidents", "from txid 1 to txid 0")
}

func TestInteropAStartSaysWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	server, input := startRedis(t), filepath.Join(t.TempDir(), "typo.csv")
	server.Kill()
	store, ports := openRedis(server), listen(t, "127.0.0.1:0", drpc.Access{})
	topology, _ := countLines(input)
	ended := make(chan error)
	go func() {
		h, err := trident.Start(t.Context(), topology, store, trident.WithLogger(ports.StartLogger(quiet)))
		if err == nil {
			ports.Serve(h)
			err = h.Wait()
		}
		ended <- errors.Join(err, store.Close())
	}()
	t.Cleanup(func() {
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("the topology has ended with %v", err)
		}
	})
	p := visit(t, "http://"+ports.HTTP+"/", "status of 503")
	p.sees("#diagnosis-text", "has not started")
	p.sees("#diagnosis-text", server.Addr())
	p.sees("#diagnosis-text", "refuses connections")

	if err := server.Restart(); err != nil {
		t.Fatal(err)
	}
	p.sees("#diagnosis-text", "source in: no file matches "+input)
	p.sees("#level", "Degraded")
	p.sees("#ends .problem", "no file matches")
	writeFile(t, input, "a\n")
	p.sees("#level", "Healthy")
}

func TestInteropADoubleClickPausesOnce(t *testing.T) {
	t.Parallel()
	n := startNotes(t)
	p := visit(t, serve(t, n.Handle, drpc.Access{}))
	p.sees("#level", "Healthy")
	p.do(chromedp.Click("#pause"))
	p.sees(`#pause:not([aria-disabled="true"])`, "Resume")
	// The second click of a pair comes after the answer to the first. One that counts changes the label at once.
	const second = `(b => (b.dispatchEvent(new MouseEvent("click", {detail: 2})), b.textContent))(document.querySelector("#pause"))`
	if label := must(chromedp.Run(p.ctx, chromedp.Evaluate[string](second))); label != "Resume" {
		t.Errorf("after the second click the button says %q", label)
	}
	if state := must(n.Status(t.Context())).State; state != query.Paused {
		t.Errorf("the topology is %s", state)
	}
}

func TestInteropAPauseThatAnOutageRefusesIsForgottenWithIt(t *testing.T) {
	t.Parallel()
	server := startRedis(t)
	topology, _ := countLines(writeFile(t, filepath.Join(t.TempDir(), "lines"), "a\n"))
	p := visit(t, serve(t, startOn(t, topology, openRedis(server), impatient), drpc.Access{}), "status of 503")
	p.sees("#txid", "1")
	server.Kill()
	p.sees("#level", "Stuck")
	p.press("#pause")
	p.sees("#control-problem", "the store has not confirmed it")
	p.sees("#control-problem", server.Addr())

	if err := server.Restart(); err != nil {
		t.Fatal(err)
	}
	p.lacks("#control-problem")
	p.sees("#level", "Healthy")
}

func TestInteropAFailingSinkIsShownUntilItRecovers(t *testing.T) {
	t.Parallel()
	topology, lines := countLines(writeFile(t, filepath.Join(t.TempDir(), "lines"), "a\n"))
	var mended atomic.Bool
	lines.ToFunc("webhook", func(context.Context, string, string) error {
		if mended.Load() {
			return nil
		}
		return trident.Transient(errors.New("refused: " + markup))
	})
	p := visit(t, serve(t, start(t, topology, impatient), drpc.Access{}))
	p.sees("#level", "Stuck")
	p.sees("#diagnosis-text", "1 commit behind: sink webhook: refused: "+markup)
	p.sees("#plan .sink.failing", "webhook")
	p.sees("#ends .problem", "refused: "+markup)
	p.sees("#fault-count.bad", "")
	p.intact()

	mended.Store(true)
	p.sees("#level", "Healthy")
	p.lacks("#plan .failing, #ends .problem")
	p.press(`a[href="#errors"]`)
	p.sees("#incidents", "times in a row")
}
