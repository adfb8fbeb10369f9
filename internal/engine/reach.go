package engine

import (
	"maps"
	"sync"

	"github.com/tine/tine/state"
)

// reach is a copy of each source's committed positions. If the store loses commits,
// it is all that is left to say which input must be read again.
type reach struct {
	mu        sync.Mutex
	committed map[string]map[string][]byte
	// lost is the copy of an earlier history, until a commit has taken note of it.
	lost map[string]map[string][]byte
}

func newReach(sources []Source, positions []map[string][]byte) *reach {
	r := &reach{committed: map[string]map[string][]byte{}}
	for i, s := range sources {
		r.committed[s.Name] = map[string][]byte{}
		maps.Copy(r.committed[s.Name], positions[i])
	}
	return r
}

// follow takes over from the epoch before.
func (r *reach) follow(earlier *reach, continues bool) {
	earlier.mu.Lock()
	defer earlier.mu.Unlock()
	if r.lost = earlier.lost; !continues && r.lost == nil {
		r.lost, earlier.lost, earlier.committed = earlier.committed, earlier.committed, nil
	}
}

func (r *reach) observe(changes []state.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lost = nil
	for _, c := range changes {
		if positions := r.committed[c.Table.Name]; positions != nil && c.Table.Kind == state.Positions {
			for partition, position := range c.Rows.All() {
				if positions[string(partition)] = position; position == nil {
					delete(positions, string(partition))
				}
			}
		}
	}
}

func (r *reach) lostBy(source string) map[string][]byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.lost[source])
}
