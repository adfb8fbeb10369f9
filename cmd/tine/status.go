package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/alecthomas/kong"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/query"
)

// printable quotes text that has control characters, so that a record quoted in an error cannot control the
// terminal.
func printable(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func printTable(rows [][]string) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = printable(cmp.Or(row[i], "-"))
		}
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t")) // Flush has the error.
	}
	return w.Flush()
}

func printStatus(s query.Status, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(os.Stdout).Encode(s)
	}
	fmt.Printf("topology %s is %s, at txid %d\n", s.Topology, s.State, s.TxID)
	if s.State == query.Stopped {
		return nil
	}
	fmt.Printf("%s: %s\n", s.Diagnosis.Level, printable(s.Diagnosis.Text))
	if s.Loss != nil && s.Loss.Text != s.Diagnosis.Text {
		fmt.Printf("%s: %s\n", s.Loss.At.Format(time.RFC3339), printable(s.Loss.Text))
	}
	for _, source := range s.Sources {
		switch {
		case source.Waiting != "":
			fmt.Printf("source %s: %s\n", source.Name, printable(source.Waiting))
		case source.Records > 0:
			fmt.Printf("source %s is %d records behind\n", source.Name, source.Records)
		case source.Bytes > 0:
			fmt.Printf("source %s is %d bytes behind\n", source.Name, source.Bytes)
		}
	}
	for _, sink := range s.Sinks {
		if sink.Behind > 0 {
			fmt.Printf("sink %s is %d commits behind\n", sink.Name, sink.Behind)
		}
	}
	if len(s.DeadLetters) > 0 {
		fmt.Printf("dead letters: %d, the newest because: %s\n", s.DeadLetterCount, printable(s.DeadLetters[0].Error))
	}
	for _, c := range s.Clocks {
		at := "has no watermark yet"
		if !c.Watermark.IsZero() {
			at = "is at the watermark " + c.Watermark.Format(time.RFC3339)
		}
		fmt.Printf("table %s %s, with %d late records\n", c.Table, at, c.Late)
	}
	rows := [][]string{{"WORKER", "ADDRESS", "ROLE", "TASKS", "SHARDS", "BUILD"}}
	var troubles strings.Builder
	for _, w := range s.Workers {
		rows = append(rows, []string{w.ID, w.Address, string(w.Role), fmt.Sprint(w.Tasks), fmt.Sprint(w.Shards), w.Build})
		if w.Trouble != "" {
			fmt.Fprintf(&troubles, "%s: %s\n", printable(w.ID), printable(w.Trouble))
		}
	}
	if err := printTable(rows); err != nil {
		return err
	}
	fmt.Print(troubles.String())
	if len(s.Groups) == 0 {
		return nil
	}
	return printTable(groupRows(s.Groups))
}

type topologiesCommand struct{ runningFlags }

func (c topologiesCommand) Run(ctx context.Context, line *kong.Context) error {
	all, err := c.statuses(ctx, line)
	if err != nil {
		return err
	}
	if c.JSON {
		return json.NewEncoder(os.Stdout).Encode(all)
	}
	rows := [][]string{{"TOPOLOGY", "STATE", "HEALTH", "TXID", "WORKERS", "LEADER"}}
	for _, s := range all {
		rows = append(rows, []string{
			s.Topology, string(s.State), string(s.Diagnosis.Level), fmt.Sprint(s.TxID), fmt.Sprint(len(s.Workers)), s.Workers[0].Address,
		})
		if s.State == unknown {
			rows[len(rows)-1][3] = ""
			fmt.Fprintf(os.Stderr, "%s: %s\n", printable(s.Topology), printable(s.Diagnosis.Text))
		}
	}
	return printTable(rows)
}

// unknown is the state of a topology whose leader does not answer.
const unknown query.State = "unknown"

func (c topologiesCommand) statuses(ctx context.Context, line *kong.Context) ([]query.Status, error) {
	ask := func(topology, address string) (query.Status, error) {
		ctx, cancel := context.WithTimeout(ctx, min(c.Timeout, replyTimeout))
		defer cancel()
		c.Topology = topology
		return c.send(ctx, []string{address}, (*drpc.Client).Status)
	}
	views, err := c.views(ctx, line)
	if err == nil && views == nil {
		only, err := ask("", c.GRPC)
		return []query.Status{only}, err
	}
	all := []query.Status{}
	for _, name := range slices.Sorted(maps.Keys(views)) {
		leader, _ := views[name].Leader()
		status, err := ask(name, leader.Address)
		if err != nil {
			status = query.Status{
				Topology:  name,
				State:     unknown,
				Diagnosis: query.Diagnosis{Level: query.Stuck, Text: err.Error()},
				Workers:   []query.WorkerStatus{{ID: leader.ID, Address: leader.Address, Build: leader.Build, Role: query.Leader}},
			}
			for _, w := range views[name].Workers {
				if w != leader {
					status.Workers = append(status.Workers, query.WorkerStatus{ID: w.ID, Address: w.Address, Build: w.Build})
				}
			}
		}
		all = append(all, status)
	}
	return all, err
}
