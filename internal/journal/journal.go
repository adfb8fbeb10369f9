package journal

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/state"
)

// Journal is the leader's handle on a ledger, for one epoch. One goroutine may commit while another folds and
// trims, and one for each sink delivers. After any error, take a new epoch.
type Journal struct {
	ledger      state.Ledger // The one that its commits go to.
	whole       state.Ledger // The same, or the [state.Grouped] that it is the root of.
	retired     atomic.Bool
	paused      atomic.Bool
	catalogLock wait.Lock    // Held while the catalog is written.
	buffer      []byte       // The last entry's memory, which the next one reuses.
	stored      batch.Commit // The last commit appended. It is ahead of the head until it is published.

	mu      sync.Mutex
	head    state.Head
	entries []entryInfo               // The entries after head.Trimmed.
	written int                       // The bytes of all entries that this Journal has known.
	trimmed int                       // The part of written that has been trimmed.
	owed    map[string][]batch.Commit // For each sink, the commits with output after its mark.
	scans   *sync.Map                 // The txid of each running scan, keyed by a channel that is closed when it ends.
	memory  memory
}

// entryInfo is what is kept in memory of an entry.
type entryInfo struct {
	commit batch.Commit
	end    int // Journal.written, just after this entry.
}

// Recover sets up the journal from the head that [state.Ledger.Fence] returned. It also returns
// what the journal adds to the named tables, as [state.Replay] does.
func Recover(
	ctx context.Context, ledger state.Ledger, head state.Head, tables ...state.TableID,
) (j *Journal, unfolded []state.Change, err error) {
	j = &Journal{ledger: ledger, whole: ledger, head: head, stored: head.Commit, owed: map[string][]batch.Commit{}, scans: &sync.Map{}}
	catalog, err := state.ReadCatalog(head)
	if err != nil {
		return nil, nil, err
	}
	j.paused.Store(catalog.Paused)
	j.memory.output = map[outputKey][]state.Rows{}
	j.head.Marks = map[string]batch.Commit{}
	maps.Copy(j.head.Marks, head.Marks)
	unfolded, err = state.Replay(ctx, ledger, head, tables, func(entry state.Entry, changes []state.Change) {
		j.track(Stored{entry.Commit, changes, len(entry.Data)})
	})
	if err != nil {
		return nil, nil, err
	}
	return j, unfolded, nil
}

// RecoverRoot is [Recover] for a leader, which leaves the groups of a ledger to their owners: see [Groups].
// It still scans and trims the whole.
func RecoverRoot(ctx context.Context, ledger state.Ledger, head state.Head, tables ...state.TableID) (*Journal, []state.Change, error) {
	root, _ := state.Split(ledger)
	j, unfolded, err := Recover(ctx, root, head, tables...)
	if err == nil {
		j.whole = ledger
	}
	return j, unfolded, err
}

// CountParts adds to the size of the last entry the bytes of unfolded parts that the owners have found in their groups.
func (j *Journal) CountParts(bytes int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if n := len(j.entries); n > 0 {
		j.written += bytes
		j.entries[n-1].end += bytes
	}
}

// ReadHistory returns the history of a head, with a new epoch that has the given seed.
func ReadHistory(ctx context.Context, ledger state.Ledger, head state.Head, seed uint64) (history.History, error) {
	return history.Read(history.Era{First: head.Commit.TxID + 1, Seed: seed}, func(visit func(first, seed []byte) error) error {
		return state.Scan(ctx, ledger, head, state.TableID{Kind: state.Positions, Name: state.HistorySource}, visit)
	})
}

// track adds an entry to the counts of bytes, and to the output that each sink is owed.
func (j *Journal) track(entry Stored) {
	j.written += entry.bytes
	j.entries = append(j.entries, entryInfo{entry.Commit, j.written})
	for _, c := range entry.Changes {
		if c.Table.Kind != state.Output || entry.Commit.TxID <= j.head.Marks[c.Table.Name].TxID {
			continue
		}
		if owed := j.owed[c.Table.Name]; len(owed) == 0 || owed[len(owed)-1] != entry.Commit {
			j.owed[c.Table.Name] = append(owed, entry.Commit)
		}
	}
}

// Succeed makes this journal's folds also wait for the scans of an earlier epoch's journal. Call it before any
// other use.
func (j *Journal) Succeed(earlier *Journal) { j.scans = earlier.scans }

// Retire fails every scan with [state.ErrOvertaken]. It is for a journal whose commits the store has lost.
func (j *Journal) Retire() { j.retired.Store(true) }

// Head returns the head as this journal's writes have left it.
func (j *Journal) Head() state.Head {
	j.mu.Lock()
	defer j.mu.Unlock()
	head := j.head
	head.Marks = maps.Clone(head.Marks)
	return head
}

// Backlog says what work the journal holds.
type Backlog struct {
	// Bytes is the size of all entries, and Unfolded is the size of those that wait for a fold.
	Bytes, Unfolded int
	// Owing says that a sink has yet to get some output.
	Owing bool
}

// Backlog returns what work the journal holds.
func (j *Journal) Backlog() Backlog {
	j.mu.Lock()
	defer j.mu.Unlock()
	folded := j.trimmed
	if n := j.head.Fold.Done - j.head.Trimmed; n > 0 {
		folded = j.entries[n-1].end
	}
	return Backlog{Bytes: j.written - j.trimmed, Unfolded: j.written - folded, Owing: len(j.owed) > 0}
}

// Kept returns the bytes that cannot be trimmed until a sink has its output.
func (j *Journal) Kept(sink string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.owed[sink]) == 0 {
		return 0
	}
	if n := j.owed[sink][0].TxID - 1 - j.head.Trimmed; n > 0 {
		return j.written - j.entries[n-1].end
	}
	return j.written - j.trimmed
}

// trimmable returns how many entries are both folded and delivered.
func (j *Journal) trimmable() int {
	through := j.head.Fold.Done
	for _, owed := range j.owed {
		through = min(through, owed[0].TxID-1)
	}
	return int(through - j.head.Trimmed)
}

// Stored is a batch that the store has taken.
type Stored struct {
	Commit  batch.Commit
	Changes []state.Change
	bytes   int
}

// Commit stores a batch on top of the last, in one write. The store takes it only in this journal's epoch.
// No fold, scan or sink gets the batch until it is passed to [Journal.Publish]. parts is what the groups have stored of it.
func (j *Journal) Commit(ctx context.Context, commit batch.Commit, changes []state.Change, parts ...Size) (Stored, error) {
	entry := newEntry(&j.buffer, commit, changes)
	if err := j.ledger.Append(ctx, j.Head().Epoch, j.stored, entry); err != nil {
		return Stored{}, err
	}
	j.stored = commit
	return Stored{commit, changes, len(entry.Data) + Sizes(parts).Bytes()}, nil
}

// newEntry reuses the memory of the entry before, and leaves its own for the next unless that is much too large.
func newEntry(buffer *[]byte, commit batch.Commit, changes []state.Change) state.Entry {
	entry := state.NewEntry(*buffer, commit, changes)
	*buffer = entry.Data
	if cap(entry.Data) > 4*len(entry.Data) {
		*buffer = nil
	}
	return entry
}

// Whole reads all that a commit has changed, in the groups too. It must not have been trimmed.
func (j *Journal) Whole(ctx context.Context, commit batch.Commit) (all []state.Change, err error) {
	err = state.ReadJournal(ctx, j.whole, commit.TxID-1, commit, func(_ state.Entry, changes []state.Change) { all = changes })
	return all, err
}

// Publish lets folds, scans and sinks have a batch. Call it once every cache
// shows that batch, so that none of them is ahead of a cache.
func (j *Journal) Publish(s Stored) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.head.Commit = s.Commit
	j.track(s)
	j.memory.keep(s)
}

// Verify checks that the ledger and its groups still have this epoch and its last commit. An idle leader calls it,
// since it makes no write that the store could refuse. It must not run at the same time as Commit.
func (j *Journal) Verify(ctx context.Context) error {
	ours := j.Head()
	stored, err := j.ledger.Head(ctx)
	if err != nil {
		return err
	}
	if err := stored.Admit(ours.Epoch); err != nil {
		return err
	}
	if stored.Commit != j.stored || stored.Fold.Done < ours.Fold.Done || stored.Trimmed < ours.Trimmed {
		return state.ErrDiverged
	}
	_, groups := state.Split(j.whole)
	for _, group := range groups {
		stored, err := group.Head(ctx)
		if err != nil {
			return err
		}
		if stored.Epoch != ours.Epoch || stored.Commit != j.stored || stored.Fold.Done < ours.Fold.Done {
			return state.ErrDiverged
		}
	}
	return nil
}

// Since visits the commits after a txid, up to the last. It fails with
// [state.ErrDiverged] if some have left the journal.
func (j *Journal) Since(ctx context.Context, after batch.TxID, visit func(batch.Commit, []state.Change)) error {
	return state.ReadJournal(ctx, j.whole, after, j.Head().Commit, func(entry state.Entry, changes []state.Change) {
		visit(entry.Commit, changes)
	})
}

// Pause stores whether the topology is paused.
func (j *Journal) Pause(ctx context.Context, paused bool) error {
	j.catalogLock.Lock()
	defer j.catalogLock.Unlock()
	if err := storePause(ctx, j.ledger, j.Head(), paused); err != nil {
		return err
	}
	j.paused.Store(paused)
	return nil
}

// Paused reports whether the store says that the topology is paused.
func (j *Journal) Paused() bool { return j.paused.Load() }

// DropSeen removes the [state.Seen] from the catalog, once a published commit has stored its positions.
func (j *Journal) DropSeen(ctx context.Context) error {
	j.catalogLock.Lock()
	defer j.catalogLock.Unlock()
	return storePause(ctx, j.ledger, j.Head(), j.Paused())
}
