package maintenance

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// relapsing is a store that keeps a copy of its file from before each move of tables. Once back is set, reads go to the last copy.
type relapsing struct {
	state.Store
	t      *testing.T
	before state.Store
	back   atomic.Bool
}

func (s *relapsing) Ledger(name string) state.Ledger {
	return relapsingLedger{s.Store.Ledger(name), s, name}
}

type relapsingLedger struct {
	state.Ledger
	store *relapsing
	name  string
}

func (l relapsingLedger) Alter(ctx context.Context, epoch batch.Epoch, catalog []byte, moves []state.Move) error {
	if len(moves) > 0 {
		path := filepath.Join(l.store.t.TempDir(), "before.db")
		file, err := os.ReadFile(l.store.String())
		if err == nil {
			err = os.WriteFile(path, file, 0o600)
		}
		if err != nil {
			return err
		}
		l.store.before = openFile(l.store.t, path)
	}
	return l.Ledger.Alter(ctx, epoch, catalog, moves)
}

func (l relapsingLedger) reader() state.Ledger {
	if l.store.back.Load() {
		return l.store.before.Ledger(l.name)
	}
	return l.Ledger
}

type readKey struct{}

// Head shows the relapse only to the test's own read, and then ends it, so that the read succeeds when it starts again.
func (l relapsingLedger) Head(ctx context.Context) (state.Head, error) {
	if ctx.Value(readKey{}) == nil {
		return l.Ledger.Head(ctx)
	}
	defer l.store.back.Store(false)
	return l.reader().Head(ctx)
}

func (l relapsingLedger) Get(ctx context.Context, table state.TableID, keys [][]byte) ([][]byte, state.Cursor, error) {
	return l.reader().Get(ctx, table, keys)
}

func (l relapsingLedger) Scan(ctx context.Context, table state.TableID, from []byte, limit int) (state.Page, error) {
	return l.reader().Scan(ctx, table, from, limit)
}

// The old rows are at the same txid as the new, so only the catalog tells them apart.
func TestReadsDoNotSeeAStoreThatHasGoneBackBeforeAMigration(t *testing.T) {
	ctx, store := t.Context(), &relapsing{Store: fileStore(t), t: t}
	start := func(migrate func(trident.Table[string, int64])) (*trident.Handle, trident.Table[string, int64]) {
		topology := trident.New("units")
		users := trident.GroupBy(trident.From(topology, "users", tridenttest.NewFeed("ada")), ops.Self)
		counts := trident.PersistentAggregate(users, "counts", ops.Count[string]())
		migrate(counts)
		h, err := trident.Start(ctx, topology, store, trident.WithLogger(slog.New(slog.DiscardHandler)))
		if err == nil {
			err = h.CatchUp(ctx)
		}
		if err != nil {
			t.Fatal(err)
		}
		return h, counts
	}
	h, _ := start(func(trident.Table[string, int64]) {})
	if err := h.Close(); err != nil {
		t.Fatal(err)
	}
	h, counts := start(func(counts trident.Table[string, int64]) {
		trident.MigrateValues(counts, 1, func(_ string, n int64) (int64, error) { return 100 * n, nil })
	})
	defer h.Close()

	ctx = context.WithValue(t.Context(), readKey{}, true)
	for name, read := range map[string]func() (int64, error){
		"Get": func() (int64, error) {
			n, _, err := counts.Get(ctx, h, "ada")
			return n, err
		},
		"Page": func() (n int64, _ error) {
			page, err := counts.Page(ctx, h, query.Range[string]{})
			for _, row := range page.Rows {
				n += row.Value
			}
			return n, err
		},
		"Scan": func() (n int64, _ error) {
			_, err := counts.Scan(ctx, h, func(_ string, value int64) error {
				n += value
				return nil
			})
			return n, err
		},
	} {
		store.back.Store(true)
		if n, err := read(); n != 100 || err != nil {
			t.Errorf("%s gives %d, %v; want 100", name, n, err)
		}
	}
}

// forgetful is a store whose groups lose the copies of one migration, once they have taken them all.
type forgetful struct {
	state.Store
	losses *atomic.Int64
}

func (s forgetful) Ledger(name string) state.Ledger {
	return wrapGroups(s.Store.Ledger(name), func(group state.Group) state.Group { return &forgetfulGroup{Group: group, losses: s.losses} })
}

func wrapGroups(ledger state.Ledger, wrap func(state.Group) state.Group) state.Ledger {
	root, groups := state.Split(ledger)
	whole := &state.Grouped{Ledger: root}
	for _, group := range groups {
		whole.Groups = append(whole.Groups, wrap(group))
	}
	return whole
}

type forgetfulGroup struct {
	state.Group
	losses       *atomic.Int64
	losing, lost bool
}

func (g *forgetfulGroup) Fold(ctx context.Context, epoch batch.Epoch, piece state.Piece) error {
	if g.losing = !g.lost && (g.losing || piece.Loads); !g.losing {
		return g.Group.Fold(ctx, epoch, piece)
	}
	if g.lost = piece.Last; g.lost {
		g.losses.Add(1)
	}
	return nil
}

func TestAMigrationStartsAgainIfAGroupLosesItsCopies(t *testing.T) {
	t.Parallel()
	store, feed := forgetful{groupedStores(t, 2)(t), new(atomic.Int64)}, tridenttest.NewFeed(customers(20)...)
	run(t, newBills(feed, 1).Topology, store).crash()
	b := newBills(feed, 2)
	b.want(run(t, b.Topology, store), 20, 10)
	equal(t, store.losses.Load(), 2)
}
