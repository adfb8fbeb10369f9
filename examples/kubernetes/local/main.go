// Local runs a cluster on this machine until Ctrl-C: etcd, Redis and three wordcount
// workers, on loopback and in a temporary directory. This installs the two servers
// if they are missing, and runs it:
//
//	make cluster
//
// For a Redis Cluster in place of one Redis:
//
//	make cluster CLUSTERFLAGS='-primaries 3'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/tine/tine/internal/etcdtest"
	"github.com/tine/tine/internal/shell"
)

const module = "github.com/tine/tine"

func main() {
	primaries := flag.Int("primaries", 1, "how many Redis servers to start: more than one form a Redis Cluster")
	flag.Parse()
	if *primaries < 1 || *primaries > groups || flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "local: the only argument is -primaries N, with N from 1 to %d\n", groups)
		os.Exit(2)
	}
	// A closed terminal or pipe must not leave the servers behind either.
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer release()
	if err := run(ctx, *primaries); err != nil && ctx.Err() == nil {
		if errors.Is(err, exec.ErrNotFound) {
			err = fmt.Errorf("%w: run `make cluster`, which installs the servers", err)
		}
		fmt.Fprintln(os.Stderr, "local:", err)
		os.Exit(1)
	}
}

// run ends by killing all that it has started: their data is about to go anyway.
func run(ctx context.Context, primaries int) (err error) {
	dir, err := os.MkdirTemp("", "tine-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	etcdDir := filepath.Join(dir, "etcd")
	input := filepath.Join(dir, "input.txt")
	err = errors.Join(
		os.Mkdir(etcdDir, 0o700),
		os.WriteFile(input, []byte("the whale and the sea\n"), 0o600))
	if err != nil {
		return err
	}

	etcd, err := etcdtest.Launch(etcdDir)
	if err != nil {
		return err
	}
	defer etcd.Kill()
	var redis store
	defer redis.close()
	if err := redis.start(ctx, dir, primaries); err != nil {
		return err
	}
	if err := build(ctx, dir); err != nil {
		return err
	}

	var workers []*worker
	for n := 1; n <= 3; n++ {
		w, err := startWorker(ctx, fmt.Sprint("worker ", n), filepath.Join(dir, "wordcount"),
			"--etcd", etcd.URL(), "--state", redis.url(), "--input", input)
		if err != nil {
			return err
		}
		defer w.kill()
		workers = append(workers, w)
	}

	fmt.Printf("\netcd      %s\nRedis     %s\n", etcd.URL(), redis.url())
	for _, w := range workers {
		fmt.Printf("%s  pid %d  http %s  grpc %s\n", w.name, w.cmd.Process.Pid, w.http, w.grpc)
	}
	fmt.Printf(`
In another terminal, add a line, ask any worker, and see the cluster:
  echo 'the end' >> %s
  curl %s/drpc/words/the
  %s status --grpc %s
Kill worker 1, ask again, and bring it back:
  kill -9 %d
  %s
Ctrl-C stops the cluster, and deletes its data.

`,
		shell.Quote(input), workers[1].http, shell.Quote(filepath.Join(dir, "tine")), workers[2].grpc,
		workers[0].cmd.Process.Pid, workers[0].commandLine())
	<-ctx.Done()
	return nil
}

func build(ctx context.Context, dir string) error {
	fmt.Fprintln(os.Stderr, "building wordcount and tine")
	cmd := exec.CommandContext(ctx, "go", "build", "-o", dir, module+"/examples/wordcount", module+"/cmd/tine")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return nil
}
