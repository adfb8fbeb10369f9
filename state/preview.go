package state

import (
	"cmp"
	"context"
	"fmt"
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
	// Erasures counts those that are undone.
	Erasures uint64         `json:"erasures"`
	Inboxes  []InboxOutcome `json:"inboxes"`
	Sinks    []SinkOutcome  `json:"sinks"`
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
func PreviewRestore(ctx context.Context, store Store, topology string, backup io.Reader) (Preview, error) {
	p := Preview{Tables: []string{}, Dropped: []string{}, Inboxes: []InboxOutcome{}, Sinks: []SinkOutcome{}} // In JSON, none is null.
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
	_, p.Inboxes, err = chooseInboxes(ctx, r.ledger, head, m, m.Topology == topology)
	return p, err
}
