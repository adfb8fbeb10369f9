package operator

import (
	"github.com/tine/tine/internal/panics"
)

// Replay takes one value through a list of records, so that a call that fails leaves no trace, though it may
// have changed the value in place. It goes back to the last saved value, plays the good records since then
// again, and saves. So a good record runs again only on a key that has had a failure.
type Replay struct {
	// Play takes the value through one record. It may panic.
	Play func(record int) error
	// Save remembers the value, and Restore goes back to it.
	Save, Restore func() error
	// Store, if set, is called in place of Save after the last record. If either finds that the value
	// cannot be stored, the record that has made it so has failed.
	Store func() error
	// Retry, if set, reports whether a record that has failed so often in a row is to be played again.
	Retry func(err error, failures int) bool
	// Failed is told of a record that failed. If it returns nil, the rest go on.
	Failed func(record int, err error) error
}

// Run plays records, starting from the saved value. It changes the slice.
func (r *Replay) Run(records []int) error {
	var failing, failures int // A record, and how often it has failed in a row.
	for upTo := len(records); ; {
		if err := panics.Catch(r.Restore); err != nil {
			return err
		}
		done, err := r.play(records[:upTo])
		if err == nil {
			err = r.keep(upTo == len(records))
		}
		switch {
		case err == nil && upTo == len(records):
			return nil
		case err == nil:
			records = records[upTo:]
			upTo = len(records)
			continue
		case done == upTo && (upTo == 0 || !BlamesRecord(err)):
			return err
		case done == upTo && upTo > 1:
			upTo /= 2 // One of them has spoilt the value.
			continue
		case done == upTo:
			done = 0
		}
		if failing != records[done] {
			failing, failures = records[done], 0
		}
		failures++
		if r.Retry != nil && r.Retry(err, failures) {
			upTo = done
			continue
		}
		if err := r.Failed(records[done], err); err != nil {
			return err
		}
		copy(records[1:], records[:done])
		records, upTo = records[1:], done
	}
}

func (r *Replay) play(records []int) (done int, err error) {
	err = panics.Catch(func() error {
		for ; done < len(records); done++ {
			if err := r.Play(records[done]); err != nil {
				return err
			}
		}
		return nil
	})
	return done, err
}

func (r *Replay) keep(last bool) error {
	switch {
	case !last:
		return panics.Catch(r.Save)
	case r.Store != nil:
		return panics.Catch(r.Store)
	}
	return nil
}
