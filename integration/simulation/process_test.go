package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/rpc"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/trident"
)

// process is one life of a worker.
type process struct {
	*world
	name     string
	bank     *bank
	version  version
	replaced bool // A process of a later version has been started for it. Only rollOut touches this.
	// ctx ends at a crash, after which nothing more of the process is heard.
	ctx   context.Context
	crash context.CancelFunc

	handle atomic.Pointer[trident.Handle]
	server atomic.Pointer[rpc.Server]

	frozen, cutOff, unlisted spell // Cut off from the other workers, or from the registry.
	stepDown                 spell
}

// spell is a fault that lasts for a time.
type spell struct{ until atomic.Int64 }

func (s *spell) cast(d time.Duration) { s.until.Store(time.Now().Add(d).UnixNano()) }
func (s *spell) left() time.Duration {
	return max(0, time.Duration(s.until.Load()-time.Now().UnixNano()))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// step lets the time pass that something takes, and all for which the process is frozen.
func (p *process) step(ctx context.Context, site string) error {
	_ = sleep(ctx, p.delay(p.name+site)) // As below.
	return p.thaw(ctx)
}

func (p *process) thaw(ctx context.Context) error {
	for p.frozen.left() > 0 && sleep(p.ctx, p.frozen.left()) == nil {
	}
	return errors.Join(ctx.Err(), p.ctx.Err())
}

var errOutage = batch.Errorf(batch.ErrTransient, "a simulated outage")

// call sends a request to a server. It may be lost, or its reply may, and it may arrive long after its caller has gone.
func call[T any](ctx context.Context, p *process, site string, down *spell, serve func() (T, error)) (result T, _ error) {
	if err := p.step(ctx, site); err != nil {
		return result, err
	}
	type reply struct {
		value T
		err   error
	}
	replies, fate := make(chan reply, 1), p.fateOf(p.name+site)
	p.running.Go(func() {
		var r reply
		if time.Sleep(p.delay(p.name + site)); fate != requestLost && down.left() == 0 {
			r.value, r.err = serve()
		} else {
			r.err = errOutage
		}
		if fate == replyLost {
			r = reply{err: errOutage}
		}
		replies <- r
	})
	select {
	case r := <-replies:
		if err := p.step(ctx, site); err != nil {
			return result, err
		}
		return r.value, r.err
	case <-ctx.Done():
		return result, ctx.Err()
	}
}

func (p *process) run() error {
	options := []trident.Option{
		trident.WithLogger(slog.New(slog.NewTextHandler(&p.log, nil)).With("process", p.name)),
		trident.WithParallelism(1 + p.roll(p.name, 3)), trident.WithBatchSize(p.batchSize), trident.WithInFlight(p.inFlight), trident.WithBatchTimeout(batchTimeout),
		trident.WithCacheSize(p.cacheSize), trident.WithJournalSize(p.journalSize),
	}
	if p.shortInbox {
		options = append(options, trident.WithClock(func() time.Time { return time.Now().Add(time.Duration(p.leap.Load())) }))
	}
	build := fmt.Sprint(p.build.Load())
	if p.migrates {
		build = fmt.Sprint("version ", p.version)
	}
	if p.clustered {
		options = append(options, trident.WithCluster(trident.Cluster{Registry: p, Network: rpc.Peers{Transport: p}, Address: p.name, Build: build, Patience: patience}))
	}
	h, err := trident.Start(program.WithChance(p.ctx, program.Chance{
		Random:   func() uint64 { return uint64(p.roll(p.name+" random", 1<<62)) },
		Schedule: func(ctx context.Context, a tasks.Address) { _ = p.step(ctx, a.String()) },
	}), p.bank.topology, &remoteStore{p: p}, options...)
	if err != nil {
		return err
	}
	p.handle.Store(h)
	return h.Wait()
}
