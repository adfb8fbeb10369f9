package reads

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

func stored(txid batch.TxID, table state.TableID, rows state.Rows) journal.Stored {
	return journal.Stored{Commit: batch.Commit{TxID: txid}, Changes: []state.Change{{Table: table, Rows: rows}}}
}

func publish(f *Feed, s journal.Stored) { f.Publish(s.Commit, s.Changes) }

func TestAWatchGetsEachChangeOnceOrIsToldOfTheGap(t *testing.T) {
	for name, end := range map[string]func(*Feed){
		"a gap":           func(f *Feed) { f.Resume(nil, batch.Commit{TxID: 6}) },
		"another history": func(f *Feed) { f.Resume(nil, batch.Commit{TxID: 4, ID: 9}) },
		"a new leader":    (*Feed).DropAll,
	} {
		bubbletest.Run(t, func(t *testing.T) {
			w := loneWorker(t)
			w.view.Deposed = make(chan struct{})
			w.commit(t, 1) // The cache is ahead of the feed, so the watch must wait to begin.
			var got []string
			ended := make(chan error)
			go func() {
				ended <- w.Watch(t.Context(), counts, func(c Commit) error {
					got = append(got, fmt.Sprintf("%d%s", c.TxID, c.Rows))
					return nil
				})
			}()
			synctest.Wait()
			feed := w.cfg.Feed
			publish(feed, stored(1, counts, state.Rows("a")))
			time.Sleep(time.Second)

			publish(feed, stored(2, counts, state.Rows("b")))
			publish(feed, stored(3, state.TableID{Name: "other"}, state.Rows("c")))
			missed := stored(4, counts, state.Rows("d"))
			feed.Resume([]journal.Stored{missed}, missed.Commit)
			publish(feed, missed) // The abandoned epoch reports it too.
			synctest.Wait()
			end(feed)
			if err := <-ended; !errors.Is(err, query.ErrBehind) || !slices.Equal(got, []string{"1[]", "2[b]", "4[d]"}) {
				t.Errorf("%s: got %q, and then %v", name, got, err)
			}
			if len(feed.tails) > 0 {
				t.Error("the feed still collects changes")
			}
		})
	}
}

func TestOnlyASlowSubscriberIsDropped(t *testing.T) {
	feed := NewFeed()
	slow, _ := feed.subscribe(counts)
	quick, _ := feed.subscribe(counts)
	large := make(state.Rows, mostBehind+1)
	for txid := batch.TxID(1); txid <= 2; txid++ {
		publish(feed, stored(txid, counts, large))
		if c, err := feed.pop(quick); err != nil || c.TxID != txid {
			t.Errorf("the quick one got txid %d, %v", c.TxID, err)
		}
	}
	if _, err := feed.pop(slow); !errors.Is(err, query.ErrBehind) {
		t.Errorf("the slow one got %v", err)
	}
}
