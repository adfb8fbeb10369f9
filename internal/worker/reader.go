package worker

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/shell"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/state"
)

// reader cuts one source's part of each batch.
type reader struct {
	session *Session
	inputs  *inputs
	program.Source
	index  int // Of its source.
	number int // Among the readers of all sources.
	stage  int
	meter  *tasks.Meter

	opened operator.Reader
	woken  atomic.Bool // Whether it was woken since the last read began.
}

func openReader(ctx context.Context, s *Session, in *inputs, index int) (*reader, error) {
	p := s.cfg.Program
	r := &reader{session: s, inputs: in, Source: p.Sources[index], index: index}
	r.number = s.placement.FirstReader(index) + s.Self
	r.stage = p.StageOf(r.Node)
	r.meter = s.cfg.Monitor.Meter(p.SourceComponent(index))

	open := r.Open
	if s.host != nil {
		if hosted, ok := s.host.Sources[r.Name]; ok {
			open = hosted.Open
		}
	}
	from := s.resume(r.Name)
	from.Wake = r.wake
	return r, r.call(func() (err error) {
		r.opened, err = open(ctx, from)
		return err
	})
}

// resume returns what this worker's reader of a source is opened with.
func (s *Session) resume(source string) batch.Resume {
	index := slices.IndexFunc(s.cfg.Program.Sources, func(s program.Source) bool { return s.Name == source })
	return batch.Resume{
		Topology:  s.cfg.Name,
		Source:    source,
		Positions: s.setup.Positions[index],
		Reached:   s.setup.Reached[index],
		Reader:    s.Self,
		Readers:   s.placement.Readers(index),
		Shared:    s.Layout.Active() > 1,
		Drain:     s.cfg.Drain,
		SeekFlags: s.cfg.Target + " --source " + shell.Quote(source),
		Logger:    s.cfg.Logger.With("source", source),
	}
}

// wake never waits, since the source may hold a lock that its next read needs.
func (r *reader) wake() {
	if !r.woken.Swap(true) {
		go r.inputs.report(r.session.ctx, Report{Woke: &r.number}) //nolint:errcheck // A link that fails ends the epoch.
	}
}

func (r *reader) call(call func() error) error {
	if err := panics.Catch(call); err != nil {
		return fmt.Errorf("source %s: %w", r.Name, err)
	}
	return nil
}

func (r *reader) Handle(ctx context.Context, o Order) error {
	spread := r.inputs.spreads[r.stage]
	switch {
	case o.Limits == nil && r.Divides:
		return r.inputs.end(ctx, r.stage, spread.Near, o.TxID)
	case o.Limits == nil:
		return r.inputs.end(ctx, r.stage, operator.Span{Count: spread.Tasks}, o.TxID)
	case o.Limits[r.number].Records == 0:
		return nil
	}
	return r.cut(ctx, o.TxID, o.Limits[r.number])
}

// cut deals a batch's records to the tasks of the source's stage, and reports the new positions.
func (r *reader) cut(ctx context.Context, txid batch.TxID, limit batch.Limit) error {
	s := r.session
	edge := operator.Edge{Spread: r.inputs.spreads[r.stage], Send: func(task int, p operator.Parcel) error {
		r.meter.Out.Add(int64(operator.Size(p)))
		tasks.WatchOf(ctx).Beat()
		return r.inputs.send(ctx, r.stage, program.Message{TxID: txid, Task: task, Parcel: p})
	}}
	r.woken.Store(false)
	var records int
	var cut batch.Cut
	err := r.call(func() (err error) {
		records, cut, err = r.opened.Deal(ctx, limit, edge)
		return err
	})
	if !r.Divides {
		s.host.NoteCut(txid, r.Name, cut)
	}
	if batch.Permanent(err) {
		// The operator may skip input to get past this, so the earlier batches must commit first.
		_, _ = s.cfg.LastCommit.Await(ctx, txid-1)
	}
	if err != nil {
		return err
	}

	if cut.Committed != nil && len(cut.Positions) > 0 {
		s.atCommit(txid, cut.Committed)
	}
	report := Report{TxID: txid, Read: &Read{
		Source: r.index, Reader: s.Self, Records: records,
		More: cut.More, Backlog: cut.Backlog, Lag: cut.Lag, Unread: cut.Unread, Waiting: cut.Waiting,
	}}
	for _, c := range state.PositionChanges(r.Name, cut.Positions) {
		report.Changes = append(report.Changes, operator.Change{Change: c})
	}
	return r.inputs.report(ctx, report)
}

func (r *reader) Close() error {
	r.session.cfg.LogClose(r.call(r.opened.Close))
	return nil
}
