// Nexmark runs the queries of the Nexmark benchmark over the events of an auction site, and makes up such events.
//
//	go run ./examples/nexmark --generate 1000000 > events.jsonl
//	go run ./examples/nexmark --query q5 --name q5 --input events.jsonl --drain
//	go run ./examples/nexmark --query q8 --name q8 --input events.jsonl --drain --output rows
//
// Each query needs a state of its own, which --name or --state gives it. Without --output its rows
// are committed and delivered like any others, and then only counted.
//
// The queries are q0 to q22, as in the benchmark's suite for Flink SQL. Where that has a table that
// keeps changing, the query keeps it as the table "result", and its rows are each batch's changes, with old and new values.
// Four more queries put many rows under one key: hot-join, hot-session, hot-distinct and big-value.
// The first three are meant for events that were made with --hot-key.
//
// The table "events" counts the input, so it shows how far a query has come.
package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/tine/tine/examples/nexmark/auction"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

const (
	queryNames   = "q0 to q22, hot-join, hot-session, hot-distinct or big-value"
	defaultQuery = "q0"
)

func main() {
	var generator auction.Generator
	count := flag.Int64("generate", 0, "write this `number` of events to standard output, and exit")
	flag.Uint64Var(&generator.Seed, "seed", 0, "with --generate: the `number` that picks the events")
	flag.BoolVar(&generator.HotKey, "hot-key", false, "with --generate: keep one auction, bidder and seller hot for ever")
	flag.String("query", defaultQuery, "the `name` of the query: "+queryNames)
	flag.String("output", "", "write the rows to this `directory` as JSON Lines, in place of counting them")

	if given(os.Args, "generate") != "" {
		flag.Parse()
		if err := generate(os.Stdout, generator, *count); err != nil {
			fmt.Fprintln(os.Stderr, "nexmark:", err)
			os.Exit(1)
		}
		return
	}
	name := cmp.Or(given(os.Args, "query"), os.Getenv("TINE_QUERY"), defaultQuery)
	q, ok := queries[name]
	if !ok {
		fmt.Fprintf(os.Stderr, "nexmark: there is no query %q: give %s\n", name, queryNames)
		os.Exit(2)
	}

	in := input{topology: trident.New("nexmark"), lines: app.Input()}
	out := &output{dir: cmp.Or(given(os.Args, "output"), os.Getenv("TINE_OUTPUT"))}
	q.build(in, out)
	app.Main(in.topology, func(_ context.Context, h *trident.Handle) error {
		return out.report(os.Stdout, h.Health().Records)
	})
}

// given finds a flag's value on the command line. These flags decide what the topology is,
// and app.Main parses them only once it has one.
func given(args []string, name string) (value string) {
	for i, arg := range args {
		key, attached, hasValue := strings.Cut(arg, "=")
		switch {
		case key != "-"+name && key != "--"+name:
		case hasValue:
			value = attached
		case i+1 < len(args):
			value = args[i+1]
		}
	}
	return value
}

func generate(to io.Writer, g auction.Generator, count int64) error {
	buffered := bufio.NewWriterSize(to, 1<<16)
	lines := json.NewEncoder(buffered)
	lines.SetEscapeHTML(false) // URLs keep their "&".
	for n := range count {
		if err := lines.Encode(g.Event(n)); err != nil {
			return err
		}
	}
	return buffered.Flush()
}
