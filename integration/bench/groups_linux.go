package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/tine/tine/internal/redistest"
)

const groupWorkers = 3

func measureGroups(s *session) error {
	w, files, err := s.input(spendWorkload, 0.2)
	if err != nil {
		return err
	}
	want, err := plainLoop(files, w.loop)
	if err != nil {
		return err
	}
	for _, primaries := range []int{1, 2, 4} {
		fmt.Printf("\ngroups: spend, %d lines and %d keys, three workers, 16 groups, primaries: %d\n", w.lines, len(want), primaries)
		if err := w.onRig(s.dir, nil, func(r *rig) error { return r.spread(primaries, files, want) }); err != nil {
			return fmt.Errorf("on %d primaries: %w", primaries, err)
		}
	}
	if err := measureLeader(s); err != nil {
		return err
	}
	return measureTinyCommits(s.dir, max(20, int(500*s.scale)))
}

// usage is what a worker has used. Its bytes are all that it has read and written, on sockets and in files.
type usage struct {
	cpu     time.Duration
	in, out int64
}

func (r *rig) usages() (all []usage) {
	for _, w := range r.workers {
		pid := w.Process.Pid
		all = append(all, usage{cpuTime(pid), fromProc(pid, "io", "rchar"), fromProc(pid, "io", "wchar")})
	}
	return all
}

func (r *rig) usagesSince(before []usage) []usage {
	all := r.usages()
	for i, b := range before {
		all[i] = usage{all[i].cpu - b.cpu, all[i].in - b.in, all[i].out - b.out}
	}
	return all
}

// serverUsages returns each node's CPU seconds, with those of its AOF rewrites, and its megabytes of memory.
func serverUsages(nodes []*redistest.Server) (cpu, memory []float64, err error) {
	for _, node := range nodes {
		info := node.Client.InfoMap(context.Background(), "cpu", "memory")
		item := func(section, name string) float64 {
			n, malformed := strconv.ParseFloat(info.Item(section, name), 64)
			err = errors.Join(err, info.Err(), malformed)
			return n
		}
		own := item("CPU", "used_cpu_sys") + item("CPU", "used_cpu_user")
		cpu = append(cpu, own+item("CPU", "used_cpu_sys_children")+item("CPU", "used_cpu_user_children"))
		memory = append(memory, item("Memory", "used_memory")/1e6)
	}
	return cpu, memory, err
}

// spread gives the input to workers that have settled, and prints what each process has used once all is folded.
func (r *rig) spread(primaries int, files []string, want map[string]*int64) error {
	empty := r.files[0]
	servers, err := redistest.LaunchEvenCluster(filepath.Dir(empty), primaries, "--appendonly", "yes", "--appendfsync", "always")
	if err != nil {
		return err
	}
	defer servers.Close()
	r.state = servers.Nodes[0].URL() + "?groups=16"
	r.files = []string{empty + "*"}
	if err := r.joinAll(groupWorkers); err != nil {
		return err
	}
	idleCPU, idleMemory, err := serverUsages(servers.Nodes)
	if err != nil {
		return err
	}
	before, start := r.usages(), time.Now()
	for i, file := range files {
		if err := os.Link(file, fmt.Sprint(empty, i)); err != nil {
			return err
		}
	}
	if err := r.awaitFolded(); err != nil {
		return err
	}
	took, workers := time.Since(start), r.usagesSince(before)
	cpu, memory, err := serverUsages(servers.Nodes)
	if err != nil {
		return err
	}

	fmt.Printf("%-22s %10s %12s\n", fmt.Sprintf("in %.1f s", took.Seconds()), "CPU", "memory")
	for i := range cpu {
		cpu[i] -= idleCPU[i]
		memory[i] -= idleMemory[i]
		fmt.Printf("%-22s %8.2f s %9.1f MB\n", fmt.Sprint("primary ", i), cpu[i], memory[i])
	}
	fmt.Printf("%-22s %10.2f %12.2f (the target is at most 1.35)\n", "busiest / even share", overEven(cpu), overEven(memory))
	fmt.Printf("%-22s %10s %12s %12s\n", "", "CPU", "in", "out")
	for i, u := range workers {
		role := [groupWorkers]string{"leader", "follower 1", "follower 2"}[i]
		fmt.Printf("%-22s %8.2f s %9.1f MB %9.1f MB\n", role, u.cpu.Seconds(), float64(u.in)/1e6, float64(u.out)/1e6)
	}
	return r.check(r.dir, r.state, want)
}

func overEven(shares []float64) float64 {
	total := 0.0
	for _, share := range shares {
		total += share
	}
	return slices.Max(shares) * float64(len(shares)) / total
}

// awaitFolded waits until all lines are in the tables. It asks seldom, since answers count as the leader's work.
func (r *rig) awaitFolded() error {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Minute)
	defer cancel()
	for {
		time.Sleep(500 * time.Millisecond)
		s, err := r.workers[0].client.Status(ctx)
		if err != nil {
			return err
		}
		if s.Components[0].Records.Total >= int64(r.lines) && len(s.Batches) == 0 && s.JournalBytes == 0 {
			return nil
		}
	}
}
