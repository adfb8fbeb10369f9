package groups

import (
	"context"
	"fmt"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/state"
)

// forgetful is a store with one server that confirms every piece and trim, and keeps none. That is a group, if it has any.
type forgetful struct{ state.Store }

func (s forgetful) Ledger(name string) state.Ledger {
	root, groups := state.Split(s.Store.Ledger(name))
	if len(groups) == 0 {
		return forgetfulLedger{root}
	}
	return &state.Grouped{Ledger: root, Groups: append([]state.Group{forgetfulGroup{groups[0]}}, groups[1:]...)}
}

type forgetfulLedger struct{ state.Ledger }

func (forgetfulLedger) Fold(context.Context, batch.Epoch, state.Piece) error  { return nil }
func (forgetfulLedger) Trim(context.Context, batch.Epoch, batch.Commit) error { return nil }

type forgetfulGroup struct{ state.Group }

func (forgetfulGroup) Fold(context.Context, batch.Epoch, state.Piece) error  { return nil }
func (forgetfulGroup) Trim(context.Context, batch.Epoch, batch.Commit) error { return nil }

func TestRestoreFailsIfAServerLosesTheRowsJustBeforeItsEnd(t *testing.T) {
	t.Parallel()
	b, file := newBank(40), openBolt(t)
	b.transfer(30)
	b.endsExact(t, file)
	backup, want := backUp(t, file, name), stored(t, file)
	for _, groups := range []int{1, 2} {
		t.Run(fmt.Sprint(groups), func(t *testing.T) {
			store := open(t, redistest.Start(t), groups)
			failsWith(t, restore(t, forgetful{store}, name, backup), state.ErrDiverged, "run it again")
			check(t, restore(t, store, name, backup))
			same(t, stored(t, store), want)
		})
	}
}
