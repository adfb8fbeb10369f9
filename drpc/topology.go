package drpc

import (
	"context"
	"io"
	"iter"

	"github.com/tine/tine/query"
)

// Topology is what [Ports] serve. A trident.Handle is one. If it is also a [query.Maintenance], as a handle is, the
// ports serve that too.
type Topology interface {
	query.Control
	History(ctx context.Context) ([]query.Sample, error)
	Service() query.Service
	// Ready reports whether it can answer queries.
	Ready() bool
}

// Serve starts answering requests for a running topology, including those that were waiting. Call it once.
func (p *Ports) Serve(t Topology) {
	p.topology = t
	close(p.served)
}

// await waits for [Ports.Serve], or until ctx ends.
func (p *Ports) await(ctx context.Context) (Topology, error) { return p.awaitUnless(ctx, nil) }

// awaitControl is like await, but returns early if the start has stalled, since its caller wants to know why.
func (p *Ports) awaitControl(ctx context.Context) (Topology, error) {
	return p.awaitUnless(ctx, p.startup.stalled)
}

func (p *Ports) awaitUnless(ctx context.Context, giveUp <-chan struct{}) (Topology, error) {
	select {
	case <-p.served:
	case <-giveUp:
	case <-ctx.Done():
	}
	if t := p.current(); t != nil {
		return t, nil
	}
	return nil, p.startup.err()
}

// current returns nil until [Ports.Serve].
func (p *Ports) current() Topology {
	select {
	case <-p.served:
		return p.topology
	default:
		return nil
	}
}

// lazyService is a [query.Service] whose calls wait until the topology has started.
type lazyService struct{ ports *Ports }

func (a lazyService) Ask(ctx context.Context, r query.Request) (query.Answer, error) {
	t, err := a.ports.await(ctx)
	if err != nil {
		return query.Answer{}, err
	}
	return t.Service().Ask(ctx, r)
}

func (a lazyService) Watch(ctx context.Context, r query.Request) iter.Seq2[query.Answer, error] {
	t, err := a.ports.await(ctx)
	if err != nil {
		return func(yield func(query.Answer, error) bool) { yield(query.Answer{}, err) }
	}
	return t.Service().Watch(ctx, r)
}

func (a lazyService) Append(ctx context.Context, p query.Post) (query.Posted, error) {
	t, err := a.ports.await(ctx)
	if err != nil {
		return query.Posted{}, err
	}
	return t.Service().Append(ctx, p)
}

func (a lazyService) Backup(ctx context.Context, w io.Writer) error {
	t, err := a.ports.await(ctx)
	if err != nil {
		return err
	}
	return t.Service().Backup(ctx, w)
}

func (p *Ports) ready() bool {
	t := p.current()
	return t != nil && t.Ready()
}
