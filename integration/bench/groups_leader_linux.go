package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc"
	"github.com/tine/tine/integration/programs/fan/far"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/redis"
)

var fan = workload{
	name: "fan", program: "fan", table: "counts", key: textKey,
	loop: func(line []byte, counts map[string]*int64) {
		n, _ := strconv.Atoi(string(line)) // The input is generated.
		for key := range far.Keys(n) {
			add(counts, []byte(key), 1)
		}
	},
}

// measureLeader has only the followers make and own keys, so none of the leader's bytes are its share as a worker.
func measureLeader(s *session) error {
	commits := max(10, int(40*s.scale))
	fmt.Printf("\ngroups: a commit of keys that only the two followers have, mean of %d, with folds\n%6s %8s %13s %13s %13s %15s\n",
		commits, "groups", "keys", "leader in", "leader out", "leader's CPU", "followers out")
	for _, groups := range []int{1, 16} {
		for _, keys := range []int{1000, 100_000} {
			if err := fan.onRig(s.dir, nil, func(r *rig) error { return r.fanOut(groups, keys, commits) }); err != nil {
				return fmt.Errorf("%d keys in %d groups: %w", keys, groups, err)
			}
		}
	}
	return nil
}

func (r *rig) fanOut(groups, keys, commits int) error {
	r.state += fmt.Sprint("?groups=", groups)
	if err := r.joinAll(groupWorkers, "--batch-size", "1"); err != nil {
		return err
	}
	if err := r.leaderIsSpared(); err != nil {
		return err
	}
	line := fmt.Sprintln(keys)
	if err := r.commitLines(line, 1); err != nil { // The first commit of an epoch has more to write.
		return err
	}
	before := r.usages()
	if err := r.commitLines(line, commits); err != nil {
		return err
	}
	used := r.usagesSince(before)
	kB := func(bytes int64) float64 { return float64(bytes) / 1000 / float64(commits) }
	fmt.Printf("%6d %8d %10.1f kB %10.1f kB %10.1f ms %12.1f kB\n", groups, keys, kB(used[0].in), kB(used[0].out),
		used[0].cpu.Seconds()*1000/float64(commits), kB(used[1].out+used[2].out))
	return r.verify()
}

// leaderIsSpared checks that the leader has no group with any of fan's keys.
func (r *rig) leaderIsSpared() error {
	status, err := r.workers[0].client.Status(context.Background())
	for _, group := range status.Groups {
		if group.Number >= state.GroupOf(far.FirstShard, len(status.Groups)) && group.Owner == status.Workers[0].ID {
			return fmt.Errorf("the leader has group %d, which has some of the keys", group.Number)
		}
	}
	return err
}

// commitLines appends a line so many times, and waits until each is a commit that is folded and trimmed.
// It asks the store, so that the leader has nothing to answer.
func (r *rig) commitLines(line string, n int) error {
	store, err := redis.Open(r.state)
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }() // It was only read.
	ledger := store.Ledger(r.program)
	first, err := ledger.Head(context.Background())
	if err != nil {
		return err
	}
	if err := r.appendInput(strings.Repeat(line, n)); err != nil {
		return err
	}
	return await(func(ctx context.Context) error {
		head, err := ledger.Head(ctx)
		if last := first.Commit.TxID + batch.TxID(n); err == nil && head.Trimmed != last {
			err = fmt.Errorf("the journal is trimmed to txid %d, and should be to %d", head.Trimmed, last)
		}
		return err
	})
}

// measureTinyCommits shows the price of groups: every commit writes to each of them, even if it has nothing for it.
func measureTinyCommits(dir string, commits int) error {
	fmt.Printf("\ngroups: a commit of one line, three workers, one Redis, mean of %d\n%6s %10s %13s %17s %15s %12s %9s\n", commits,
		"groups", "wall time", "leader's CPU", "a follower's CPU", "Redis commands", "latency p50", "p99")
	for _, groups := range []int{1, 16, 64} {
		if err := wordsWorkload.onRig(dir, nil, func(r *rig) error { return r.tinyCommits(groups, commits) }); err != nil {
			return fmt.Errorf("tiny commits in %d groups: %w", groups, err)
		}
	}
	return nil
}

func (r *rig) tinyCommits(groups, commits int) error {
	r.state += fmt.Sprint("?groups=", groups)
	cost, err := r.tinyBatches(groupWorkers, commits)
	if err != nil {
		return err
	}
	latencies, err := r.latencies(commits)
	if err != nil {
		return err
	}
	fmt.Printf("%6d %7.2f ms %10.2f ms %14.2f ms %15.1f %9.2f ms %6.2f ms\n",
		groups, cost.wall, cost.leader, cost.follower, cost.commands, millisAt(latencies, 0.5), millisAt(latencies, 0.99))
	return r.verify()
}

// latencies appends one line at a time, and returns in order how long it took until a query saw each.
func (r *rig) latencies(lines int) (all []time.Duration, _ error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	probes := drpc.NewQuery[string, int](r.workers[0].client, "words")
	last, err := probes.Call(ctx, probe)
	if err != nil {
		return nil, err
	}
	for range lines {
		start := time.Now()
		if err := r.appendInput(tinyLine); err != nil {
			return nil, err
		}
		for counted := last.Result; last.Result == counted; {
			if last, err = probes.AtLeast(last.TxID+1).Call(ctx, probe); err != nil {
				return nil, err
			}
		}
		all = append(all, time.Since(start))
	}
	slices.Sort(all)
	return all, nil
}
