package simulation

import (
	"context"

	"github.com/tine/tine/internal/backfill"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
)

// version is that of the table of cards. Each has its own numbers for cards, and its own unit for their counts, in the
// same types. So only the catalog tells them apart, and a row that is converted twice, or not at all, is wrong.
type version int

func (v version) unit() int { return int(v) }

func (v version) key(k card) card   { return card{k.Owner, k.Number + int(v-1)*cardsPerOwner} }
func (v version) plain(k card) card { return card{k.Owner, k.Number - int(v-1)*cardsPerOwner} }
func (v version) has(k card) bool   { return k.Number/cardsPerOwner == int(v-1) }

func (v version) addMigrations(counts trident.Table[card, int]) {
	for from := version(1); from < v; from++ {
		trident.MigrateKeys(counts, int(from), func(k card) (card, error) { return v.key(from.plain(k)), nil })
		trident.MigrateValues(counts, int(from), func(_ card, n int) (int, error) { return n * v.unit() / from.unit(), nil })
	}
}

// newestVersion is that of the last build. In a seed that migrates, each build has the next.
func (w *world) newestVersion() version {
	if !w.migrates {
		return 1
	}
	return version(1 + w.build.Load())
}

// versionToStart is the newest, unless a migration has just been refused. Its error says to run the old program first.
func (w *world) versionToStart() version {
	if w.refused.Swap(false) {
		return w.storedVersion()
	}
	return w.newestVersion()
}

func (w *world) catalog() state.Catalog { return w.catalogOf(w.ledger.now().head) }

// catalogOf parses each catalog only once.
func (w *world) catalogOf(head state.Head) state.Catalog {
	if c, ok := w.catalogs.Load(string(head.Catalog)); ok {
		return c.(state.Catalog)
	}
	c, err := state.ReadCatalog(head)
	w.demand(err == nil, "the catalog does not read: %v", err)
	w.catalogs.Store(string(head.Catalog), c)
	return c
}

func (w *world) storedVersion() version { return version(w.catalog().Tables["cards"].VersionOr1()) }

// groupsHaveMoved reports whether each group has put a migration's copies in place, as the root has. They do so after the root.
func (w *world) groupsHaveMoved() bool {
	c := w.catalog()
	for i, g := range w.groupLedgers {
		if stamp := string(g.now().head.Catalog); stamp != c.Stamp {
			w.demand(c.Moving != nil || w.lostConfirmed, "atomic: the root has the stamp %q, and group %d has %q", c.Stamp, i, stamp)
			return false
		}
	}
	return true
}

// refills reports whether a migration has dropped the derived table, and its fill has yet to end.
func (w *world) refills() bool {
	ledger, head := w.frozen()
	positions, readErr := state.ReadPositions(forever, ledger, head, state.FillSource)
	fills, err := backfill.ProgressOf(head, positions)
	w.demand(readErr == nil && err == nil, "the progress of the fills does not read: %v, %v", readErr, err)
	_, exists := w.catalog().Tables["owners"]
	return w.migrates && (!exists || fills.Pending()["owners"] != "")
}

// rollOut takes the replacement of earlier builds one process further.
func (w *world) rollOut(ctx context.Context) {
	if w.rollOutPause.Add(-1) >= 0 {
		return
	}
	for _, p := range w.alive() {
		switch {
		case p.version == w.newestVersion():
		case !p.replaced:
			p.replaced = true
			w.start(ctx)
			return
		default:
			if w.happens("roll-out", "a freeze of a process that is being replaced", 0.1) {
				p.frozen.cast(2 * patience)
			}
			w.running.Go(p.leave)
		}
	}
}

// followMigration aims faults and reads at the short time that a migration takes. It follows each write, under serial.
func (w *world) followMigration(op string, before state.Head) {
	was, now := w.catalogOf(before), w.catalog()
	switch {
	case op == "alter" && now.Migrated != was.Migrated:
		w.count("migrations")
		if w.losesWrites && w.groups > 0 && w.happens("copies", "a group that goes back just before it moves its copies", 0.3) {
			w.lostConfirmed = true
			w.groupLedgers[w.roll("copies", w.groups)].lose(1 + w.roll("copies", 6))
		}
		for _, p := range w.alive() {
			for range 3 {
				p.ask(p.ctx, w.readCards)
			}
		}
	case len(now.Migrating) == 0:
	case w.happens("migration", "a crash in the middle of a migration", 0.02):
		w.running.Go(w.crashAny)
	case w.losesWrites && w.happens("migration", "a store that loses a migration's newest writes", 0.1):
		w.lostConfirmed = true
		w.ledger.lose(1 + w.roll("migration", 4))
	case op == "fold" && w.groups > 0 && w.happens("copies", "a group that loses a migration's newest copies", 0.1):
		w.groupLedgers[w.roll("copies", w.groups)].loseUnconfirmed()
	}
}
