package trident_test

import (
	"crypto/rand"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
)

// The bubble's clock moves only when everything waits, so a caller that was made to wait would see it move.
func TestWhoWaitsForACommitIsNotHeldBySpacing(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology := trident.New("test")
		inbox := trident.NewInbox[int](topology, "in")
		sum := total(inbox.Events())
		collect(inbox.Events(), "out")
		h := start(t.Context(), t, topology, newStore(t))
		add := func() query.Receipt { return succeeds[query.Receipt](t)(inbox.Append(t.Context(), h, rand.Text(), 1)) }
		has := func(want int) {
			t.Helper()
			synctest.Wait()
			equal(t, rows(t, h, sum)[trident.All{}], want)
		}
		began := time.Now()

		must(t, h.AwaitReceipt(t.Context(), add()))
		add()
		has(1)
		must(t, h.Await(t.Context(), 2))
		has(2)
		must(t, h.AwaitReceipt(t.Context(), add()))
		has(3)
		equal(t, time.Since(began), 0)

		add()
		has(3)
		time.Sleep(25 * time.Millisecond)
		has(4)
	})
}
