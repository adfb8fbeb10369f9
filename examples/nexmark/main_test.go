package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/examples/nexmark/auction"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

const (
	sampleSize = 6000
	// The lines of a sample arrive in parts, with a pause between them, which gives q12 several windows.
	partSize = 1500
	pause    = 6 * time.Second
)

// firstArrival is ahead of the clock, since the test kit's time begins at the present and cannot go back.
var firstArrival = time.Date(2200, time.January, 1, 0, 0, 0, 0, time.UTC)

// sample is an input, in the order of its arrival.
type sample struct {
	name     string
	lines    []string
	people   []auction.Person
	auctions []auction.Auction
	bids     []auction.Bid
	// arrivals has the processing time of each bid.
	arrivals []time.Time
}

// newSample makes events, and reverses each run of so many of them.
func newSample(t *testing.T, name string, g auction.Generator, reversed int) sample {
	var text strings.Builder
	if err := generate(&text, g, sampleSize); err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(text.String(), "\n")
	s := sample{name: name}
	for i := range sampleSize {
		n := i - i%reversed + reversed - 1 - i%reversed
		s.lines = append(s.lines, lines[n])
		switch e := g.Event(int64(n)); {
		case e.Person != nil:
			s.people = append(s.people, *e.Person)
		case e.Auction != nil:
			s.auctions = append(s.auctions, *e.Auction)
		default:
			s.bids = append(s.bids, *e.Bid)
			s.arrivals = append(s.arrivals, firstArrival.Add(time.Duration(i/partSize)*pause))
		}
	}
	return s
}

func TestQueriesAgreeWithBruteForce(t *testing.T) {
	checks := map[string]check{
		"q0":  sameRows(wantQ0),
		"q1":  sameRows(wantQ1),
		"q2":  sameRows(wantQ2),
		"q3":  sameTable(wantQ3),
		"q4":  sameTable(wantQ4),
		"q5":  sameRows(wantQ5),
		"q6":  sameTable(wantQ6),
		"q7":  sameRows(wantQ7),
		"q8":  sameRows(wantQ8),
		"q9":  sameTable(wantQ9),
		"q10": sameRows(wantQ10),
		"q11": sameRows(wantQ11),
		"q12": sameRows(wantQ12),
		"q13": sameRows(wantQ13),
		"q14": sameRows(wantQ14),
		"q15": sameTable(wantQ15),
		"q16": sameTable(wantQ16),
		"q17": sameTable(wantQ17),
		"q18": sameTable(wantQ18),
		"q19": sameTable(wantQ19),
		"q20": sameRows(wantQ20),
		"q21": sameRows(wantQ21),
		"q22": sameRows(wantQ22),

		"hot-join":     sameRows(wantHotJoin),
		"hot-session":  sameRows(wantHotSession),
		"hot-distinct": sameTable(wantHotDistinct),
		"big-value":    sameTable(wantBigValue),
	}
	// Each sample lasts a minute, and crosses the end of a day, or one of the times of day of q14.
	before := func(hour int) time.Time { return time.Date(2024, time.May, 5, hour, 0, -33, 0, time.UTC) }
	samples := []sample{
		newSample(t, "plain", auction.Generator{Seed: 1, Rate: 100, Start: before(24)}, 1),
		newSample(t, "hot key", auction.Generator{Seed: 2, Rate: 100, Start: before(19), HotKey: true}, 1),
		newSample(t, "out of order", auction.Generator{Seed: 3, Rate: 100, Start: before(7)}, 300),
	}
	for _, name := range slices.Sorted(maps.Keys(queries)) {
		if checks[name] == nil {
			t.Fatalf("%s has no check", name)
		}
		for _, s := range samples {
			t.Run(name+"/"+s.name, func(t *testing.T) {
				t.Parallel()
				checks[name](t, queries[name], s)
			})
		}
	}
}

type check func(t *testing.T, q builder, s sample)

// sameRows checks a query's rows, in any order.
func sameRows[R comparable](bruteForce func(sample) []R) check {
	return func(t *testing.T, q builder, s sample) {
		feed, in := newInput()
		sink := tridenttest.NewSink[R]()
		q.(rowQuery[R])(in).To("rows", sink)
		run(t, in, feed, s)
		compare(t, "times of the row", occurrences(sink.Records()), occurrences(bruteForce(s)))
	}
}

// sameTable checks a query's table, and that its changes lead to the same.
func sameTable[K comparable, V any](bruteForce func(sample) map[K]V) check {
	return func(t *testing.T, q builder, s sample) {
		feed, in := newInput()
		sink := tridenttest.NewSink[trident.Pair[K, ops.Change[V]]]()
		result := q.(tableQuery[K, V])(in)
		trident.Changes(result).To("changes", sink)
		kit := run(t, in, feed, s)

		want := bruteForce(s)
		compare(t, "value of", tridenttest.Rows(kit, result), want)
		last := map[K]V{}
		for _, change := range sink.Records() {
			last[change.Key] = change.Value.New
		}
		compare(t, "last change of", last, want)
	}
}

func newInput() (*tridenttest.Feed[string], input) {
	feed := tridenttest.NewFeed[string]()
	return feed, input{topology: trident.New("nexmark"), lines: feed}
}

// run feeds a sample in small batches, some of which fail once, and drains. It checks that each event has counted once.
func run(t *testing.T, in input, feed *tridenttest.Feed[string], s sample) *tridenttest.Kit {
	kit := tridenttest.Start(t, in.topology, trident.WithBatchSize(400))
	kit.SetTime(firstArrival)
	for part := range slices.Chunk(s.lines, partSize) {
		feed.Add(part...)
		kit.FailCommit()
		kit.Commit()
		kit.Advance(pause)
	}
	kit.Drain()

	events, err := kit.Handle().Service().Ask(t.Context(), query.Request{Op: query.Get, Name: "events", Keys: []string{"{}"}})
	if want := fmt.Sprintf("[%d]", sampleSize); err != nil || string(events.Result) != want {
		t.Errorf("the table of events: got %s, %v, want %s", events.Result, err, want)
	}
	return kit
}

func occurrences[R comparable](rows []R) map[R]int {
	times := map[R]int{}
	for _, row := range rows {
		times[row]++
	}
	return times
}

func compare[K comparable, V any](t *testing.T, what string, got, want map[K]V) {
	t.Helper()
	if len(want) == 0 {
		t.Fatal("the brute force has no result, so the test shows nothing")
	}
	for key, value := range want {
		if !reflect.DeepEqual(got[key], value) {
			t.Fatalf("%s %+v:\ngot  %+v\nwant %+v", what, key, got[key], value)
		}
	}
	for key, value := range got {
		if _, ok := want[key]; !ok {
			t.Fatalf("%s %+v: got %+v, want none", what, key, value)
		}
	}
}

func TestRowsAreCountedOrWritten(t *testing.T) {
	s := newSample(t, "plain", auction.Generator{}, 1)
	runQ10 := func(out *output) (report string) {
		feed, in := newInput()
		queries["q10"].build(in, out)
		run(t, in, feed, s)
		var text strings.Builder
		if err := out.report(&text, sampleSize); err != nil {
			t.Fatal(err)
		}
		return text.String()
	}

	if got, want := runQ10(&output{}), fmt.Sprintf("events read in this run: 6000\nrows in this run: %d\n", len(s.bids)); got != want {
		t.Errorf("got %q, want %q", got, want)
	}

	dir := filepath.Join(t.TempDir(), "rows")
	runQ10(&output{dir: dir})
	files, err := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	var lines int
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		lines += strings.Count(string(text), "\n")
	}
	if lines != len(s.bids) {
		t.Errorf("the files have %d lines, want %d", lines, len(s.bids))
	}
}

func TestFlagIsFoundInEachForm(t *testing.T) {
	for line, want := range map[string]string{
		"--query q5":                    "q5",
		"--drain -query=q7 --input a=b": "q7",
		"--query q1 --query=q2":         "q2",
		"--input query --name q5":       "",
		"--query":                       "",
	} {
		if got := given(strings.Fields(line), "query"); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
