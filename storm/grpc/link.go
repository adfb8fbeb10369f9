package grpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/storm/grpc/linkpb"
)

const (
	fragmentBytes = 256 << 10
	// pulses is how many a link sends within its patience.
	pulses = 5
)

type stream interface {
	Send(*linkpb.Fragment) error
	Recv() (*linkpb.Fragment, error)
}

type link struct {
	stream   stream
	ctx      context.Context
	end      context.CancelCauseFunc
	patience time.Duration
	sending  sync.Mutex
}

var errClosed = errors.New("the link was closed")

func newLink(ctx context.Context, end context.CancelCauseFunc, s stream, patience time.Duration) *link {
	l := &link{stream: s, ctx: ctx, end: end, patience: patience}
	go l.pulse()
	return l
}

func (l *link) pulse() {
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-time.After(l.patience / pulses):
		}
		if l.sending.TryLock() { // Else fragments are on their way.
			_ = l.stream.Send(&linkpb.Fragment{}) // Recv says why not.
			l.sending.Unlock()
		}
	}
}

func (l *link) Send(message []byte) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	for last := false; !last; {
		n := min(len(message), fragmentBytes)
		last = n == len(message)
		if err := l.ctx.Err(); err != nil {
			return l.explain(err)
		}
		if err := l.stream.Send(&linkpb.Fragment{Data: message[:n], Last: last}); err != nil {
			return l.explain(err)
		}
		message = message[n:]
	}
	return nil
}

func (l *link) Recv() (message []byte, err error) {
	watchdog := time.AfterFunc(l.patience, func() { l.end(fmt.Errorf("it has been silent for %s", l.patience)) })
	defer watchdog.Stop()
	for l.ctx.Err() == nil {
		f, err := l.stream.Recv()
		switch {
		case err != nil:
			return nil, l.explain(err)
		case message == nil:
			message = f.GetData()
		default:
			message = append(message, f.GetData()...)
		}
		if f.GetLast() {
			return message, nil
		}
		watchdog.Reset(l.patience)
	}
	return nil, l.explain(nil)
}

func (l *link) Close() { l.end(errClosed) }

func (l *link) explain(err error) error {
	switch {
	case l.ctx.Err() != nil:
		err = context.Cause(l.ctx)
	case errors.Is(err, io.EOF):
		err = errClosed
	}
	return outage(err)
}

func outage(err error) error {
	return batch.Errorf(batch.ErrTransient, "%s", status.Convert(err).Message())
}
