package state

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/tine/tine/batch"
)

// Preview says what a [Restore] would do to the topology that it replaces. If that is running, the counts may grow.
type Preview struct {
	// Exists says that there is such a topology. It is false after an interrupted restore, which may have left inboxes all the same.
	// TxID is its last commit, and Commits counts those after the backup's.
	Exists  bool       `json:"exists"`
	TxID    batch.TxID `json:"txid"`
	Commits uint64     `json:"commits"`
	// Tables lists those that go back to the backup, and Dropped those that the backup lacks.
	Tables  []string `json:"tables"`
	Dropped []string `json:"dropped"`
	// Erasures counts those that are undone. One that found nothing counts too, since the backup may have its key.
	Erasures uint64 `json:"erasures"`
	// Letters counts the backup's kept dead letters that come back, having been discarded or re-driven since, or expired.
	Letters uint64         `json:"letters"`
	Inboxes []InboxOutcome `json:"inboxes"`
	Sinks   []SinkOutcome  `json:"sinks"`
}

// SinkOutcome is a sink that has had output which the restored topology will make again.
type SinkOutcome struct {
	Name string `json:"name"`
	// TxID is the last commit that it is known to have, and Mark is that commit as `tine sink resume` takes it.
	TxID batch.TxID `json:"txid"`
	Mark string     `json:"mark"`
	// It will get all output after the txid After.
	After batch.TxID `json:"after"`
}

// PreviewRestore checks a backup, and says what restoring it would discard. It writes nothing.
func PreviewRestore(ctx context.Context, store Store, topology string, backup io.ReadSeeker) (Preview, error) {
	p := Preview{Tables: []string{}, Dropped: []string{}, Inboxes: []InboxOutcome{}, Sinks: []SinkOutcome{}} // In JSON, none is null.
	if _, err := backup.Seek(0, io.SeekStart); err != nil {
		return p, err
	}
	m, err := inspect(backup)
	if err := cmp.Or(err, batch.CheckName("topology", topology)); err != nil {
		return p, err
	}
	r := &restore{ledger: store.Ledger(topology)}
	head, err := r.open(ctx)
	if err != nil {
		return p, err
	}
	stored, _ := ReadCatalog(head) // A topology that is damaged can be replaced.
	p.Exists = len(head.Catalog) > 0 && !stored.Unfinished
	p.TxID = head.Commit.TxID
	p.Commits = uint64(max(p.TxID, m.Commit.TxID) - m.Commit.TxID)
	for _, name := range stored.Names(Values) {
		if _, has := m.Catalog.Tables[name]; name == WholeOf(name) && has {
			p.Tables = append(p.Tables, name)
		} else if name == WholeOf(name) {
			p.Dropped = append(p.Dropped, name)
		}
	}
	for _, name := range m.Catalog.Names(Output) {
		if mark := head.Marks[name]; mark.TxID > m.Commit.TxID {
			text := fmt.Sprintf("%d-%016x", mark.TxID, mark.ID)
			p.Sinks = append(p.Sinks, SinkOutcome{Name: name, TxID: mark.TxID, Mark: text, After: m.Marks[name].TxID})
		}
	}
	positions, err := ReadPositions(ctx, r.ledger, head, MaintenanceSource)
	if err != nil && !batch.Permanent(err) {
		return p, err
	}
	p.Erasures = max(ErasuresIn(positions[ErasuresPartition]), m.erasures) - m.erasures
	if p.Exists && m.Catalog.Has(lettersTable) == nil {
		if p.Letters, err = returningLetters(ctx, r.ledger, head, backup); err != nil {
			return p, err
		}
	}
	_, p.Inboxes, err = chooseInboxes(ctx, r.ledger, head, m, m.Topology == topology)
	return p, err
}

// lettersTable has the name query.LettersTable, which this package may not import.
var lettersTable = TableID{Values, "dead_letters"}

// returningLetters counts the letters that a backup has, and a ledger has not.
func returningLetters(ctx context.Context, ledger Ledger, head Head, backup io.ReadSeeker) (uint64, error) {
	letters, err := lettersIn(backup)
	if err != nil || len(letters) == 0 {
		return 0, err
	}
	err = Scan(ctx, ledger, head, lettersTable, func(id, letter []byte) error {
		if letters[string(id)] == crc32.ChecksumIEEE(letter) {
			delete(letters, string(id))
		}
		return nil
	})
	if err != nil && !batch.Permanent(err) { // Letters that are damaged come back too.
		return 0, err
	}
	return uint64(len(letters)), nil
}

// lettersIn returns the checksum of each letter of a backup, by id. An id alone may be of another letter in another history.
func lettersIn(backup io.ReadSeeker) (map[string]uint32, error) {
	if _, err := backup.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	letters := map[string]uint32{}
	note := func(table TableID, rows Rows) error {
		if table != lettersTable {
			return nil
		}
		for id, letter := range rows.All() {
			if letter == nil {
				delete(letters, string(id))
			} else {
				letters[string(id)] = crc32.ChecksumIEEE(letter)
			}
		}
		return nil
	}
	_, err := readArchive(backup, archiveVisitor{rows: note, entry: func(e Entry) error {
		changes, err := e.changes()
		for i := 0; i < len(changes) && err == nil; i++ {
			err = note(changes[i].Table, changes[i].Rows)
		}
		return err
	}})
	return letters, err
}
