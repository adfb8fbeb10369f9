package maintenance

import (
	"context"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// Tables reads the tables as of the last commit.
type Tables interface {
	// StoredPage returns rows in key order, which may be few or none before the end.
	StoredPage(ctx context.Context, table state.TableID, prefix, from []byte, limit int) (state.Page, error)
	StoredRows(ctx context.Context, table state.TableID, keys [][]byte) ([][]byte, error)
}

// Job is an erasure or a re-drive.
type Job interface {
	// Next returns the work of one batch, which looks at about so many rows. That must commit before the next call.
	Next(ctx context.Context, tables Tables, txid batch.TxID, rows int) (Work, error)
}

// Work is what one batch does.
type Work struct {
	// Deletions go to the steps that keep their tables.
	Deletions []state.Change
	// Letters has those for each step, by its name in the plan.
	Letters map[string][]operator.Redriven
	// Positions is as in [batch.Cut], for [state.MaintenanceSource].
	Positions map[string][]byte
	// Result is set if this is the job's last batch.
	Result *Result
}

// Request asks the leader for a job. One of its fields is set.
type Request struct {
	Erase   *Erasure
	Redrive *query.Redrive
}

// Result says what a job has done.
type Result struct {
	Erased   query.Erased
	Redriven query.Redriven
}

// Job returns the job, or says why a program cannot do it.
func (r Request) Job(p *program.Program, progress *Progress) (Job, error) {
	switch {
	case r.Erase != nil:
		return progress.Begin(*r.Erase, p.Catalog)
	case r.Redrive != nil:
		return newRedrive(*r.Redrive, p)
	}
	return nil, batch.Errorf(batch.ErrTransient, "the build that is running does not know this request")
}

// A batch looks at no more rows or bytes than these, whatever the batch size.
const mostRows, mostBytes, pageRows = 1 << 17, 16 << 20, 4096

// allowance is what a batch may still look at.
type allowance struct{ rows, bytes int }

func newAllowance(rows int) *allowance { return &allowance{min(rows, mostRows), mostBytes} }

func (a *allowance) spend(key, value []byte) {
	a.rows--
	a.bytes -= len(key) + len(value)
}

func (a *allowance) spent() bool { return a.rows <= 0 || a.bytes <= 0 }

// scan visits the rows that have a prefix, from a key on. It returns the key at which to go on, or nil at their end.
func (a *allowance) scan(
	ctx context.Context, tables Tables, table state.TableID, prefix, from []byte, visit func(key, value []byte) error,
) (next []byte, _ error) {
	for {
		page, err := tables.StoredPage(ctx, table, prefix, from, pageRows)
		if err != nil {
			return nil, err
		}
		for key, value := range page.Rows.All() {
			if a.spent() {
				return append([]byte{}, key...), nil
			}
			a.spend(key, value)
			if err := visit(key, value); err != nil {
				return nil, err
			}
		}
		if page.Next == nil {
			return nil, nil
		}
		from = page.Next
	}
}
