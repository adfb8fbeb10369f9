package etcd

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
)

// Registry is an etcd cluster. It can hold any number of topologies.
type Registry struct {
	address  address
	leaseTTL time.Duration
	logger   *slog.Logger
}

// New returns the registry at some URLs with commas between them, such as
// https://USER:PASSWORD@HOST:2379. It connects when it is used.
//
// tls_ca, tls_cert and tls_key name PEM files, and a path replaces the prefix /tine of the
// keys. patience is the life of a worker's lease. A nil logger is [slog.Default].
func New(urls string, patience time.Duration, logger *slog.Logger) (*Registry, error) {
	a, err := parseAddress(urls)
	if err != nil {
		return nil, batch.Errorf(batch.ErrInvalid, "the etcd URLs: %w", err)
	}
	return &Registry{address: a, leaseTTL: patience, logger: cmp.Or(logger, slog.Default())}, nil
}

// String returns the registry's endpoints, without credentials.
func (r *Registry) String() string { return r.address.String() }

// Views returns the topologies that have workers.
func (r *Registry) Views(ctx context.Context) (map[string]cluster.View, error) {
	c, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = c.Close() }() // Its only error is the cancellation.
	views, _, err := c.views(ctx, r.address.prefix)
	maps.DeleteFunc(views, func(_ string, v cluster.View) bool { return len(v.Workers) == 0 })
	return views, err
}

// Join implements [cluster.Registry]. It fails if etcd does not answer within the life of a lease.
func (r *Registry) Join(ctx context.Context, topology string, self cluster.Member) (cluster.Membership, error) {
	c, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	m := &membership{
		client:   c,
		self:     self,
		topology: topology,
		changed:  make(chan struct{}),
		wake:     make(chan struct{}, 1),
		done:     make(chan struct{}),
	}
	loopCtx, cancel := context.WithCancel(context.Background())
	m.cancel = cancel
	unbind := context.AfterFunc(ctx, cancel)
	defer unbind()
	if _, err = m.refresh(loopCtx); err != nil {
		close(m.done)
		m.Leave()
		return nil, err
	}
	go m.run(loopCtx)
	return m, nil
}
