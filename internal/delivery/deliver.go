package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/retry"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/state"
)

// Journal is what delivery needs of the leader's journal.
type Journal interface {
	Head() state.Head
	Owed(sink string, after batch.TxID) (batch.Commit, bool)
	Output(ctx context.Context, sink string, commit batch.Commit) (state.Records, error)
	Mark(ctx context.Context, sink string, through batch.Commit) error
}

// Config is what a [Deliverer] needs.
type Config struct {
	*program.Settings
	Sink    program.Sink
	Journal Journal
	History history.History
	Refused *Refused
	Meter   *tasks.Meter
	// Delivered is called with the sink's mark once it is open, and after each write. Failed is called before each
	// retry. See [coordinator.Delivered] and [coordinator.DeliveryFailed].
	Delivered func(mark batch.TxID, healed bool)
	Failed    func(error)
}

// Lifetime says when a [Deliverer] ends. It outlasts a failure of its epoch until the next recovery, and then
// finishes its current write. Otherwise a step that keeps failing would keep committed output from the sink.
type Lifetime struct {
	// Epoch ends at the failure, and with it any wait for more output.
	Epoch context.Context
	// Closing is closed when the next recovery begins.
	Closing <-chan struct{}
	// Calls is the context of the sink's calls. It ends when the grace period after Closing is over.
	Calls context.Context
}

// Deliverer takes one sink through the journal's output, in txid order. A sink
// that fails is retried on its own, and batches go on until the journal is full.
type Deliverer struct {
	cfg     Config
	name    string
	more    chan struct{}
	hurried atomic.Bool

	life    Lifetime
	ctx     context.Context // For the sink's calls.
	watch   *tasks.Watch
	retries retry.Counter
	marked  bool       // The sink's mark has been found to fit.
	begun   batch.TxID // The last commit that the open writer has begun, if it is an [operator.Overlapper].
}

// New returns a deliverer. Call [Deliverer.Run] to start it.
func New(cfg Config) *Deliverer {
	return &Deliverer{cfg: cfg, name: cfg.Sink.Name, more: make(chan struct{}, 1), retries: retry.Counter{Attempts: cfg.Attempts}}
}

// Deliver carries out [coordinator.Deliver]. It does not wait.
func (d *Deliverer) Deliver(hurry bool) {
	d.hurried.Store(hurry)
	wait.Nudge(d.more)
}

// sinkError is a failure of the sink itself, rather than of the store.
type sinkError struct{ error }

func (e sinkError) Unwrap() error { return e.error }

// ErrRefused marks a sink that cannot be written to from the start, as when its mark is ahead of the store.
var ErrRefused = errors.New("a sink has refused")

// Run delivers until its lifetime is over, or until a failure that it cannot retry.
func (d *Deliverer) Run(life Lifetime) error {
	d.life = life
	d.ctx, d.watch = d.cfg.Meter.Watch(life.Calls)
	for {
		err := d.session()
		if !d.marked && batch.Permanent(err) {
			err = batch.Mark(ErrRefused, err)
		}
		if life.Epoch.Err() != nil || !errors.As(err, new(sinkError)) {
			return err
		}
		pause, final := d.retries.Failed(err)
		if final != nil {
			return final
		}
		d.cfg.Logger.Warn("retrying a sink", "cause", err)
		d.cfg.Failed(err)
		if err := wait.Sleep(life.Epoch, pause); err != nil {
			return err
		}
	}
}

// Slow returns an error if a call to the sink has outlasted the batch timeout. The call goes on, since a large
// write may need the time.
func (d *Deliverer) Slow() error {
	if limit := d.cfg.Timeout; d.cfg.Meter.Read().Longest > limit {
		return fmt.Errorf("sink %s has been busy with one call for over %s: if it hangs, give its requests a time limit", d.name, limit)
	}
	return nil
}

func (d *Deliverer) call(call func() error) error {
	d.watch.Start()
	defer d.watch.Stop()
	if err := panics.Catch(call); err != nil {
		return sinkError{fmt.Errorf("sink %s: %w", d.name, err)}
	}
	return nil
}

// session opens the sink and writes to it until something fails.
func (d *Deliverer) session() error {
	at := batch.Outlet{Topology: d.cfg.Name, Sink: d.name, Known: d.storedMark(), Logger: d.cfg.Logger.With("sink", d.name)}
	var w operator.Writer
	var mark batch.Commit
	err := d.call(func() (err error) {
		w, mark, err = d.cfg.Sink.Open(d.ctx, at)
		return err
	})
	if err != nil {
		return err
	}
	defer func() { d.cfg.LogClose(d.call(w.Close)) }()
	d.begun = 0
	for wrote := false; ; wrote = true {
		if err := d.storeMark(mark, wrote); err != nil {
			return err
		}
		if wrote && d.closing() {
			return nil
		}
		mark, err = d.advance(w, d.storedMark(), mark)
		if err != nil {
			return err
		}
	}
}

func (d *Deliverer) storedMark() batch.Commit { return d.cfg.Journal.Head().Marks[d.name] }

func (d *Deliverer) closing() bool { return wait.Closed(d.life.Closing) }

// storeMark copies the sink's mark to the store, which refuses one that is not of its history.
func (d *Deliverer) storeMark(mark batch.Commit, wrote bool) error {
	if err := d.cfg.Journal.Mark(d.life.Calls, d.name, mark); err != nil {
		if strange, ok := errors.AsType[*journal.MarkError](err); ok {
			strange.Target = d.cfg.Target
		}
		return fmt.Errorf("sink %s: %w", d.name, err)
	}
	d.marked = true
	_, owed := d.cfg.Journal.Owed(d.name, 0)
	healed := wrote || !owed
	if healed {
		d.retries = retry.Counter{Attempts: d.cfg.Attempts}
	}
	d.cfg.Delivered(d.storedMark().TxID, healed)
	return nil
}

// advance waits for output, and delivers it: one commit's, or as many as a buffer gathers.
// The sink's own mark may be one of another history that stands for the journal's.
func (d *Deliverer) advance(w operator.Writer, known, mark batch.Commit) (batch.Commit, error) {
	buffer := w.Buffer()
	var due <-chan time.Time // Nil while the buffer is empty.
	for {
		next, owed := d.cfg.Journal.Owed(d.name, known.TxID)
		flush := due != nil && (d.closing() || !owed && d.hurried.Load())
		switch {
		case flush:
		case owed:
			if err := d.write(w, mark, next); err != nil || buffer == nil {
				return next, err
			}
			left := time.Until(buffer.Due())
			known = next
			mark = next
			due = time.After(left)
			flush = left <= 0
		default:
			select {
			case <-d.more:
			case <-due:
				flush = true
			case <-d.life.Epoch.Done():
				// A step that keeps failing must not keep what is committed from coming due.
				flush = due != nil && d.life.Calls.Err() == nil
				if !flush {
					return mark, d.life.Epoch.Err()
				}
			}
		}
		if flush {
			return mark, d.call(func() error { return buffer.Flush(d.ctx) })
		}
	}
}

// write is where a sink's mark moves: the sink stores a commit's records and its new mark
// in one atomic write, and only over the mark that is given as after. A sink with a buffer makes that
// write for several commits at once, when advance flushes it.
func (d *Deliverer) write(w operator.Writer, after, commit batch.Commit) error {
	delivery := batch.Delivery{After: after, Commit: commit, DeadLetters: d.cfg.Sink.DeadLetters, InHistory: d.cfg.History.Has}
	rows, err := d.cfg.Journal.Output(d.life.Calls, d.name, commit)
	for err == nil {
		if overlapper, ok := w.(operator.Overlapper); ok {
			if err := d.overlap(overlapper, commit); err != nil {
				return err
			}
		}
		var letters map[int]batch.KeptLetter
		err = d.call(func() (err error) {
			letters, err = w.Deliver(d.ctx, delivery, rows, d.cfg.Refused.numbers(d.name, commit))
			return err
		})
		if len(letters) == 0 || !d.cfg.Sink.DeadLetters {
			break
		}
		last := d.cfg.Refused.add(d.name, commit, letters)
		err = d.await(func() bool { return slices.Contains(d.cfg.Refused.numbers(d.name, commit), last) })
	}
	if err == nil {
		d.cfg.Meter.In.Add(int64(rows.Count()))
	}
	return err
}

// overlap waits until a writer is done with the current commit, and has it begin later ones as they come.
// Marks still move one commit at a time.
func (d *Deliverer) overlap(w operator.Overlapper, current batch.Commit) error {
	for done := false; !done; {
		if err := d.beginAhead(w, current); err != nil {
			return err
		}
		d.watch.Start()
		done = w.Await(current, d.more)
		d.watch.Stop()
	}
	return nil
}

// beginAhead begins the current commit unless it has begun, and as many later ones as the writer has room for.
func (d *Deliverer) beginAhead(w operator.Overlapper, current batch.Commit) error {
	for w.HasRoom() {
		next, owed := d.cfg.Journal.Owed(d.name, max(d.begun, current.TxID-1))
		if !owed || next != current && d.closing() {
			break
		}
		rows, err := d.cfg.Journal.Output(d.life.Calls, d.name, next)
		if err != nil {
			return err
		}
		delivery := batch.Delivery{Commit: next, DeadLetters: d.cfg.Sink.DeadLetters, InHistory: d.cfg.History.Has}
		err = d.call(func() error { return w.Begin(d.ctx, delivery, rows, d.cfg.Refused.numbers(d.name, next)) })
		if err != nil {
			return err
		}
		d.begun = next.TxID
	}
	return nil
}

// await waits for the commit that makes a condition true.
func (d *Deliverer) await(condition func() bool) error {
	for !condition() {
		select {
		case <-d.more:
		case <-d.life.Epoch.Done():
			return d.life.Epoch.Err()
		}
	}
	return nil
}
