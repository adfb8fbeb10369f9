package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state/redis"
)

// measureGaps puts three workers through each change in turn, while their input grows.
func (r *rig) measureGaps() error {
	for range 3 {
		if err := r.join(); err != nil {
			return err
		}
	}
	var commits pulse
	var appends int
	ctx, stop := context.WithCancel(context.Background())
	var group errgroup.Group
	group.Go(func() error { return commits.watch(ctx, r.redis.URL(), r.program) })
	group.Go(func() (err error) {
		appends, err = feed(ctx, r.files[0])
		return err
	})
	err := r.change(&commits)
	stop()
	if err := errors.Join(err, group.Wait()); err != nil {
		return err
	}
	if err := r.awaitProbes(appends); err != nil {
		return err
	}
	return r.verify()
}

func (r *rig) change(commits *pulse) error {
	const leader, follower = 0, 1
	type step struct {
		name string
		do   func() error
	}
	end := func(i int, signal unix.Signal) func() error {
		return func() error {
			if err := r.end(i, signal); err != nil && signal != unix.SIGKILL {
				return err
			}
			return settle(r.workers)
		}
	}
	join := step{"a join", func() error { return r.join() }}
	steps := []step{
		{"nothing", func() error { return nil }},
		{"kill -9 of a follower", end(follower, unix.SIGKILL)}, join,
		{"kill -9 of the leader", end(leader, unix.SIGKILL)}, join,
		{"SIGTERM of a follower", end(follower, unix.SIGTERM)}, join,
		{"SIGTERM of the leader", end(leader, unix.SIGTERM)}, join,
		{"SIGSTOP of the leader", func() error {
			r.workers = append(r.workers[1:], r.workers[leader]) // It will be the newest when it is back.
			return errors.Join(r.workers[2].Process.Signal(unix.SIGSTOP), settle(r.workers[:2]))
		}},
		{"its SIGCONT", func() error { return errors.Join(r.workers[2].Process.Signal(unix.SIGCONT), settle(r.workers)) }},
	}
	fmt.Printf("\ncluster: three workers at 100,000 words a second\n%-22s %s\n", "after", "longest gap between commits")
	for _, s := range steps {
		if err := s.do(); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		gap, err := commits.longestGap()
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		fmt.Printf("%-22s %6.2f s\n", s.name, gap.Seconds())
	}
	return nil
}

// feed appends to a file at each tick, and returns how often it has.
func feed(ctx context.Context, path string) (appends int, err error) {
	input, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return 0, err
	}
	defer input.Close()
	next := words(rand.New(rand.NewPCG(1, 2)))
	for start := time.Now(); ctx.Err() == nil && err == nil; appends++ {
		time.Sleep(time.Until(start.Add(time.Duration(appends) * tick)))
		_, err = input.Write(tickOfLines(linesPerTick, next))
	}
	return appends, err
}

// pulse sees commits in the store, so it depends on no worker.
type pulse struct {
	mu      sync.Mutex
	last    time.Time
	longest time.Duration
}

func (p *pulse) watch(ctx context.Context, url, topology string) error {
	store, err := redis.Open(url)
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }() // It was only read.
	ledger := store.Ledger(topology)
	for seen := batch.TxID(0); ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		head, err := ledger.Head(context.WithoutCancel(ctx))
		if err != nil {
			return err
		}
		now := time.Now()
		if head.Commit.TxID != seen {
			p.mu.Lock()
			if seen != 0 {
				p.longest = max(p.longest, now.Sub(p.last))
			}
			p.last, seen = now, head.Commit.TxID
			p.mu.Unlock()
		}
	}
	return nil
}

// longestGap waits for a commit that is a second away, and returns the longest gap since its last call.
func (p *pulse) longestGap() (gap time.Duration, err error) {
	until := time.Now().Add(time.Second)
	err = await(func(context.Context) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.last.Before(until) {
			return errors.New("the commits have not gone on")
		}
		gap, p.longest = p.longest, 0
		return nil
	})
	return gap, err
}
