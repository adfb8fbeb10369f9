package operator

import "github.com/tine/tine/internal/tasks"

// Replay takes one value through a list of records, so that a record that fails
// leaves no trace, though its call may have changed the value in place. It goes
// back to the last saved value, plays the good records since then again, and
// saves. So a good record runs at most twice, and only on a key with a bad one.
type Replay struct {
	// Play takes the value through one record. It may panic.
	Play func(record int) error
	// Save remembers the value, and Restore goes back to it.
	Save, Restore func() error
	// Failed is told of a record that failed. If it returns nil, the rest go on.
	Failed func(record int, err error) error
}

// Run plays records, starting from the saved value. It changes the slice.
func (r *Replay) Run(records []int) error {
	for upTo := len(records); ; {
		if err := tasks.Protect(r.Restore); err != nil {
			return err
		}
		done := 0
		err := tasks.Protect(func() error {
			for ; done < upTo; done++ {
				if err := r.Play(records[done]); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			if err := r.Failed(records[done], err); err != nil {
				return err
			}
			copy(records[1:], records[:done])
			records, upTo = records[1:], done
			continue
		}
		if records = records[upTo:]; len(records) == 0 {
			return nil
		}
		if err := tasks.Protect(r.Save); err != nil {
			return err
		}
		upTo = len(records)
	}
}
