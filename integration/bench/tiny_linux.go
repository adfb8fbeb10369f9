package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sys/unix"
)

// meters are running totals.
type meters struct {
	at                     time.Time
	leader, followers      time.Duration
	txid, commands, writes int64
}

// measureTinyBatches has batches of one line follow each other, so that all their cost is that of coordination.
func measureTinyBatches(dir string, batches int) error {
	fmt.Printf("\ncluster: the cost of a batch of one line, mean of %d\n%7s %10s %12s %17s %15s %12s\n", batches,
		"workers", "wall time", "leader's CPU", "a follower's CPU", "Redis commands", "etcd writes")
	for _, workers := range []int{1, 2, 4, 8} {
		err := wordsWorkload.onRig(dir, nil, func(r *rig) error {
			cost, err := r.tinyBatches(workers, batches)
			if err != nil {
				return err
			}
			fmt.Printf("%7d %7.2f ms %9.2f ms %14.2f ms %15.1f %12.3f\n",
				workers, cost.wall, cost.leader, cost.follower, cost.commands, cost.writes)
			return r.verify()
		})
		if err != nil {
			return fmt.Errorf("tiny batches on %d workers: %w", workers, err)
		}
	}
	return nil
}

const tinyLine = probe + " a b c d e f g h i\n"

// tinyCost is that of one batch. Times are in milliseconds.
type tinyCost struct{ wall, leader, follower, commands, writes float64 }

func (r *rig) tinyBatches(workers, batches int) (cost tinyCost, _ error) {
	if err := r.joinAll(workers, "--batch-size", "1"); err != nil {
		return cost, err
	}
	var readings []meters
	lines := 0
	for _, n := range []int{10, batches} { // The first are to warm up.
		lines += n
		if err := r.appendInput(strings.Repeat(tinyLine, n)); err != nil {
			return cost, err
		}
		if err := r.awaitProbes(lines); err != nil {
			return cost, err
		}
		m, err := r.read()
		if err != nil {
			return cost, err
		}
		readings = append(readings, m)
	}
	from, to := readings[0], readings[1]
	n := float64(to.txid - from.txid)
	ms := func(d time.Duration) float64 { return d.Seconds() * 1000 / n }
	return tinyCost{
		wall:     ms(to.at.Sub(from.at)),
		leader:   ms(to.leader - from.leader),
		follower: ms(to.followers-from.followers) / float64(max(1, workers-1)),
		commands: float64(to.commands-from.commands) / n,
		writes:   float64(to.writes-from.writes) / n,
	}, nil
}

func (r *rig) read() (m meters, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	m.at = time.Now()
	for i, w := range r.workers {
		var used unix.Timespec
		// This is the clock that clock_getcpuclockid(3) gives for a process.
		if err := unix.ClockGettime(^int32(w.Process.Pid)<<3|2, &used); err != nil {
			return m, err
		}
		if i == 0 {
			m.leader = time.Duration(used.Nano())
		} else {
			m.followers += time.Duration(used.Nano())
		}
	}
	etcd, err := clientv3.NewFromURL(r.etcd.URL())
	if err != nil {
		return m, err
	}
	defer func() { _ = etcd.Close() }() // It was only read.
	revised, err := etcd.Get(ctx, "/")
	if err != nil {
		return m, err
	}
	status, err := r.workers[0].client.Status(ctx)
	info := r.redis.Client.InfoMap(ctx, "stats")
	commands, malformed := strconv.ParseInt(info.Item("Stats", "total_commands_processed"), 10, 64)
	m.txid, m.commands, m.writes = int64(status.TxID), commands, revised.Header.Revision
	return m, errors.Join(err, info.Err(), malformed)
}
