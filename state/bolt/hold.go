package bolt

import (
	"context"
	"time"

	"github.com/tine/tine/state"
)

// hold is kept in memory, since only this process can trim the file.
type hold struct {
	topology string
	holder   uint64
}

func (l *ledger) Hold(_ context.Context, holder uint64, d time.Duration) error {
	s := l.store
	if s.db.IsReadOnly() {
		return nil
	}
	// A write transaction guards the holds, and waits for a trim that is under way.
	return s.guard(func() error {
		tx, err := s.db.Begin(true)
		if err != nil {
			return err
		}
		delete(s.holds, hold{string(l.name), holder})
		if d > 0 {
			s.holds[hold{string(l.name), holder}] = time.Now().Add(d)
		}
		return tx.Rollback()
	})
}

func (l *ledger) checkHolds() error {
	for h, until := range l.store.holds {
		if h.topology == string(l.name) && time.Now().Before(until) {
			return state.ErrHeld
		}
	}
	return nil
}
