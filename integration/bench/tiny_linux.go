package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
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
		if err := wordsWorkload.onRig(dir, nil, func(r *rig) error { return r.tinyBatches(workers, batches) }); err != nil {
			return fmt.Errorf("tiny batches on %d workers: %w", workers, err)
		}
	}
	return nil
}

func (r *rig) tinyBatches(workers, batches int) error {
	for range workers {
		if err := r.join("--batch-size", "1"); err != nil {
			return err
		}
	}
	input, err := os.OpenFile(r.files[0], os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer input.Close()
	var readings []meters
	lines := 0
	for _, n := range []int{10, batches} { // The first are to warm up.
		lines += n
		if _, err := input.Write(bytes.Repeat([]byte(probe+" a b c d e f g h i\n"), n)); err != nil {
			return err
		}
		if err := r.awaitProbes(lines); err != nil {
			return err
		}
		m, err := r.read()
		if err != nil {
			return err
		}
		readings = append(readings, m)
	}
	from, to := readings[0], readings[1]
	n := float64(to.txid - from.txid)
	ms := func(d time.Duration) float64 { return d.Seconds() * 1000 / n }
	fmt.Printf("%7d %7.2f ms %9.2f ms %14.2f ms %15.1f %12.3f\n", workers, ms(to.at.Sub(from.at)), ms(to.leader-from.leader),
		ms(to.followers-from.followers)/float64(max(1, workers-1)), float64(to.commands-from.commands)/n, float64(to.writes-from.writes)/n)
	return r.verify()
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
