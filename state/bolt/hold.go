package bolt

import (
	"context"
	"time"

	"github.com/tine/tine/state"
)

// hold identifies a hold on a topology's journal. Holds are kept in memory, since only this process can trim the
// file.
type hold struct {
	topology string
	holder   uint64
}

func (l *ledger) Hold(_ context.Context, holder uint64, d time.Duration) error {
	s := l.store
	if s.db.IsReadOnly() {
		return nil
	}
	// The write transaction serves as the mutex for s.holds, and waits for any trim in progress.
	return s.recoverDamage(func() error {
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
