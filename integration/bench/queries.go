package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc"
)

const (
	// Each tick appends 10 lines of 10 words, and sends one query.
	tick         = time.Millisecond
	linesPerTick = 10
	warmUp       = 2 * time.Second
	// probe is in no vocabulary. Each append has it once, so its count says how many a query sees.
	probe = "PROBE"
)

// load is wordcount following a file that grows by 100,000 words a second, under
// 1,000 queries a second. Neither rate waits for the program.
type load struct {
	input    *os.File
	http     string
	words    drpc.Query[string, int]
	ticks    int
	measured time.Time // When the warm-up ends.

	mu                           sync.Mutex
	appended                     []time.Time
	overGRPC, overHTTP, arrivals []time.Duration
}

func measureQueries(dir string, lasts time.Duration) (err error) {
	work, err := os.MkdirTemp(dir, "queries")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // This process's pauses would count as the program's.
	l := &load{ticks: int((warmUp + lasts) / tick)}
	if l.input, err = os.Create(filepath.Join(work, "input")); err != nil {
		return err
	}
	defer l.input.Close()
	cmd := exec.Command(filepath.Join(dir, "wordcount"), "--input", l.input.Name(), "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0")
	cmd.Dir = work
	var grpcAddress string
	if l.http, grpcAddress, err = startServing(cmd); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cmd.Process.Signal(os.Interrupt), cmd.Wait()) }()
	client, err := drpc.Dial(grpcAddress, drpc.Credentials{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()
	l.words = drpc.NewQuery[string, int](client, "words")
	if err := l.run(); err != nil {
		return err
	}
	fmt.Printf("\nqueries: %s at 100,000 words and 1,000 queries a second\n%-20s %8s %9s %9s %9s\n", lasts, "", "samples", "p50", "p99", "max")
	printLatencies("point query, gRPC", l.overGRPC)
	printLatencies("point query, HTTP", l.overHTTP)
	printLatencies("arrival to query", l.arrivals)
	return nil
}

var servingAt = regexp.MustCompile(`serving queries http=(\S+) grpc=(\S+)`)

func startServing(cmd *exec.Cmd) (httpAddress, grpcAddress string, err error) {
	log, err := cmd.StderrPipe()
	if err != nil {
		return "", "", err
	}
	if err := cmd.Start(); err != nil {
		return "", "", err
	}
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if at := servingAt.FindStringSubmatch(lines.Text()); at != nil {
			go func() { _, _ = io.Copy(os.Stderr, log) }()
			return at[1], at[2], nil
		}
		fmt.Fprintln(os.Stderr, lines.Text())
	}
	return "", "", errors.Join(errors.New("the program served no queries"), cmd.Wait())
}

func (l *load) run() error {
	next := words(rand.New(rand.NewPCG(1, 2)))
	start := time.Now()
	l.measured = start.Add(warmUp)
	group, ctx := errgroup.WithContext(context.Background())
	group.Go(func() error { return l.observe(ctx) })
	var lines []byte
	for i := 0; i < l.ticks && ctx.Err() == nil; i++ {
		lines = tickOfLines(lines[:0], next)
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

func tickOfLines(lines []byte, next func([]byte) []byte) []byte {
	for range linesPerTick {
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

func printLatencies(name string, samples []time.Duration) {
	slices.Sort(samples)
	at := func(q float64) float64 { return samples[int(q*float64(len(samples)-1))].Seconds() * 1000 }
	fmt.Printf("%-20s %8d %6.1f ms %6.1f ms %6.1f ms\n", name, len(samples), at(0.5), at(0.99), at(1))
}
