package groups

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/integration/internal/cuttest"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
)

// stored reads the balances with no topology running. The values are text.
func stored(t *testing.T, store state.Store) map[string]string {
	t.Helper()
	ledger, all := store.Ledger(name), map[string]string{}
	head := must(ledger.Head(t.Context()))(t)
	check(t, state.Scan(t.Context(), ledger, head, state.TableID{Kind: state.Values, Name: "balances"}, func(key, value []byte) error {
		all[string(key)] = string(value)
		return nil
	}))
	return all
}

func TestRestoreThatIsInterruptedAtAnyWriteCanBeRunAgain(t *testing.T) {
	t.Parallel()
	b, file := newBank(40), openBolt(t)
	b.transfer(30)
	b.endsExact(t, file)
	backup, want := backUp(t, file, name), stored(t, file)
	b.transfer(30)
	b.endsExact(t, file)
	replaced, before := backUp(t, file, name), stored(t, file)

	for _, groups := range [][2]int{{3, 2}, {2, 1}, {1, 2}, {2, 2}} {
		t.Run(fmt.Sprint(groups[0], " to ", groups[1]), func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			from, to := open(t, server, groups[0]), open(t, server, groups[1])
			for writes := 0; ; writes++ {
				check(t, restore(t, from, name, replaced))
				err := restore(t, cuttest.After(to, writes), name, backup)
				if err == nil {
					break
				}
				failsWith(t, err, cuttest.ErrCut, "")
				// Nothing may start on a half of either, whichever URL it has.
				for _, store := range []state.Store{from, to} {
					if _, err := state.Backup(t.Context(), store, name, io.Discard); err == nil {
						same(t, stored(t, store), before)
						continue
					}
					_, err := trident.Start(t.Context(), b.Topology, store)
					failsWith(t, err, batch.ErrMismatch, "restore")
				}
				check(t, restore(t, to, name, backup))
				same(t, stored(t, to), want)
				isSound(t, to, name)
			}
			b.endsExact(t, to)
			if hashes := strings.Fields(server.Do(t, "KEYS", "tine:{*}:table:balances")); len(hashes) != groups[1] {
				t.Errorf("the table is in the hashes %s", hashes)
			}
		})
	}
}

func TestRenameOrDropThatIsInterruptedAtAnyWriteIsAllOrNothing(t *testing.T) {
	t.Parallel()
	for how, to := range map[string]string{"rename": "renamed", "drop": ""} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			store, midway := open(t, redistest.Start(t), 3), 0
			move := state.Move{From: state.TableID{Kind: state.Values, Name: "balances"}, To: to}
			for writes, err := 0, cuttest.ErrCut; err != nil; writes++ {
				check(t, state.Reset(t.Context(), store, name))
				b := newBank(40)
				b.transfer(30)
				b.endsExact(t, store)
				b.transfer(30) // The crash leaves these in the journal.
				h := start(t, b.Topology, store)
				check(t, h.CatchUp(t.Context()))
				h.crash()

				err = journal.Alter(t.Context(), cuttest.After(store, writes).Ledger(name), 1, move)
				if !errors.Is(err, cuttest.ErrCut) {
					check(t, err)
				}
				catalog := must(state.ReadCatalog(must(store.Ledger(name).Head(t.Context()))(t)))(t)
				if _, refusal := state.Backup(t.Context(), store, name, io.Discard); catalog.Moving != nil {
					midway++
					failsWith(t, refusal, batch.ErrMismatch, "start the topology, which finishes it")
				} else {
					check(t, refusal)
				}

				switch moved := catalog.Has(move.From) != nil; {
				case moved && to == "":
					clear(b.want) // A new table takes its name.
				case moved:
					b = b.keptIn(to)
				}
				b.transfer(10)
				b.endsExact(t, store)
				isSound(t, store, name)
				backUp(t, store, name)
			}
			if midway < 3 {
				t.Errorf("only %d interruptions came between the root and the last group", midway)
			}
		})
	}
}
