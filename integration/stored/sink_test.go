package stored

import (
	"context"
	"errors"
	"slices"

	"github.com/tine/tine/batch"
)

type line struct{ Step, Text string }

// refusedStep is the step whose lines the sink refuses.
const refusedStep = "refused"

// sink keeps a mark. A fixture has it as JSON.
type sink struct {
	Mark  batch.Commit
	Lines []line
	// stuck, if set, is closed by the first write that is not refused, which then hangs.
	stuck chan struct{}
}

func (s *sink) Open(context.Context, batch.Outlet) (batch.Writer[line], batch.Commit, error) {
	return s, s.Mark, nil
}

func (s *sink) Write(ctx context.Context, out batch.Output[line]) error {
	switch i := slices.IndexFunc(out.Records, func(l line) bool { return l.Step == refusedStep }); {
	case out.After != s.Mark:
		return batch.Errorf(batch.ErrMismatch, "the mark is %s, and not %s", s.Mark, out.After)
	case i >= 0:
		return batch.Refusals{i: errors.New("it is not wanted")}
	case s.stuck != nil:
		close(s.stuck)
		<-ctx.Done()
		return ctx.Err()
	}
	s.Mark, s.Lines = out.Commit, append(s.Lines, out.Records...)
	return nil
}

func (*sink) Close() error { return nil }
