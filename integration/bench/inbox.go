package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/integration/bench/payments/job"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
)

// inboxLoad is some clients, each of which sends its next post when the last has been answered.
type inboxLoad struct {
	name           string
	clients, each  int // each is the events in a post.
	events         int // At full scale.
	repeatsOldOnes bool
}

// A bulk load has several times the ids that memory holds, so it pays its share of the writes to the index.
var (
	fillBolt   = inboxLoad{name: "from empty, posts of 1,000", clients: 4, each: 1000, events: 10e6}
	bulkLoad   = inboxLoad{name: "4 clients, posts of 1,000", clients: 4, each: 1000, events: 4e6}
	manyLoad   = inboxLoad{name: "64 clients, posts of 1", clients: 64, each: 1, events: 200e3}
	oneLoad    = inboxLoad{name: "1 client, posts of 1", clients: 1, each: 1, events: 5e3}
	repeatLoad = inboxLoad{name: "repeats, posts of 1,000", clients: 4, each: 1000, events: 200e3, repeatsOldOnes: true}
	goLoad     = inboxLoad{name: "AppendAll of 1,000", clients: 4, each: 1000, events: 4e6}
	fillRedis  = inboxLoad{name: fillBolt.name, clients: 4, each: 1000, events: 2e6}
)

// inboxRun is the payments that one store has been sent. They are numbered from zero.
type inboxRun struct {
	*session
	state string
	sent  int
}

// inboxServer is a running topology.
type inboxServer struct {
	pid  int
	dial func() (inboxClient, error)
	// await returns once the events of a receipt are in the table.
	await func(query.Receipt) error
}

// measureInbox appends events with random ids to an inbox that remembers many, and then checks the table that sums them.
func measureInbox(s *session) error {
	fmt.Printf("\ninbox: events a second; for each event the program's CPU time and bytes written; its most memory\n")
	file := &inboxRun{session: s, state: filepath.Join(s.dir, "inbox.db")}
	defer os.Remove(file.state)
	if err := os.RemoveAll(file.state); err != nil {
		return err
	}
	if err := file.overHTTP("on bbolt", fillBolt, bulkLoad, manyLoad, oneLoad, repeatLoad); err != nil {
		return err
	}
	if err := file.overHTTP("after kill -9", bulkLoad, manyLoad, oneLoad, repeatLoad); err != nil {
		return err
	}
	if err := errors.Join(file.fromGo(), file.check()); err != nil {
		return err
	}
	return withRedis(s.dir, func(server *redistest.Server) error {
		redis := &inboxRun{session: s, state: server.URL()}
		return errors.Join(redis.overHTTP("on Redis", fillRedis, manyLoad, oneLoad, repeatLoad), redis.check())
	})
}

// overHTTP starts the program, puts it under each load in turn, and kills it.
func (r *inboxRun) overHTTP(title string, loads ...inboxLoad) error {
	began := time.Now()
	p, err := serve(exec.Command(filepath.Join(r.dir, "payments"), "--state", r.state))
	if err != nil {
		return err
	}
	defer p.end(os.Kill) //nolint:errcheck // That it was killed is no news.
	server := inboxServer{
		pid:  p.Process.Pid,
		dial: func() (inboxClient, error) { return dialInbox(p.http) },
		await: func(after query.Receipt) error {
			return fetch(fmt.Sprintf("http://%s/tables/spent/user-0?after=%s", p.http, after))
		},
	}
	return r.measure(title, began, server, loads)
}

func (r *inboxRun) fromGo() (err error) {
	began := time.Now()
	store, err := bolt.Open(r.state)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	j := job.New()
	h, err := trident.Start(context.Background(), j.Topology, store, trident.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	server := inboxServer{
		pid:   os.Getpid(),
		dial:  func() (inboxClient, error) { return goPoster{j.Inbox, h}, nil },
		await: func(after query.Receipt) error { return h.AwaitReceipt(context.Background(), after) },
	}
	return errors.Join(r.measure("from Go, after kill -9", began, server, []inboxLoad{goLoad}), h.Close())
}

func (r *inboxRun) measure(title string, began time.Time, server inboxServer, loads []inboxLoad) error {
	remembered := r.sent
	if err := r.send(server, oneLoad, 1); err != nil {
		return err
	}
	fmt.Printf("%s, with %d ids: %.2f s from the start until a new event is in the table\n", title, remembered, time.Since(began).Seconds())
	for _, l := range loads {
		posts := max(1, int(float64(l.events)*r.scale)/l.each)
		cpu := cpuTime(server.pid)
		written := fromProc(server.pid, "io", "write_bytes")
		mostMemory := watchMemory(server.pid)
		start := time.Now()
		err := r.send(server, l, posts)
		took := time.Since(start)
		memory := mostMemory()
		if err != nil {
			return fmt.Errorf("%s, %s: %w", title, l.name, err)
		}
		events := float64(posts * l.each)
		cpu = cpuTime(server.pid) - cpu
		written = fromProc(server.pid, "io", "write_bytes") - written
		fmt.Printf("  %-28s %8.0f a second %7.1f µs %7.0f B %5d MB\n",
			l.name, events/took.Seconds(), float64(cpu.Microseconds())/events, float64(written)/events, memory/1e6)
	}
	return nil
}

// send sends some posts, checks each answer, and waits until the table has their events.
func (r *inboxRun) send(server inboxServer, l inboxLoad, posts int) error {
	var taken atomic.Int64
	var clients errgroup.Group
	for range l.clients {
		clients.Go(func() error {
			client, err := server.dial()
			if err != nil {
				return err
			}
			defer func() { _ = client.Close() }()
			var posted query.Posted
			payments := make([]payment, l.each)
			for post := int(taken.Add(1)); post <= posts; post = int(taken.Add(1)) {
				want := r.fill(payments, l, post-1, posts)
				if posted, err = client.post(payments); err != nil {
					return err
				}
				if posted.Added != want || posted.Repeated != l.each-want {
					return fmt.Errorf("a post of %d events, of which %d are new, got %+v", l.each, want, posted)
				}
			}
			if posted.Receipt == "" { // The others have left it no post.
				return nil
			}
			return server.await(posted.Receipt)
		})
	}
	err := clients.Wait()
	if !l.repeatsOldOnes {
		r.sent += posts * l.each
	}
	return err
}

// fill makes the payments of one post, and returns how many are new. Repeats are of every age.
func (r *inboxRun) fill(payments []payment, l inboxLoad, post, posts int) (added int) {
	if l.repeatsOldOnes {
		for i := range payments {
			payments[i] = paymentAt((i*posts + post) * r.sent / (posts * l.each))
		}
		return 0
	}
	for i := range payments {
		payments[i] = paymentAt(r.sent + post*l.each + i)
	}
	return len(payments)
}

// check compares the table with the sum of each payment, taken once.
func (r *inboxRun) check() error {
	var sums [payingUsers]int64
	want := map[string]*int64{}
	for number := range r.sent {
		p := paymentAt(number)
		if sums[p.user] == 0 {
			want[string(p.appendUser(nil))] = &sums[p.user]
		}
		sums[p.user] += p.cents
	}
	table := workload{table: "spent", key: textKey}
	return table.check(r.dir, r.state, want)
}

// watchMemory looks at a process as runCapped does, until the returned function is called for the most that it has seen.
func watchMemory(pid int) (most func() int64) {
	result := make(chan int64)
	go func() {
		for seen := int64(0); ; {
			seen = max(seen, fromProc(pid, "status", "RssAnon")<<10)
			select {
			case result <- seen:
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	}()
	return func() int64 { return <-result }
}
