package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/etcdtest"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/query"
)

// rig is a new Redis and a new etcd, for workers that run a workload.
type rig struct {
	workload
	dir   string
	files []string
	redis *redistest.Server
	state string // The store's URL, which is that of redis unless a part changes it.
	etcd  *etcdtest.Server
	log   *os.File
	// workers has the longest-serving first, which is the leader.
	workers []*worker
}

type worker struct {
	*exec.Cmd
	address string
	client  *drpc.Client
}

// onRig calls use, and ends every process that it leaves. With no files, the input is one new file.
func (w workload) onRig(dir string, files []string, use func(*rig) error) (err error) {
	work, err := os.MkdirTemp(dir, "cluster")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()
	r := &rig{workload: w, dir: dir, files: files}
	if files == nil {
		r.files = []string{filepath.Join(work, "input")}
		if err := os.WriteFile(r.files[0], nil, 0o600); err != nil {
			return err
		}
	}
	if r.log, err = os.Create(filepath.Join(work, "workers")); err != nil {
		return err
	}
	defer r.log.Close()
	data := filepath.Join(work, "redis") // Both servers call their log "log".
	if err := os.Mkdir(data, 0o750); err != nil {
		return err
	}
	if r.redis, err = launchRedis(data); err != nil {
		return err
	}
	defer r.redis.Close()
	r.state = r.redis.URL()
	if r.etcd, err = etcdtest.Launch(work); err != nil {
		return err
	}
	defer r.etcd.Kill()
	if err = use(r); err != nil {
		log, _ := os.ReadFile(r.log.Name())
		err = fmt.Errorf("%w\n%s", err, log)
	}
	for len(r.workers) > 0 {
		_ = r.end(0, unix.SIGKILL) // That it was killed is no news.
	}
	return err
}

// allowedCores returns those that this process may run on.
func allowedCores() (cores []string) {
	var set unix.CPUSet
	_ = unix.SchedGetaffinity(0, &set) // Else there are none, and the caller says so.
	for core := 0; len(cores) < set.Count(); core++ {
		if set.IsSet(core) {
			cores = append(cores, strconv.Itoa(core))
		}
	}
	return cores
}

// start adds a worker that is pinned to so many cores. Workers take the cores in turn.
func (r *rig) start(cores int, flags ...string) error {
	line, err := r.commandLine(r.dir, r.state, r.files)
	if err != nil {
		return err
	}
	all, own := allowedCores(), []string{}
	for i := range cores {
		own = append(own, all[(len(r.workers)*cores+i)%len(all)])
	}
	w := &worker{address: "127.0.0.1:" + redistest.FreePort()}
	pinning := []string{"-c", strings.Join(own, ",")}
	w.Cmd = exec.Command("taskset", slices.Concat(pinning, line, []string{"--http", "off", "--grpc", w.address}, flags)...)
	w.Env, w.Stderr = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", cores)), r.log
	if w.client, err = drpc.Dial(w.address, drpc.Credentials{}); err != nil {
		return err
	}
	if err := w.Start(); err != nil {
		return errors.Join(err, w.client.Close())
	}
	r.workers = append(r.workers, w)
	return nil
}

// join adds a one-core worker to the cluster, and waits until it has its shards.
func (r *rig) join(flags ...string) error {
	if err := r.start(1, append(flags, "--etcd", r.etcd.URL())...); err != nil {
		return err
	}
	return settle(r.workers)
}

func (r *rig) joinAll(workers int, flags ...string) error {
	for range workers {
		if err := r.join(flags...); err != nil {
			return err
		}
	}
	return nil
}

// end sends a worker a signal, unless that is zero, and waits for its exit.
func (r *rig) end(i int, signal unix.Signal) error {
	w := r.workers[i]
	r.workers = slices.Delete(r.workers, i, i+1)
	return errors.Join(w.Process.Signal(signal), w.Wait(), w.client.Close())
}

// settle waits until just these workers have shards, and the first of them leads.
func settle(workers []*worker) error {
	return await(func(ctx context.Context) error {
		status, err := workers[0].client.Status(ctx)
		in := slices.DeleteFunc(slices.Clone(status.Workers), func(w query.WorkerStatus) bool { return w.Shards == 0 })
		isWorker := func(s query.WorkerStatus, w *worker) bool { return s.Address == w.address }
		if status.State != query.Running || !slices.EqualFunc(in, workers, isWorker) {
			return errors.Join(err, fmt.Errorf("the workers have not settled: %+v", status))
		}
		return nil
	})
}

func (r *rig) appendInput(text string) error {
	input, err := os.OpenFile(r.files[0], os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = input.WriteString(text)
	return errors.Join(err, input.Close())
}

// awaitProbes waits until wordcount has counted the probe so many times.
func (r *rig) awaitProbes(n int) error {
	return await(func(ctx context.Context) error {
		reply, err := drpc.NewQuery[string, int](r.workers[0].client, "words").Call(ctx, probe)
		if err == nil && reply.Result != n {
			err = fmt.Errorf("the workers have counted %d probes of %d", reply.Result, n)
		}
		return err
	})
}

// verify checks the table against the plain loop.
func (r *rig) verify() error {
	want, err := plainLoop(r.files, r.loop)
	if err != nil {
		return err
	}
	return r.check(r.dir, r.state, want)
}
