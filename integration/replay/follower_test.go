//go:build unix

package replay

import (
	"io"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc"
	"github.com/tine/tine/integration/internal/errtest"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
)

// fix is the mended program as a second topology.
var fix = mended.with(trident.WithName("fix"), trident.WithInboxOf(name))

func TestSecondTopologyFollowsTheFirst(t *testing.T) {
	onEachStore(t, func(s site) {
		s.run(buggy, func(first running) {
			first.count(1, 3)
			fix.run(s.T, first.store, func(second running) {
				second.has(1, 3)
				first.send(4, 5)
				second.has(1, 5)

				receipt, _ := first.send(6, 6)
				server := httptest.NewServer(must(drpc.NewServer(second.Service(), drpc.Access{}))(s.T))
				defer server.Close()
				answer, err := server.Client().Get(server.URL + "/tables/charged/6?after=" + string(receipt))
				check(s.T, err)
				defer answer.Body.Close()
				if body := must(io.ReadAll(answer.Body))(s.T); !strings.Contains(string(body), `"result":18}`) {
					s.Errorf("after the receipt, the answer is %s", body)
				}
				errtest.FailsWith(s, second.AwaitReceipt(s.Context(), query.NewReceipt(events.Name, 7, 1)), query.ErrArgument, "only 6 events")

				_, err = second.inbox.Append(s.Context(), second.Handle, "7", usageOf(7))
				errtest.FailsWith(s, err, query.ErrArgument, `reads the inbox of "billing"`)
			})
			first.adds(2, 7, 8)
			fix.run(s.T, first.store, having(1, 8))
			if cents := first.rows(first.charged)["8"]; cents != wrongPrice(usageOf(8)) {
				s.Errorf("the first topology has charged %d", cents)
			}
		})
		s.sh("tine state check")
	})
}

func TestSecondTopologyFindsNewEventsUnasked(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		onFile(t).run(buggy, func(first running) {
			fix.run(t, first.store, func(second running) {
				time.Sleep(time.Minute)
				first.send(1, 1)
				time.Sleep(time.Second)
				if cents, _, err := second.charged.Get(t.Context(), second.Handle, "1"); cents != rightPrice(usageOf(1)) {
					t.Errorf("the event costs %d: %v", cents, err)
				}
			})
		})
	})
}

func TestSecondTopologyBeginsAtABackupOrAtTheOldestEvent(t *testing.T) {
	onEachStore(t, func(s site) {
		s.run(hourly(0), counting(1, 3))
		s.sh("tine state backup b")
		s.run(hourly(2), func(r running) {
			r.count(4, 6)
			r.awaitSweep(3)
		})
		s.run(fix, having(4, 6))
		s.restore("b --topology fix")
		s.run(fix, having(1, 6))
		s.sh("tine state check")
	})
}

func TestFixIsComparedOnACopyOfAStateFileThatIsInUse(t *testing.T) {
	t.Parallel()
	s := onFile(t)
	s.backUpAt3()
	s.run(buggy, func(r running) {
		s.sh("tine state backup now --grpc " + serve(r))
		r.count(7, 7)
	})
	s.sh("tine state restore now --state copy.db && tine state restore b --state copy.db --topology fix")
	site{t, s.dir, s.dir + "/copy.db"}.run(fix, having(1, 6))
	s.sh("tine state dump --state copy.db --topology billing --table charged").says(`{"key":"6","value":180}`)
	s.sh("tine state dump --state copy.db --topology fix --table charged").says(`{"key":"6","value":18}`)
}

func TestSecondTopologyThatFallsBehindStopsUntilASeek(t *testing.T) {
	onEachStore(t, func(s site) {
		s.run(hourly(0), counting(1, 2))
		s.run(fix, having(1, 2))
		s.run(hourly(0), counting(3, 4))
		s.run(hourly(2), func(r running) {
			r.count(5, 6)
			r.awaitSweep(2)
		})
		err := s.fails(fix)
		errtest.FailsWith(s, err, batch.ErrLostInput, "events 3 to 4 are no longer kept", "--topology fix")
		s.sh(commandIn(s.T, err) + " --yes")
		s.run(fix, having(1, 2, 5, 6))
		s.run(hourly(2), having(1, 6))
		s.sh("tine state check")
	})
}

func TestSecondTopologyCannotGoOnWithoutTheFlag(t *testing.T) {
	for _, from := range []string{"nothing", "a backup"} {
		t.Run("from "+from, func(t *testing.T) {
			onEachStore(t, func(s site) {
				s.run(mended, func(r running) {
					r.count(1, 3)
					s.sh("tine state backup b --grpc " + serve(r))
					r.count(4, 6) // These are of the same era as the backup's.
				})
				if from == "a backup" {
					s.restore("b --topology fix")
				}
				s.run(fix, having(1, 6))
				errtest.FailsWith(s, s.fails(mended.with(trident.WithName("fix"))), batch.ErrMismatch, "the same --inbox-of")
				s.run(fix, having(1, 6))
				s.sh("tine state check")
			})
		})
	}
}

func TestSecondTopologyRefusesAnInboxThatIsNotItsOwn(t *testing.T) {
	onEachStore(t, func(s site) {
		errtest.FailsWith(s, s.fails(fix), batch.ErrInvalid, `no topology "billing" with such an inbox`)
		errtest.FailsWith(s, s.fails(mended.with(trident.WithInboxOf(name))), batch.ErrInvalid, "another name")
		s.run(mended, counting(1, 3))
		s.run(fix, having(1, 3))
		s.sh("tine state reset --topology billing --yes")
		s.run(mended, counting(11, 15))
		errtest.FailsWith(s, s.fails(fix), batch.ErrMismatch, "has never had event 3")
	})
}

func TestBackupOfTheSecondTopologyKeepsTheInboxOfTheFirst(t *testing.T) {
	onEachStore(t, func(s site) {
		s.backUpAt3()
		s.restore("b --topology fix")
		s.run(fix, having(1, 6))
		s.sh("tine state backup fixed --topology fix")
		s.run(buggy, counting(7, 8))
		s.restore("fixed --topology billing", state.InboxOutcome{Name: "usage", Replayed: 2})
		s.run(mended, func(r running) {
			r.adds(0, 1, 8)
			r.has(1, 8)
		})
		s.sh("tine state check")
	})
}
