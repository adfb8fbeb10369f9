package simulation

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/storetest"
)

// memory is a ledger that can go back in time.
type memory struct {
	mu       sync.Mutex
	versions []*contents // The newest last. None is changed.
	holds    map[uint64]time.Time
}

type contents struct {
	head    state.Head
	journal []state.Entry
	tables  map[state.TableID]map[string][]byte
}

const mostLost = 30

func newMemory() *memory {
	return &memory{versions: []*contents{{tables: map[state.TableID]map[string][]byte{}}}, holds: map[uint64]time.Time{}}
}

func (m *memory) now() *contents {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.versions[len(m.versions)-1]
}

// frozen returns a ledger that stays as this one is now.
func (m *memory) frozen() *memory { return &memory{versions: []*contents{m.now()}} }

// lose forgets the newest writes.
func (m *memory) lose(writes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.versions = m.versions[:max(1, len(m.versions)-writes)]
}

func (m *memory) change(ctx context.Context, change func(*contents) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := *m.versions[len(m.versions)-1]
	next.tables = maps.Clone(next.tables)
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := change(&next); err != nil {
		return err
	}
	m.versions = append(m.versions[max(0, len(m.versions)-mostLost):], &next)
	return nil
}

func (m *memory) write(ctx context.Context, epoch batch.Epoch, write func(*contents) error) error {
	return m.change(ctx, func(c *contents) error {
		if c.head.Epoch.Count == 0 {
			return state.ErrDiverged
		}
		if err := c.head.Admit(epoch); err != nil {
			return err
		}
		return write(c)
	})
}

// through is a write that needs the journal to hold a commit.
func (m *memory) through(ctx context.Context, epoch batch.Epoch, commit batch.Commit, write func(*contents) error) error {
	return m.write(ctx, epoch, func(c *contents) error {
		if !slices.ContainsFunc(c.journal, func(e state.Entry) bool { return e.Commit == commit }) {
			return state.ErrDiverged
		}
		return write(c)
	})
}

func (c *contents) apply(changes []state.Change) {
	copied := map[state.TableID]bool{}
	for _, change := range changes {
		if !copied[change.Table] {
			rows := map[string][]byte{}
			maps.Copy(rows, c.tables[change.Table])
			c.tables[change.Table], copied[change.Table] = rows, true
		}
		for key, value := range change.Rows.All() {
			if c.tables[change.Table][string(key)] = bytes.Clone(value); value == nil {
				delete(c.tables[change.Table], string(key))
			}
		}
	}
}

func (c *contents) ownHead() state.Head {
	h := c.head
	h.Marks, h.Puts, h.Catalog = maps.Clone(h.Marks), maps.Clone(h.Puts), bytes.Clone(h.Catalog)
	return h
}

func (*memory) Traits() state.Traits { return state.Traits{PieceRows: 7, Shared: true} }

func (m *memory) Head(ctx context.Context) (state.Head, error) { return m.now().ownHead(), ctx.Err() }

func (m *memory) Fence(ctx context.Context, token uint64) (head state.Head, err error) {
	err = m.change(ctx, func(c *contents) error {
		c.head.Epoch = batch.Epoch{Count: c.head.Epoch.Count + 1, Token: token}
		head = c.ownHead()
		return nil
	})
	return head, err
}

func (m *memory) Append(ctx context.Context, epoch batch.Epoch, parent batch.Commit, entry state.Entry) error {
	return m.write(ctx, epoch, func(c *contents) error {
		c.journal = append(slices.Clip(c.journal), state.Entry{Commit: entry.Commit, Data: bytes.Clone(entry.Data)})
		return c.head.Append(parent, entry.Commit)
	})
}

func (m *memory) Entries(ctx context.Context, from batch.TxID, maxBytes int) (found []state.Entry, _ error) {
	journal := m.now().journal
	first := slices.IndexFunc(journal, func(e state.Entry) bool { return e.Commit.TxID == from })
	for i := first; first >= 0 && i < len(journal) && (maxBytes > 0 || i == first); i++ {
		found, maxBytes = append(found, state.Entry{Commit: journal[i].Commit, Data: bytes.Clone(journal[i].Data)}), maxBytes-len(journal[i].Data)
	}
	return found, ctx.Err()
}

func (m *memory) Fold(ctx context.Context, epoch batch.Epoch, piece state.Piece) error {
	return m.through(ctx, epoch, piece.Through, func(c *contents) error {
		c.apply(piece.Changes)
		return c.head.Advance(piece)
	})
}

func (m *memory) Put(ctx context.Context, epoch batch.Epoch, on state.Basis, changes []state.Change) error {
	return m.write(ctx, epoch, func(c *contents) error {
		c.apply(changes)
		return c.head.Put(on)
	})
}

func (m *memory) Mark(ctx context.Context, epoch batch.Epoch, sink string, through batch.Commit) error {
	return m.through(ctx, epoch, through, func(c *contents) error { return c.head.Mark(sink, through) })
}

func (m *memory) Trim(ctx context.Context, epoch batch.Epoch, through batch.Commit) error {
	return m.through(ctx, epoch, through, func(c *contents) error {
		c.journal = c.journal[slices.IndexFunc(c.journal, func(e state.Entry) bool { return e.Commit == through })+1:]
		err := c.head.Trim(through)
		for _, until := range m.holds {
			if err == nil && time.Now().Before(until) {
				return state.ErrHeld
			}
		}
		return err
	})
}

func (m *memory) Alter(ctx context.Context, epoch batch.Epoch, catalog []byte, moves []state.Move) error {
	return m.write(ctx, epoch, func(c *contents) error {
		for _, move := range moves {
			rows := c.tables[move.From]
			if delete(c.tables, move.From); move.To != "" {
				c.tables[state.TableID{Kind: move.From.Kind, Name: move.To}] = rows
			}
		}
		return c.head.Alter(bytes.Clone(catalog), moves)
	})
}

func (m *memory) Reset(ctx context.Context, epoch batch.Epoch, base batch.Commit, marks map[string]batch.Commit, keep ...state.TableID) error {
	return m.write(ctx, epoch, func(c *contents) error {
		for id := range c.tables {
			if !slices.Contains(keep, id) {
				delete(c.tables, id)
			}
		}
		c.journal = nil
		c.head.Reset(base, marks)
		return nil
	})
}

func (m *memory) Hold(_ context.Context, holder uint64, d time.Duration) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.holds[holder] = time.Now().Add(d)
	return nil
}

func (m *memory) Get(ctx context.Context, table state.TableID, keys [][]byte) (values [][]byte, _ state.Cursor, _ error) {
	c := m.now()
	for _, key := range keys {
		values = append(values, bytes.Clone(c.tables[table][string(key)]))
	}
	return values, c.head.Fold, ctx.Err()
}

func (m *memory) Scan(ctx context.Context, table state.TableID, from []byte, limit int) (state.Page, error) {
	c := m.now()
	keys, page := slices.Sorted(maps.Keys(c.tables[table])), state.Page{Fold: c.head.Fold}
	first, _ := slices.BinarySearch(keys, string(from))
	for i, key := range keys[first:] {
		if i == limit {
			page.Next = []byte(key)
			break
		}
		page.Rows.Put([]byte(key), c.tables[table][key])
	}
	return page, ctx.Err()
}

// memories is a store of such ledgers.
type memories struct{ ledgers sync.Map }

func (s *memories) Ledger(topology string) state.Ledger {
	m, _ := s.ledgers.LoadOrStore(topology, newMemory())
	return m.(*memory)
}

func (s *memories) Topologies(context.Context) (names []string, _ error) {
	for name, m := range s.ledgers.Range {
		if m.(*memory).now().head.Epoch.Count > 0 {
			names = append(names, name.(string))
		}
	}
	slices.Sort(names)
	return names, nil
}

func (*memories) String() string { return "memory" }
func (*memories) Close() error   { return nil }

func TestTheSimulatedStoreKeepsTheContract(t *testing.T) {
	stores := map[string]*memories{}
	storetest.Run(t, func(_ *testing.T, dir string) state.Store {
		if stores[dir] == nil {
			stores[dir] = &memories{}
		}
		return stores[dir]
	})
}

// relapsed is a ledger that is back in time for its first read of the journal.
type relapsed struct {
	*memory
	read bool
}

func (l *relapsed) Entries(ctx context.Context, from batch.TxID, maxBytes int) ([]state.Entry, error) {
	if !l.read {
		l.read = true
		return nil, nil
	}
	return l.memory.Entries(ctx, from, maxBytes)
}

func TestAStoreThatGoesBackAndOnAgainIsNotTakenForDamaged(t *testing.T) {
	ledger := newMemory()
	head, _ := ledger.Fence(t.Context(), 1)
	if err := ledger.Append(t.Context(), head.Epoch, head.Commit, state.Entry{Commit: batch.Commit{TxID: 1}}); err != nil {
		t.Fatal(err)
	}
	if _, _, err := journal.Recover(t.Context(), &relapsed{memory: ledger}, ledger.now().head); !errors.Is(err, state.ErrDiverged) {
		t.Errorf("got %v", err)
	}
}
