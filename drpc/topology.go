package drpc

import (
	"context"
	"io"
	"iter"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/query"
)

// Topology is what [Ports] serve. A trident.Handle is one.
type Topology interface {
	query.Control
	History(ctx context.Context) ([]query.Sample, error)
	Service() query.Service
	// Ready reports whether it can answer queries.
	Ready() bool
}

// Serve starts to answer for a running topology, and with that for the requests that have waited. Call it once.
func (p *Ports) Serve(t Topology) {
	p.topology = t
	close(p.served)
}

func (p *Ports) await(ctx context.Context) (Topology, error) {
	select {
	case <-p.served:
		return p.topology, nil
	case <-ctx.Done():
		return nil, batch.Errorf(batch.ErrTransient, "the topology is still starting: its log says what it waits for")
	}
}

// awaited is the service of a topology that may not have started yet.
type awaited struct{ ports *Ports }

func (a awaited) Ask(ctx context.Context, r query.Request) (query.Answer, error) {
	t, err := a.ports.await(ctx)
	if err != nil {
		return query.Answer{}, err
	}
	return t.Service().Ask(ctx, r)
}

func (a awaited) Watch(ctx context.Context, r query.Request) iter.Seq2[query.Answer, error] {
	t, err := a.ports.await(ctx)
	if err != nil {
		return func(yield func(query.Answer, error) bool) { yield(query.Answer{}, err) }
	}
	return t.Service().Watch(ctx, r)
}

func (a awaited) Append(ctx context.Context, p query.Post) (query.Posted, error) {
	t, err := a.ports.await(ctx)
	if err != nil {
		return query.Posted{}, err
	}
	return t.Service().Append(ctx, p)
}

func (a awaited) Backup(ctx context.Context, w io.Writer) error {
	t, err := a.ports.await(ctx)
	if err != nil {
		return err
	}
	return t.Service().Backup(ctx, w)
}

func (p *Ports) ready() bool {
	select {
	case <-p.served:
		return p.topology.Ready()
	default:
		return false
	}
}
