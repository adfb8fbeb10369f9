package simulation

import (
	"bytes"
	"context"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/rpc"
)

// end is one end of a link. As with TCP, once a message is dropped none after it arrives.
type end struct {
	*process
	other    *end
	ctx      context.Context
	close    context.CancelFunc
	incoming chan parcel
	dropping atomic.Bool // What this end sends.
}

type parcel struct {
	data []byte
	due  time.Time
}

var (
	errRefused = batch.Errorf(cluster.ErrGone, "connection refused")
	errClosed  = batch.Errorf(batch.ErrTransient, "the link was closed")
	errSilent  = batch.Errorf(batch.ErrTransient, "it has been silent")
)

func (p *process) Serve(server *rpc.Server) { p.server.Store(server) }

// dial opens a link, whose other end is passed to serve.
func (p *process) dial(ctx context.Context, address string, serve func(*rpc.Server, *end)) (*end, error) {
	if err := p.step(ctx, " dial "+address); err != nil {
		return nil, err
	}
	to := p.find(address)
	if p.cutOff.left() > 0 || to.cutOff.left() > 0 {
		if p.refuses {
			return nil, errRefused
		}
		_ = sleep(ctx, patience) // It fails either way.
		return nil, errSilent
	}
	server := to.server.Load()
	if to.ctx.Err() != nil {
		return nil, errRefused
	}
	if server == nil {
		return nil, errClosed
	}
	near, far := &end{process: p, incoming: make(chan parcel, 4)}, &end{process: to, incoming: make(chan parcel, 4)}
	near.other, far.other = far, near
	near.ctx, near.close = context.WithCancel(ctx)
	far.ctx, far.close = context.WithCancel(to.ctx)
	stop := context.AfterFunc(p.ctx, near.close)
	p.running.Go(func() {
		defer stop()
		select {
		case <-near.ctx.Done():
			if _ = sleep(far.ctx, p.delay(p.name+" close")); near.unheard() {
				_ = sleep(far.ctx, patience)
			}
			_ = to.thaw(far.ctx)
			far.close()
		case <-far.ctx.Done():
		}
	})
	p.running.Go(func() {
		defer far.close()
		if to.step(far.ctx, " accept") == nil {
			serve(server, far)
		}
	})
	return near, nil
}

func (e *end) unheard() bool {
	return e.dropping.Load() || e.cutOff.left() > 0 || e.other.cutOff.left() > 0
}

func (e *end) Send(message []byte) error {
	if e.thaw(e.ctx) != nil || e.other.ctx.Err() != nil && !e.unheard() {
		return errClosed
	}
	site := e.name + " to " + e.other.name
	if e.unheard() || e.happens(site, "a dropped message", e.dropRate) {
		e.dropping.Store(true)
		return nil
	}
	select {
	case e.other.incoming <- parcel{bytes.Clone(message), time.Now().Add(e.delay(site))}:
		return nil
	case <-e.ctx.Done():
	case <-e.other.ctx.Done():
	}
	return errClosed
}

func (e *end) Recv() ([]byte, error) {
	gone := e.other.ctx.Done()
	for heard := time.Now(); time.Since(heard) < patience; {
		select {
		case p := <-e.incoming:
			if _ = sleep(e.ctx, time.Until(p.due)); e.thaw(e.ctx) != nil {
				return nil, errClosed
			}
			return p.data, nil
		case <-gone:
			if len(e.incoming) > 0 {
				continue
			}
			if gone = nil; !e.other.unheard() {
				_ = e.step(e.ctx, " closed") // It fails either way.
				return nil, errClosed
			}
		case <-e.ctx.Done():
			return nil, errClosed
		case <-time.After(patience / 2):
			if gone != nil && !e.other.unheard() && e.other.frozen.left() == 0 {
				heard = time.Now()
			}
		}
	}
	e.close()
	_ = e.thaw(e.ctx)
	return nil, errSilent
}
