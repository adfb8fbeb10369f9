package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/redistest"
)

const (
	// Each tick appends lines of 10 words, 10 of them as a rule, and sends one query.
	tick         = time.Millisecond
	linesPerTick = 10
	warmUp       = 2 * time.Second
	// probe is in no vocabulary. Each append has it once, so its count says how many a query sees.
	probe = "PROBE"
)

// load is wordcount following a file that grows at some rate, under 1,000 queries a
// second. Neither rate waits for the program.
type load struct {
	lines    int // In each tick.
	input    *os.File
	http     string
	words    drpc.Query[string, int]
	ticks    int
	measured time.Time // When the warm-up ends.

	mu                           sync.Mutex
	appended                     []time.Time
	overGRPC, overHTTP, arrivals []time.Duration
}

func measureQueries(s *session) error {
	lasts := s.scaled(time.Minute)
	l, err := runLoad(s.dir, "state.db", linesPerTick, lasts)
	if err != nil {
		return err
	}
	fmt.Printf("\nqueries: %s at 100,000 words and 1,000 queries a second\n%s", lasts, latencyHeading)
	printLatencies("point query, gRPC", l.overGRPC)
	printLatencies("point query, HTTP", l.overHTTP)
	printLatencies("arrival to query", l.arrivals)
	return nil
}

func measureLatencyCurve(s *session) error {
	lasts := s.scaled(6 * time.Second)
	fmt.Printf("\nlatency: from arrival to query, %s at each number of words a second\n%s", lasts, latencyHeading)
	for _, lines := range []int{1, 10, 100, 300, 1000} {
		measure := func(store, state string) error {
			l, err := runLoad(s.dir, state, lines, lasts)
			if err == nil {
				printLatencies(fmt.Sprint(store, ", ", lines*10_000), l.arrivals)
			}
			return err
		}
		onRedis := func(r *redistest.Server) error { return measure("Redis", r.URL()) }
		if err := errors.Join(measure("bbolt", "state.db"), withRedis(s.dir, onRedis)); err != nil {
			return err
		}
	}
	return nil
}

func runLoad(dir, state string, lines int, lasts time.Duration) (l *load, err error) {
	work, err := os.MkdirTemp(dir, "queries")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // This process's pauses would count as the program's.
	l = &load{lines: lines, ticks: int((warmUp + lasts) / tick)}
	if l.input, err = os.Create(filepath.Join(work, "input")); err != nil {
		return nil, err
	}
	defer l.input.Close()
	cmd := exec.Command(filepath.Join(dir, "wordcount"), "--input", l.input.Name(), "--state", state)
	cmd.Dir = work
	p, err := serve(cmd)
	if err != nil {
		return nil, err
	}
	l.http, l.words = p.http, drpc.NewQuery[string, int](p.client, "words")
	return l, errors.Join(l.run(), p.end(os.Interrupt))
}

func (l *load) run() error {
	next := words(rand.New(rand.NewPCG(1, 2)))
	prepared := make([][]byte, 1000) // Making words costs more than counting them.
	for i := range prepared {
		prepared[i] = tickOfLines(l.lines, next)
	}
	start := time.Now()
	l.measured = start.Add(warmUp)
	group, ctx := errgroup.WithContext(context.Background())
	group.Go(func() error { return l.observe(ctx) })
	for i := 0; i < l.ticks && ctx.Err() == nil; i++ {
		lines := prepared[i%len(prepared)]
		word, _, _ := strings.Cut(string(lines[:10]), " ")
		time.Sleep(time.Until(start.Add(time.Duration(i) * tick)))
		l.mu.Lock()
		l.appended = append(l.appended, time.Now())
		l.mu.Unlock()
		if _, err := l.input.Write(lines); err != nil {
			group.Go(func() error { return err })
		}
		group.Go(func() error { return l.ask(ctx, word, i%2 == 0) })
	}
	return group.Wait()
}

func tickOfLines(n int, next func([]byte) []byte) (lines []byte) {
	for range n {
		lines = append(next(lines), '\n')
	}
	return append(lines, probe+"\n"...)
}

func (l *load) ask(ctx context.Context, word string, overHTTP bool) (err error) {
	start, into := time.Now(), &l.overGRPC
	if overHTTP {
		into, err = &l.overHTTP, fetch("http://"+l.http+"/drpc/words/"+word)
	} else {
		_, err = l.words.Call(ctx, word)
	}
	l.record(into, start, time.Now())
	return err
}

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

func fetch(url string) error {
	resp, err := httpClient.Get(url)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", resp.Status, body)
	}
	return errors.Join(err, resp.Body.Close())
}

// observe asks for the probe at every new txid, until it has seen each append.
func (l *load) observe(ctx context.Context) error {
	var txid batch.TxID
	for seen := 0; seen < l.ticks; {
		reply, err := l.words.AtLeast(txid+1).Call(ctx, probe)
		if err != nil {
			return err
		}
		now := time.Now()
		l.mu.Lock()
		appended := l.appended
		l.mu.Unlock()
		if reply.Result < seen || reply.Result > len(appended) {
			return fmt.Errorf("a query saw %d appends after %d, of %d", reply.Result, seen, len(appended))
		}
		for txid = reply.TxID; seen < reply.Result; seen++ {
			l.record(&l.arrivals, appended[seen], now)
		}
	}
	return nil
}

func (l *load) record(into *[]time.Duration, from, to time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if from.After(l.measured) {
		*into = append(*into, to.Sub(from))
	}
}

var latencyHeading = fmt.Sprintf("%-20s %8s %9s %9s %9s\n", "", "samples", "p50", "p99", "max")

func printLatencies(name string, samples []time.Duration) {
	slices.Sort(samples)
	fmt.Printf("%-20s %8d %6.1f ms %6.1f ms %6.1f ms\n",
		name, len(samples), millisAt(samples, 0.5), millisAt(samples, 0.99), millisAt(samples, 1))
}

func millisAt(sorted []time.Duration, quantile float64) float64 {
	return sorted[int(quantile*float64(len(sorted)-1))].Seconds() * 1000
}
