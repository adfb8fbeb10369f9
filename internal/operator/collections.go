package operator

import "github.com/tine/tine/batch"

// collections is those of one step.
type collections []*Entries

// follow has them work on whichever shard a table does.
func (cs collections) follow(table *workingSet) {
	for _, e := range cs {
		table.companions = append(table.companions, e.roots)
	}
}

// want has a key's roots read along with the next that is needed.
func (cs collections) want(key []byte) {
	for _, e := range cs {
		e.want(key)
	}
}

func (cs collections) turnTo(key []byte) {
	for _, e := range cs {
		e.turnTo(key)
	}
}

func (cs collections) save() {
	for _, e := range cs {
		e.save()
	}
}

func (cs collections) restore() {
	for _, e := range cs {
		e.restore()
	}
}

func (cs collections) store() (changed bool) {
	for _, e := range cs {
		changed = e.store() || changed
	}
	return changed
}

func (cs collections) clear() {
	for _, e := range cs {
		e.opened().DeleteRange(nil, nil)
	}
}

// drop deletes a key's maps, outside any call for that key.
func (cs collections) drop(key []byte) {
	cs.turnTo(key)
	cs.clear()
	cs.store()
}

// Of returns the current key's map in one of the step's collections.
func (c *CellState) Of(table *Collection) *Entries {
	for _, e := range c.step.collections {
		if e.Collection == table {
			return e.opened()
		}
	}
	err := batch.Errorf(batch.ErrInvalid, "its function uses a table of maps or lists that the step was not given: "+
		"pass that table to the step, after the function")
	c.step.fail(c.step.failed("", err))
	panic(err)
}

// expire rings the timers of the collections that expire. It comes before the batch's records.
func (cs collections) expire() error {
	for _, e := range cs {
		if e.expiry == nil {
			continue
		}
		if err := e.expiry.timers.fire(e.expiry); err != nil {
			return err
		}
	}
	return nil
}

// report is [timers.report] for those.
func (cs collections) report() error {
	for _, e := range cs {
		if e.expiry == nil {
			continue
		}
		if err := e.expiry.timers.report(); err != nil {
			return err
		}
	}
	return nil
}
