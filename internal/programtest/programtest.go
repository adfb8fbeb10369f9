// Package programtest has a tiny program, and what it takes to run one, for the tests of the engine's parts.
package programtest

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/planner"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
)

// Must fails a test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Settings returns those of a lone process that cuts batches of two records.
func Settings(seed uint64) *program.Settings {
	return &program.Settings{
		Name: "test", Store: "test.db", Logger: slog.New(slog.DiscardHandler), Parallelism: 2,
		Limit: batch.Limit{Records: 2, Bytes: 1 << 20}, InFlight: 2, Timeout: 20 * time.Second, Attempts: 3,
		CacheBytes: 64 << 20, JournalBytes: 64 << 20,
		Now: time.Now, Chance: program.Chance{Random: rand.New(rand.NewPCG(seed, 0)).Uint64},
	}
}

// Ledger returns an empty ledger in a file that lasts as long as the test.
func Ledger(t testing.TB) state.Ledger {
	store, err := bolt.Open(filepath.Join(t.TempDir(), "test.db"))
	Must(t, err)
	t.Cleanup(func() { Must(t, store.Close()) })
	return store.Ledger("test")
}

// Copy is a program that copies some lines from the source "in" to the sink "out". The sink keeps a mark.
type Copy struct {
	Lines []string
	// Delivering, if set, is called before each write to the sink, and Committed once a cut has committed.
	Delivering func(batch.TxID)
	Committed  func()
	// SeenFrom, if set, makes each cut that starts at that line or later return a [batch.Cut.Seen].
	SeenFrom int

	mu     sync.Mutex
	output []string
	mark   batch.Commit
}

// Output returns what the sink has.
func (c *Copy) Output() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.output)
}

// Program returns the linked program. It has one stage, with two tasks on each worker.
func (c *Copy) Program(t testing.TB) *program.Program {
	p := &program.Program{
		Sources: []program.Source{{Source: operator.Source{Name: "in", Open: c.openSource, Wire: wire{}}}},
		Sinks:   []program.Sink{{Sink: operator.Sink{Name: "out", Open: c.openSink}, Node: 1}},
		Catalog: state.Catalog{Sources: []string{"in"}},
	}
	p.Graph = graph.Graph{{Name: "in"}, {Name: "out", Inputs: []graph.Input{{From: 0}}}}
	p.Specs = []operator.Spec{{Open: openRelay}, {Open: openOutbox}}
	var err error
	p.Plan, err = planner.New(p.Graph, 2, true)
	Must(t, err)
	p.Link(tasks.Topology{})
	Must(t, p.Share())
	return p
}

// line is a parcel of one record.
type line struct {
	Number int
	Text   string
}

func (line) Size() int { return 1 }

type wire struct{}

func (wire) Append(dst []byte, p operator.Parcel) ([]byte, error) {
	return append(dst, cluster.Encode(p.(line))...), nil
}

func (wire) Decode(src []byte) (operator.Parcel, error) { return cluster.Decode[line](src) }

// push is an operator that holds nothing back.
type push func(line) error

func (f push) Push(_ int, p operator.Parcel) error { return f(p.(line)) }
func (push) Finish() error                         { return nil }

func openRelay(s *operator.Step) operator.Operator {
	return push(func(l line) error { return s.Outputs[operator.Main][0](l) })
}

func openOutbox(s *operator.Step) operator.Operator {
	return push(func(l line) error {
		change := state.Change{Table: state.TableID{Kind: state.Output, Name: "out"}}
		change.Rows.Put(nil, []byte(l.Text))
		s.Changes = append(s.Changes, operator.Change{Change: change, Offsets: []int64{int64(l.Number)}})
		return nil
	})
}

// reader has one partition, "lines", whose position is the number of lines read.
type reader struct {
	*Copy
	next int
}

func (c *Copy) openSource(_ context.Context, from batch.Resume) (operator.Reader, error) {
	next, err := strconv.Atoi(cmp.Or(string(from.Positions["lines"]), "0"))
	return &reader{c, next}, err
}

// Deal gives line n to task n, modulo the number of tasks on all workers.
func (r *reader) Deal(_ context.Context, limit batch.Limit, to operator.Edge) (int, batch.Cut, error) {
	records := min(limit.Records, len(r.Lines)-r.next)
	if records == 0 {
		return 0, batch.Cut{}, nil
	}
	for range records {
		if err := to.Send(r.next%to.Tasks, line{r.next, r.Lines[r.next]}); err != nil {
			return 0, batch.Cut{}, err
		}
		r.next++
	}
	positions := map[string][]byte{"lines": []byte(strconv.Itoa(r.next))}
	cut := batch.Cut{Positions: positions, More: r.next < len(r.Lines), Committed: r.Committed}
	if first := r.next - records; r.SeenFrom > 0 && first >= r.SeenFrom {
		cut.Seen = map[string][]byte{"lines": []byte(strconv.Itoa(first))}
	}
	return records, cut, nil
}

func (*reader) Close() error { return nil }

type writer struct{ *Copy }

func (c *Copy) openSink(context.Context, batch.Outlet) (operator.Writer, batch.Commit, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return writer{c}, c.mark, nil
}

func (w writer) Deliver(_ context.Context, d batch.Delivery, rows state.Records, _ []int) (map[int]batch.KeptLetter, error) {
	if w.Delivering != nil {
		w.Delivering(d.Commit.TxID)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if d.After != w.mark {
		return nil, batch.Errorf(batch.ErrFenced, "the mark is at %s, not at %s", w.mark, d.After)
	}
	for _, text := range rows.All() {
		w.output = append(w.output, string(text))
	}
	w.mark = d.Commit
	return nil, nil
}

func (writer) Buffer() batch.Buffer { return nil }
func (writer) Close() error         { return nil }
