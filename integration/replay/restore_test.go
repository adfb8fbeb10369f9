//go:build unix

package replay

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/filesink"
	"github.com/tine/tine/integration/internal/errtest"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
)

// With no cache, ids go to the index at once.
var noCache = trident.WithCacheSize(1)

// backUpAt3 leaves the file b with three events counted, and the store with three more, at the wrong price.
func (s site) backUpAt3(options ...trident.Option) (before, after query.Receipt) {
	s.run(mended.with(options...), func(r running) { before = r.count(1, 3) })
	s.sh("tine state backup b")
	s.run(buggy.with(options...), func(r running) { after = r.count(4, 6) })
	return before, after
}

func TestIDsAndReceiptsOutliveARestore(t *testing.T) {
	for ids, options := range map[string][]trident.Option{"in the log": nil, "in the index": {noCache}} {
		t.Run(ids, func(t *testing.T) {
			onEachStore(t, func(s site) {
				before, after := s.backUpAt3(options...)
				s.restore("b", replayed(3))
				s.sh("tine state check")
				s.run(mended.with(options...), func(r running) {
					check(s.T, r.AwaitReceipt(s.Context(), before), r.AwaitReceipt(s.Context(), after))
					if cents, _, err := r.charged.Get(s.Context(), r.Handle, "6"); cents != rightPrice(usageOf(6)) {
						s.Errorf("after its receipt, the last event costs %d: %v", cents, err)
					}
					if again, _ := r.send(6, 6); again != after {
						s.Errorf("a repeat gets the receipt %s, want %s", again, after)
					}
					r.adds(1, 1, 7)
					r.has(1, 7)
				})
				s.restore("b", replayed(4))
				s.run(mended.with(options...), having(1, 7))
				s.sh("tine state check")
			})
		})
	}
}

// sweep leaves the file b with events 1 to 3 counted and 4 to 5 waiting. The store has swept those up to 7, and has the rest.
func (s site) sweep(last int) {
	s.run(hourly(0), func(r running) {
		r.count(1, 3)
		must(r.Pause(s.Context()))(s.T)
		r.send(4, 5)
	})
	s.sh("tine state backup b && tine resume --state \"$TINE_STATE\"")
	s.run(hourly(0), counting(6, 7))
	s.run(hourly(2), func(r running) {
		r.send(8, last)
		r.has(1, last)
		r.awaitSweep(last - 7)
	})
}

func TestEventsThatAreGoneStopTheTopologyUntilASeek(t *testing.T) {
	for which, last := range map[string]int{"some": 9, "all": 7} {
		t.Run(which, func(t *testing.T) {
			onEachStore(t, func(s site) {
				s.sweep(last)
				for range 2 { // The second finds the events that the first has put back.
					s.restore("b", state.InboxOutcome{Name: "usage", Replayed: uint64(last - 5), Gone: 2}).
						says("2 events of inbox usage cannot be read again")
				}
				s.exits(1, "tine state check").says("event 7 is missing")
				errtest.FailsWith(s, s.fails(hourly(2)), batch.ErrLostInput, "events 6 to 7 are no longer kept")
				s.sh(commandIn(s.T, s.fails(hourly(2))) + " --yes").says("skipped events 6 to 7")
				s.run(hourly(2), func(r running) {
					r.adds(10-last, 1, 10)
					r.has(1, 5, 8, 10)
				})
				s.sh("tine state check")
			})
		})
	}
}

func TestBackupOfAnotherHistoryReplacesTheInbox(t *testing.T) {
	onEachStore(t, func(s site) {
		s.run(mended, counting(1, 3))
		s.sh("tine state backup b && tine state reset --yes")
		var lost query.Receipt
		s.run(mended, func(r running) { lost = r.count(11, 15) })
		s.restore("b", state.InboxOutcome{Name: "usage", Discarded: 5}).says("5 events of inbox usage will be lost")
		s.run(mended, func(r running) {
			r.has(1, 3)
			r.adds(5, 11, 15)
			errtest.FailsWith(s, r.AwaitReceipt(s.Context(), lost), query.ErrArgument, "is another one")
			r.has(1, 3, 11, 15)
		})
		s.sh("tine state check")
	})
}

func TestStoreThatIsBehindItsBackup(t *testing.T) {
	onEachStore(t, func(s site) {
		s.run(mended, counting(1, 3))
		s.sh("tine state backup early")
		s.run(mended, func(r running) {
			r.count(4, 6)
			must(r.Pause(s.Context()))(s.T)
			r.send(7, 8)
		})
		s.sh("tine state backup late")
		const goBack = "tine state reset --yes && tine state restore early"
		caughtUp := func(r running) {
			r.adds(0, 1, 8)
			r.has(1, 8)
		}

		s.sh(goBack)
		s.restore("late", replayed(2))
		s.run(mended, caughtUp)
		s.sh("tine state check")

		s.sh(goBack) // This time it takes another event, under a number that the backup has too.
		s.run(mended, counting(20, 20))
		s.restore("late", state.InboxOutcome{Name: "usage", Discarded: 1})
		s.run(mended, caughtUp)
		s.sh("tine state check")
	})
}

// spoil overwrites a row of an inbox with bytes that do not parse.
func (s site) spoil(kind state.Kind, key []byte) {
	s.with(func(store state.Store) {
		ledger := store.Ledger(name)
		head := must(ledger.Fence(s.Context(), 1))(s.T)
		changes := state.ChangesOf(state.TableID{Kind: kind, Name: events.Name}, map[string][]byte{string(key): []byte("?")})
		check(s.T, ledger.Put(s.Context(), head.Epoch, state.Basis{Inbox: events.Name, Puts: head.Puts[events.Name]}, changes))
	})
	s.exits(1, "tine state check")
}

func TestDamagedInboxIsReplacedWithTheBackups(t *testing.T) {
	for row, key := range map[string][]byte{
		"end": []byte(inboxrow.End), "eras": []byte(inboxrow.ErasKey),
		"events": inboxrow.GroupKey(inboxrow.Events, 4), "hashes": inboxrow.GroupKey(inboxrow.Hashes, 4),
	} {
		t.Run(row, func(t *testing.T) {
			onEachStore(t, func(s site) {
				s.backUpAt3()
				s.spoil(state.Events, key)
				s.restore("b", state.InboxOutcome{Name: "usage", Damaged: true}).says("inbox usage is damaged")
				s.sh("tine state check")
				s.run(mended, func(r running) {
					r.adds(3, 1, 6)
					r.has(1, 6)
				})
			})
		})
	}
}

func TestDamageBesideTheEventsLosesNone(t *testing.T) {
	for part, damage := range map[string]func(site){
		"index": func(s site) { s.spoil(state.IDs, inboxrow.HashOf("5").AppendKey(nil)) },
		"catalog": func(s site) {
			s.with(func(store state.Store) {
				head := must(store.Ledger(name).Fence(s.Context(), 1))(s.T)
				check(s.T, store.Ledger(name).Alter(s.Context(), head.Epoch, []byte("{?"), nil))
			})
		},
	} {
		t.Run(part, func(t *testing.T) {
			onEachStore(t, func(s site) {
				s.backUpAt3(noCache)
				damage(s)
				s.restore("b", replayed(3))
				s.run(mended.with(noCache), func(r running) {
					r.adds(0, 1, 6)
					r.has(1, 6)
				})
				s.sh("tine state check")
			})
		})
	}
}

func TestInboxThatWasAddedAfterTheBackupIsKept(t *testing.T) {
	onEachStore(t, func(s site) {
		s.run(mended, counting(1, 3))
		s.sh("tine state backup b")
		two := build{inbox: "added", more: func(t *trident.Topology, _ trident.Stream[usage]) {
			old := trident.GroupBy(trident.NewInbox[usage](t, events.Name).Events(), func(u usage) string { return u.ID })
			trident.PersistentAggregate(old, "old", ops.On(rightPrice, ops.Sum[int64]()))
		}}
		s.run(two, counting(4, 5))
		s.restore("b", state.InboxOutcome{Name: "added", Replayed: 2}).says(`1 table is not in the backup, and dropped: ["old"]`)
		s.sh("tine state check")
		s.run(two, func(r running) {
			r.adds(0, 4, 5)
			r.has(1, 5)
		})
	})
}

func TestInboxThatWasRenamedMustGetItsNameBack(t *testing.T) {
	onEachStore(t, func(s site) {
		s.run(mended.with(noCache), counting(1, 3))
		var backup []byte
		s.with(func(store state.Store) { backup = backUp(s.T, store) })
		s.sh("tine state backup b && tine state rename --source usage --to metered")
		renamed := build{inbox: "metered"}.with(noCache)
		s.run(renamed, func(r running) {
			errtest.FailsWith(s, restore(s.T, r.store, backup), batch.ErrInvalid, `has the name "usage" in the backup`)
			r.count(4, 6) // The refusal has not stopped it.
		})

		s.sh(find(s.T, "`(.*)`", s.exits(1, "tine state restore b --yes").stderr)[0])
		s.restore("b", replayed(3))
		s.sh("tine state rename --source usage --to metered")
		s.run(renamed, func(r running) {
			r.adds(0, 1, 6)
			r.has(1, 6)
		})
		s.sh("tine state check")
	})
}

type discounted struct {
	ID              string
	Units, Discount int64
}

// runDiscounted runs a program whose events have gained a field, and returns its table after it has taken one.
func runDiscounted(t *testing.T, store state.Store, add *discounted, options ...trident.Option) map[string]int64 {
	topology := trident.New(name)
	inbox := trident.NewInbox[discounted](topology, events.Name)
	byID := trident.GroupBy(inbox.Events(), func(d discounted) string { return d.ID })
	price := func(d discounted) int64 { return 3*d.Units - d.Discount }
	charged := trident.PersistentAggregate(byID, "charged", ops.On(price, ops.Sum[int64]()))
	h := must(trident.Start(t.Context(), topology, store, mended.with(options...).allOptions()...))(t)
	defer func() { check(t, h.Close()) }()
	if add != nil {
		must(inbox.Append(t.Context(), h, add.ID, *add))(t)
	}
	return running{Handle: h, t: t}.rows(charged)
}

func TestEventsKeepAFieldThatTheyHaveGainedSinceTheBackup(t *testing.T) {
	onEachStore(t, func(s site) {
		s.run(mended, counting(1, 1))
		s.sh("tine state backup b")
		s.run(buggy, counting(2, 2))
		s.with(func(store state.Store) { runDiscounted(s.T, store, &discounted{"3", 3, 5}) })
		s.restore("b", replayed(2))
		s.sh("tine state check")
		s.with(func(store state.Store) {
			want := map[string]int64{"1": 3, "2": 6, "3": 4}
			for _, options := range [][]trident.Option{nil, fix.options} {
				if got := runDiscounted(s.T, store, nil, options...); !maps.Equal(got, want) {
					s.Errorf("the table has %v, want %v", got, want)
				}
			}
		})
		s.sh("tine state check")
	})
}

func TestRestoreSaysWhatItDiscards(t *testing.T) {
	t.Parallel()
	s := onFile(t)
	s.location = "state.db"
	inDir := site{t, s.dir, s.dir + "/state.db"}
	hooked := build{more: func(_ *trident.Topology, all trident.Stream[usage]) { all.ToFunc("hook", ignore) }}
	commits := func(first, last int) func(running) {
		return func(r running) {
			for n := first; n <= last; n++ {
				r.count(n, n)
			}
		}
	}
	inDir.run(hooked, commits(1, 1))
	s.sh("tine state backup b")
	inDir.run(hooked, commits(2, 3))
	s.sh("tine state backup now")

	const warning = `state.db has a topology "billing" already, at txid 3. This replaces it with the backup of txid 1.
  2 commits are discarded
  1 table goes back to the backup: ["charged"]
  2 events of inbox usage will be read again
  sink hook has had output up to txid 3, and will get all after txid 1 anew
`
	for _, flags := range []string{"", " --json"} {
		if unasked := s.exits(2, "tine state restore b"+flags).says(warning, "add --yes"); unasked.stdout != "" {
			t.Errorf("a restore that did nothing printed %q", unasked.stdout)
		}
	}
	s.sh("tine state list --json").says(`"txid":3`)

	text := s.sh("tine state restore b --yes")
	mark := find(t, `^restored topology billing in state.db to txid 1, of \S+\n`+
		`if sink hook keeps a mark, take out what it got after txid 1, and run: `+
		`tine sink resume --sink hook --mark (3-[0-9a-f]{16}) --state state.db --topology billing\n$`, text.stdout)[0]

	s.sh("tine state reset --yes")
	fresh := s.sh("tine state restore now --json").
		says(`"replaced":{"exists":false,"txid":0,"commits":0,"tables":[],"dropped":[],"erasures":0,"letters":0,"inboxes":[],"sinks":[]}}`)
	asJSON := s.restore("b", replayed(2)).says(`"replaced":{"exists":true,"txid":3,"commits":2,"tables":["charged"],"dropped":[],` +
		`"erasures":0,"letters":0,"inboxes":[{"name":"usage","replayed":2,"gone":0,"discarded":0}],` +
		`"sinks":[{"name":"hook","txid":3,"mark":"` + mark + `","after":1}]}}`)
	if text.stderr != warning || asJSON.stderr != warning || fresh.stderr != "" {
		t.Errorf("the warnings are:\n%s", strings.Join([]string{text.stderr, asJSON.stderr, fresh.stderr}, "\n"))
	}
}

func TestRecomputeWithAFileSink(t *testing.T) {
	t.Parallel()
	s := onFile(t)
	dir := filepath.Join(s.dir, "out")
	writing := func(price func(usage) int64) build {
		return build{price: price, more: func(_ *trident.Topology, all trident.Stream[usage]) {
			trident.Map(all, func(u usage) string { return fmt.Sprint(price(u)) }).To("out", filesink.Lines(dir))
		}}
	}
	files := func() []string { return must(filepath.Glob(filepath.Join(dir, "*.txt")))(t) }
	s.run(writing(rightPrice), func(r running) {
		r.send(1, 1)
		r.has(1, 1)
		r.count(2, 2) // Its file is unfinished, so the backup owes it to the sink.
		s.sh("tine state backup b --grpc " + serve(r))
		r.count(3, 3)
	})
	s.run(writing(wrongPrice), counting(4, 5))

	advice := find(t, `after txid (\d+), and run: (.*)`, s.sh("tine state restore b --yes").stdout)
	for _, file := range files() {
		if txid, _, _ := strings.Cut(filepath.Base(file), "-"); must(strconv.Atoi(txid))(t) > must(strconv.Atoi(advice[0]))(t) {
			check(t, os.Remove(file))
		}
	}
	s.sh(advice[1])
	s.run(writing(rightPrice), having(1, 5))
	var lines []byte
	for _, file := range files() {
		lines = append(lines, must(os.ReadFile(file))(t)...)
	}
	if string(lines) != "3\n6\n9\n12\n15\n" {
		t.Errorf("the files have %q", lines)
	}
}

func TestPreviewChangesNothing(t *testing.T) {
	onEachStore(t, func(s site) {
		s.run(mended, func(r running) {
			r.count(1, 3)
			backup := backUp(s.T, r.store)
			r.count(4, 5)
			p := must(state.PreviewRestore(s.Context(), r.store, name, bytes.NewReader(backup)))(s.T)
			if len(p.Inboxes) != 1 || p.Inboxes[0] != replayed(2) {
				s.Errorf("the preview is %+v", p)
			}
			r.count(6, 6)
			r.has(1, 6)
		})
	})
}

func ignore(context.Context, string, usage) error { return nil }
