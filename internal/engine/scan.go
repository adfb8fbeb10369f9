package engine

import (
	"context"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
	"github.com/tine/tine/storm"
)

// tableRequest asks the leader for a table's rows or changes, from no earlier than the asker has seen.
type tableRequest struct {
	Table state.TableID
	Seen  batch.TxID
}

// scanned is a part of a scan. The last has the txid.
type scanned struct {
	Rows state.Rows
	Last bool
	TxID batch.TxID
}

const scanPart = 256 << 10

// Scan visits the rows of a table as of one commit, and returns its txid. The leader
// reads them, since its folds must wait.
func (e *Engine) Scan(ctx context.Context, table state.TableID, visit func(key, value []byte) error) (txid batch.TxID, err error) {
	err = e.read(ctx, func(s *shift) (untouched bool, err error) {
		untouched = true
		txid, err = s.scan(ctx, tableRequest{table, s.cache.Committed()}, func(key, value []byte) error {
			untouched = false
			return visit(key, value)
		})
		return untouched, err
	})
	return txid, err
}

func (s *shift) scan(ctx context.Context, r tableRequest, visit func(key, value []byte) error) (batch.TxID, error) {
	if s.journal != nil {
		if s.journal.Head().Commit.TxID < r.Seen && !s.stopped() { // Caches hear of a commit first.
			return 0, state.ErrOvertaken
		}
		return s.journal.Scan(ctx, r.Table, visit)
	}
	leader, err := dial(ctx, s.Engine, s.Layout.Workers[0], toScan, s.Head.Epoch, r)
	if err != nil {
		return 0, err
	}
	defer leader.Close()
	for {
		part, err := receive[scanned](ctx, leader)
		if err != nil {
			return 0, err
		}
		for key, value := range part.Rows.All() {
			if err := visit(key, value); err != nil {
				return 0, err
			}
		}
		if part.Last {
			return part.TxID, nil
		}
	}
}

func (e *Engine) scanForPeer(ctx context.Context, link storm.Link, epoch batch.Epoch, r tableRequest) error {
	s, err := e.shiftIn(epoch)
	if err != nil {
		return err
	}
	part := scanned{}
	part.TxID, err = s.scan(ctx, r, func(key, value []byte) (err error) {
		if part.Rows.Put(key, value); len(part.Rows) >= scanPart {
			err, part.Rows = answer(link, part, nil), part.Rows[:0]
		}
		return err
	})
	part.Last = true
	return answer(link, part, err)
}
