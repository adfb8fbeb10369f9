package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/tasks"
)

// outlook is what a worker sees of the world. Two that are to share batches must see the same.
type outlook struct {
	Worker cluster.Worker
	Store  string
	// Epoch is a hash of the store's, which tells stores apart however their URLs are spelt.
	Epoch   [sha256.Size]byte
	Samples [][][]byte // By source.
}

// errCutOff is a leader that cannot read the store, although a follower can.
var errCutOff = errors.New("this worker cannot read the store, and another can")

// vet says why a worker cannot be given work. The error is nil also if the store is down,
// which is no fault of the worker's.
func (e *Engine) vet(ctx context.Context, w cluster.Worker) error {
	ctx, cancel := context.WithTimeout(ctx, 2*e.cfg.Cluster.Patience)
	defer cancel()
	ours, before := e.hashEpoch(ctx)
	theirs, err := ask[outlook](ctx, e, w, toVet, batch.Epoch{}, e.self)
	if before != nil && err != nil && !errors.Is(err, errUnreached) {
		return nil
	} else if err != nil {
		return err
	}
	epoch, after := e.hashEpoch(ctx)
	switch {
	case before != nil && after != nil:
		return fmt.Errorf("%w: %w", errCutOff, after)
	case before != nil || after != nil || epoch != ours: // There is no telling, and enlisting it will.
	case theirs.Epoch != epoch:
		return fmt.Errorf("%s has the store %s, which is not the leader's %s: give every worker the same --state, with a host that is the same from each machine", w, theirs.Store, e.cfg.Store)
	}
	return e.compare(ctx, theirs)
}

// beVetted dials the leader back. Only the registry is trusted with where to send this
// worker's credentials, and so with whose samples it reads.
func (e *Engine) beVetted(ctx context.Context, _ batch.Epoch, leader cluster.Worker) (ours outlook, err error) {
	if view, _ := e.member.View(); slices.Contains(view.Workers, leader) {
		theirs, err := ask[outlook](ctx, e, leader, toLook, batch.Epoch{}, e.self)
		if err != nil {
			return ours, fmt.Errorf("%s cannot dial the leader: %w", e.self, err)
		}
		if err := e.compare(ctx, theirs); err != nil {
			return ours, err
		}
	}
	ours = e.look(ctx, leader)
	if ours.Epoch, err = e.hashEpoch(ctx); err != nil {
		return ours, fmt.Errorf("%s cannot read its store: %w", e.self, err)
	}
	return ours, nil
}

// look leaves out the epoch, and for a worker of another build, whose sources may be others, the samples.
func (e *Engine) look(ctx context.Context, other cluster.Worker) outlook {
	o := outlook{Worker: e.self, Store: e.cfg.Store, Samples: make([][][]byte, len(e.program.Sources))}
	for i, source := range e.program.Sources {
		if source.Samples != nil && other.Build == e.self.Build {
			_ = tasks.Protect(func() (err error) { // What stops this also stops the reader, which says so.
				o.Samples[i], err = source.Samples(ctx)
				return err
			})
		}
	}
	return o
}

func (e *Engine) hashEpoch(ctx context.Context) ([sha256.Size]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, e.cfg.Cluster.Patience/2)
	defer cancel()
	head, err := e.cfg.Ledger.Head(ctx)
	return sha256.Sum256(encode(head.Epoch)), cmp.Or(err, ctx.Err())
}

func (e *Engine) compare(ctx context.Context, other outlook) error {
	if other.Worker.Build != e.self.Build {
		return nil
	}
	for i, source := range e.program.Sources[:min(len(e.program.Sources), len(other.Samples))] {
		for _, ref := range other.Samples[i] {
			if err := tasks.Protect(func() error { return source.Check(ctx, ref) }); err != nil {
				return fmt.Errorf("source %s: %s does not see the input that %s does: %w", source.Name, e.self, other.Worker, err)
			}
		}
	}
	return nil
}
