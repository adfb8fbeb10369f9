package cache

import (
	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Pin returns the last committed txid, and keeps its values until unpin is called.
// Nothing waits for a pin: one that costs too much memory is revoked, and its
// reads then fail with [state.ErrOvertaken].
func (c *Cache) Pin() (txid batch.TxID, unpin func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.committed, c.pin(c.committed)
}

// PinAt is [Cache.Pin] for a txid that another worker has pinned.
func (c *Cache) PinAt(txid batch.TxID) (unpin func(), err error) { return c.pinChanges(txid, txid) }

// pinChanges keeps the values at a txid, and every key that has changed after an earlier one.
func (c *Cache) pinChanges(after, txid batch.TxID) (unpin func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.swept.clean > after || c.swept.floor > txid {
		return nil, state.ErrOvertaken
	}
	return c.pin(after), nil
}

// pinUnfolded is Pin, and also keeps every value that is newer than the last fold.
func (c *Cache) pinUnfolded() (folded, committed batch.TxID, unpin func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	folded = batch.TxID(c.folded.Load())
	return folded, c.committed, c.pin(folded)
}

func (c *Cache) pin(txid batch.TxID) (unpin func()) {
	c.pins[txid]++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.pins[txid]--
		if c.pins[txid] == 0 {
			delete(c.pins, txid)
		}
	}
}

// Floor returns the oldest txid at which a reader of this cache is, or could yet begin.
func (c *Cache) Floor() batch.TxID {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.floor()
}

func (c *Cache) floor() batch.TxID {
	floor := c.committed
	for txid := range c.pins {
		if c.checkPin(txid) == nil {
			floor = min(floor, txid)
		}
	}
	return floor
}

// Keep sets a standing pin for the readers on other workers. floor is the least [Cache.Floor] of those workers.
func (c *Cache) Keep(floor batch.TxID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remoteFloor = floor
}

// Retire fails every read from now on with [state.ErrOvertaken]. It is for a cache whose
// commits the store has lost, and whose txids are about to mean something else.
func (c *Cache) Retire() { c.retired.Store(true) }

// checkPin says whether what has just been read under a pin can be trusted.
func (c *Cache) checkPin(txid batch.TxID) error {
	if uint64(txid) < c.revoked.Load() || c.retired.Load() {
		return state.ErrOvertaken
	}
	return nil
}

// sweep says which versions the shards may discard.
type sweep struct {
	floor batch.TxID // No reader is at a txid before this.
	clean batch.TxID // The tables hold every txid up to this one. It is at most floor.
}

func (c *Cache) sweep() sweep {
	c.mu.Lock()
	defer c.mu.Unlock()
	floor := min(c.floor(), max(c.remoteFloor, batch.TxID(c.revoked.Load())))
	s := sweep{floor: floor, clean: min(floor, batch.TxID(c.folded.Load()))}
	c.swept.floor = max(c.swept.floor, s.floor)
	c.swept.clean = max(c.swept.clean, s.clean)
	return s
}
