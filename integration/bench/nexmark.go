package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tine/tine/integration/bench/peers"
)

const (
	nexmarkSize = 2_000_000
	warmUpShare = 0.25
)

// nexmarkQuery is a query that both engines run, with the columns by which their rows are compared.
type nexmarkQuery struct{ name, columns string }

// Bids of one price and one millisecond tie in q9, q18 and q19, so the columns there are those that such bids share.
var nexmarkQueries = []nexmarkQuery{
	{"q0", "auction bidder price time extra"},
	{"q2", "auction price"},
	{"q3", "auction name city state"},
	{"q4", "key sum count"},
	{"q5", "id bids start end"},
	{"q7", "auction bidder price time extra"},
	{"q8", "id name start"},
	{"q9", "auction_id auction_item auction_seller bid_price bid_time"},
	{"q11", "id bids start end"},
	{"q15", "key " + byRank("bids", "bidders", "auctions")},
	{"q16", "key_channel key_day last_minute " + byRank("traffic_bids", "traffic_bidders", "traffic_auctions")},
	{"q17", "key_auction key_day min max mean sum " + byRank("bids")},
	{"q18", "bidder auction price time"},
	{"q19", "auction price time"},
	{"q20", "bid_bidder bid_price bid_time bid_url auction_id auction_item"},
	{"q22", "auction bidder price channel directories_0 directories_1 directories_2"},
}

// upsertKeys has the queries for which Flink replaces a row without retracting it, with how many of the first columns are the key.
var upsertKeys = map[string]int{"q9": 1, "q18": 2}

// byRank names the columns of counts that are kept at any price, and in each rank of prices.
func byRank(counts ...string) (columns string) {
	for _, c := range counts {
		columns += fmt.Sprintf("%[1]s_total %[1]s_low %[1]s_middle %[1]s_high ", c)
	}
	return columns
}

// eventFile is the first so many of Nexmark's events.
type eventFile struct {
	path   string
	events int
}

// nexmarkBench is what the queries share.
type nexmarkBench struct {
	*session
	flink                  peers.Nexmark
	input, sample, checked eventFile
}

// measureNexmark has Tine and Flink SQL drain the same file.
func measureNexmark(s *session) error {
	chosen, err := chooseNexmark(s.queries)
	if err != nil {
		return err
	}
	if len(chosen) == 0 {
		fmt.Println("\nnexmark: -queries names none of its queries")
		return nil
	}
	b := nexmarkBench{session: s}
	if err := b.prepare(); err != nil {
		return err
	}
	b.printHeader()
	var results []nexmarkResult
	var failures error
	for _, q := range chosen {
		r, err := b.compare(q)
		if err != nil { // The other queries take long, and are still worth having.
			fmt.Printf("%-5s failed\n", q.name)
			failures = errors.Join(failures, fmt.Errorf("%s: %w", q.name, err))
			continue
		}
		r.print()
		results = append(results, r)
	}
	if s.peers && failures == nil {
		printRatios(results)
		s.panels = append(s.panels, nexmarkPanel(results))
	}
	return failures
}

// chooseNexmark passes over the names that only the part live runs.
func chooseNexmark(names string) (chosen []nexmarkQuery, err error) {
	known := strings.Split(allQueries(), ",")
	for name := range strings.SplitSeq(names, ",") {
		i := slices.IndexFunc(nexmarkQueries, func(q nexmarkQuery) bool { return q.name == name })
		switch {
		case i >= 0:
			chosen = append(chosen, nexmarkQueries[i])
		case !slices.Contains(known, name):
			return nil, fmt.Errorf("there is no query %q: they are %s", name, known)
		}
	}
	return chosen, nil
}

func (b *nexmarkBench) prepare() (err error) {
	b.input, err = b.generate(1)
	if err != nil || !b.peers {
		return err
	}
	if b.sample, err = b.generate(warmUpShare); err != nil {
		return err
	}
	if b.checked, err = b.generate(b.check); err != nil {
		return err
	}
	b.flink, err = peers.InstallNexmark(context.Background(), filepath.Join(b.checkout, "bin", "peers"))
	return err
}

// generate writes a share of the events, unless an earlier run has.
func (b *nexmarkBench) generate(share float64) (eventFile, error) {
	events := max(1, int(nexmarkSize*b.scale*share))
	file := eventFile{filepath.Join(b.dir, fmt.Sprintf("nexmark-%d.jsonl", events)), events}
	if _, err := os.Stat(file.path); err == nil {
		return file, nil
	}
	partial, err := os.Create(file.path + ".partial")
	if err != nil {
		return file, err
	}
	cmd := exec.Command(filepath.Join(b.dir, "nexmark"), "--generate", strconv.Itoa(events))
	cmd.Stdout, cmd.Stderr = partial, os.Stderr
	if err := errors.Join(cmd.Run(), partial.Sync(), partial.Close()); err != nil {
		return file, err
	}
	return file, os.Rename(partial.Name(), file.path)
}

// compare has the engines take turns. Flink's last JVM also makes the rows for the check, after its timed run.
func (b *nexmarkBench) compare(q nexmarkQuery) (nexmarkResult, error) {
	r := nexmarkResult{name: q.name}
	var flinkRows checksum
	check := &peers.Check{Input: b.checked.path, Columns: strings.Fields(q.columns), Change: flinkRows.change}
	if keys := upsertKeys[q.name]; keys > 0 {
		check.Change = flinkRows.upserts(keys)
	}
	for run := range b.runs {
		// Flink needs no pause of its own: starting and warming its JVM takes longer.
		if err := b.settle([]string{b.input.path}); err != nil {
			return r, err
		}
		o, err := b.drain(q.name, b.input)
		if err != nil {
			return r, fmt.Errorf("in Tine: %w", err)
		}
		r.tine.add(o)
		if !b.peers {
			continue
		}
		job := peers.Query{Name: q.name, Sample: b.sample.path, Input: b.input.path, Scratch: b.dir}
		if run == b.runs-1 {
			job.Check = check
		}
		if o, err = b.runFlink(job); err != nil {
			return r, err
		}
		r.flink.add(o)
	}
	if !b.peers {
		return r, nil
	}
	tineRows, err := b.tineRows(q.name, check.Columns)
	if err != nil {
		return r, fmt.Errorf("check Tine: %w", err)
	}
	if tineRows != flinkRows {
		return r, fmt.Errorf("the results differ: Tine has %s, and Flink %s", tineRows, flinkRows)
	}
	r.checked = tineRows.rows
	return r, nil
}

func (b *nexmarkBench) runFlink(job peers.Query) (outcome, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Minute)
	defer cancel()
	result, err := b.flink.Run(ctx, job)
	return outcome{took: result.Time, cpu: result.CPU}, err
}

// drain times the example program on a new state file, from its start to its exit.
func (b *nexmarkBench) drain(query string, input eventFile, flags ...string) (o outcome, err error) {
	work, err := os.MkdirTemp(b.dir, "nexmark")
	if err != nil {
		return o, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()
	cmd := exec.Command(filepath.Join(b.dir, "nexmark"), flags...)
	cmd.Args = append(cmd.Args, "--query", query, "--input", input.path, "--state", filepath.Join(work, "state.db"), "--drain")
	var report strings.Builder
	cmd.Stdout = &report
	if o, err = runCapped(cmd, math.MaxInt64); err != nil {
		return o, err
	}
	if !strings.Contains(report.String(), fmt.Sprintf("events read in this run: %d\n", input.events)) {
		return o, fmt.Errorf("there are %d events, and the program says %q", input.events, report.String())
	}
	o.cpu = cpuOf(cmd)
	return o, nil
}

func (b *nexmarkBench) tineRows(query string, columns []string) (rows checksum, err error) {
	output, err := os.MkdirTemp(b.dir, "rows")
	if err != nil {
		return rows, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(output)) }()
	if _, err := b.drain(query, b.checked, "--output", output); err != nil {
		return rows, err
	}
	err = rows.addOutput(output, columns)
	return rows, err
}
