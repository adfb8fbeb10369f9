package simulation

import (
	"context"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// remoteStore is the world's ledger, as one process reaches it.
type remoteStore struct {
	memories
	p *process
}

func (s *remoteStore) Ledger(string) state.Ledger {
	root := remoteLedger{s.p.ledger, s.p, " store ", &s.p.storeDown}
	if s.p.groups == 0 {
		return root
	}
	whole := &state.Grouped{Ledger: root}
	for i, g := range s.p.groupLedgers {
		whole.Groups = append(whole.Groups, remoteLedger{g.memory, s.p, groupSite(i), &g.down})
	}
	return whole
}

type remoteLedger struct {
	*memory
	p    *process
	site string
	down *spell
}

var forever = context.Background()

func (l remoteLedger) write(ctx context.Context, op string, epoch batch.Epoch, write func() error) error {
	_, err := call(ctx, l.p, l.site+op, l.down, func() (none struct{}, err error) {
		l.p.serial.Lock()
		defer l.p.serial.Unlock()
		before := l.now().head
		if err = write(); err == nil {
			l.p.checkWrite(l.memory, op, epoch, before)
		}
		return none, err
	})
	return err
}

func (l remoteLedger) Head(ctx context.Context) (state.Head, error) {
	return call(ctx, l.p, l.site+"head", l.down, func() (state.Head, error) { return l.memory.Head(forever) })
}

func (l remoteLedger) Fence(ctx context.Context, token uint64) (state.Head, error) {
	return call(ctx, l.p, l.site+"fence", l.down, func() (state.Head, error) {
		l.p.serial.Lock()
		defer l.p.serial.Unlock()
		return l.memory.Fence(forever, token)
	})
}

func (l remoteLedger) Append(ctx context.Context, epoch batch.Epoch, parent batch.Commit, entry state.Entry) error {
	return l.write(ctx, "append", epoch, func() error { return l.memory.Append(forever, epoch, parent, entry) })
}

func (l remoteLedger) Fold(ctx context.Context, epoch batch.Epoch, piece state.Piece) error {
	return l.write(ctx, "fold", epoch, func() error { return l.memory.Fold(forever, epoch, piece) })
}

func (l remoteLedger) Put(ctx context.Context, epoch batch.Epoch, on state.Basis, changes []state.Change) error {
	return l.write(ctx, "put", epoch, func() error { return l.memory.Put(forever, epoch, on, changes) })
}

func (l remoteLedger) Mark(ctx context.Context, epoch batch.Epoch, sink string, through batch.Commit) error {
	return l.write(ctx, "mark", epoch, func() error { return l.memory.Mark(forever, epoch, sink, through) })
}

func (l remoteLedger) Trim(ctx context.Context, epoch batch.Epoch, through batch.Commit) error {
	return l.write(ctx, "trim", epoch, func() error { return l.memory.Trim(forever, epoch, through) })
}

func (l remoteLedger) Alter(ctx context.Context, epoch batch.Epoch, catalog []byte, moves []state.Move) error {
	return l.write(ctx, "alter", epoch, func() error { return l.memory.Alter(forever, epoch, catalog, moves) })
}

func (l remoteLedger) Entries(ctx context.Context, from batch.TxID, maxBytes int) ([]state.Entry, error) {
	return call(ctx, l.p, l.site+"entries", l.down, func() ([]state.Entry, error) { return l.memory.Entries(forever, from, min(maxBytes, 4<<10)) })
}

func (l remoteLedger) Get(ctx context.Context, table state.TableID, keys [][]byte) ([][]byte, state.Cursor, error) {
	own := make([][]byte, len(keys)) // The request may outlive its caller.
	for i, key := range keys {
		own[i] = append([]byte{}, key...)
	}
	got, err := call(ctx, l.p, l.site+"get "+table.Name, l.down, func() (got batch.Pair[state.Cursor, [][]byte], err error) {
		got.Value, got.Key, err = l.memory.Get(forever, table, own)
		return got, err
	})
	return got.Value, got.Key, err
}

func (l remoteLedger) Scan(ctx context.Context, table state.TableID, from []byte, limit int) (state.Page, error) {
	return call(ctx, l.p, l.site+"scan "+table.Name, l.down, func() (state.Page, error) { return l.memory.Scan(forever, table, from, min(limit, 9)) })
}
