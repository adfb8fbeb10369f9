package cache

import (
	"maps"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Tables lists those that the cache was set up with, in no order.
func (c *Cache) Tables() []state.TableID { return slices.Collect(maps.Keys(c.tables)) }

// AppendChanges adds what the commits after one txid, up to another, have made of a shard: each key once, in no order.
// The first txid must not be before the last [Cache.Release], and the second must be pinned.
func (c *Cache) AppendChanges(rows state.Rows, table state.TableID, of batch.Shard, after, through batch.TxID) (state.Rows, error) {
	s := &c.tables[table].shards[of]
	s.mu.Lock()
	defer s.mu.Unlock()
	if through < s.floor {
		return nil, state.ErrOvertaken
	}
	for _, at := range s.recent {
		newest := cell(s.buffer[at:])
		if newest[0]&dead != 0 {
			continue
		}
		if then := s.cellAt(newest, through); then != nil && then.txid() > after {
			_, _, size := then.row()
			rows = append(rows, then[cellHeader:][:size]...)
		}
	}
	return rows, c.checkPin(through)
}
