package peers

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Nexmark is Flink SQL with the queries in flink/nexmark. Each means what its namesake in examples/nexmark
// means. A column has the name of the example's JSON field, with "_" between the names of nested fields.
type Nexmark struct{ flink Peer }

// Query is a run of a Nexmark query. Its paths are absolute.
type Query struct {
	Name    string
	Sample  string // The events of a first run, which warms the JVM.
	Input   string // The events of the timed run.
	Scratch string // A directory, in which a run makes and removes one of its own.
	Check   *Check // It may be nil.
}

// Check asks for a last run, which is not timed and does not discard its rows.
type Check struct {
	Input   string
	Columns []string
	// Change gets the columns of each row that the query adds or retracts.
	Change func(values []string, retracted bool)
}

// InstallNexmark is [Install] for Flink alone.
func InstallNexmark(ctx context.Context, dir string) (Nexmark, error) {
	installed, err := install(ctx, dir, Peer{Name: "Flink SQL", engine: "flink", class: "FlinkNexmark"})
	if err != nil {
		return Nexmark{}, err
	}
	return Nexmark{installed[0]}, nil
}

// Run runs a query in a new JVM. The result is from the submission of the planned job to its end, and has no table.
func (n Nexmark) Run(ctx context.Context, q Query) (result Result, err error) {
	script, err := sources.ReadFile("flink/nexmark/" + q.Name + ".sql")
	if err != nil {
		return Result{}, err
	}
	dir, err := os.MkdirTemp(q.Scratch, "nexmark")
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := os.WriteFile(filepath.Join(dir, "query.sql"), script, 0o600); err != nil {
		return Result{}, err
	}
	args := []string{q.Sample, q.Input}
	if q.Check != nil {
		args = append(append(args, q.Check.Input), q.Check.Columns...)
	}
	result, err = n.flink.runIn(ctx, dir, args)
	if err != nil || q.Check == nil {
		return result, err
	}
	return result, q.Check.read(filepath.Join(dir, "changes"))
}

// read takes the lines that FlinkNexmark.java writes.
func (c *Check) read(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	for lines.Scan() {
		fields := strings.Split(lines.Text(), "\t")
		sign, values := fields[0], fields[1:]
		if len(values) != len(c.Columns) || (sign != "+" && sign != "-") {
			return fmt.Errorf("the line %q is not a change with the columns %s", lines.Text(), c.Columns)
		}
		c.Change(values, sign == "-")
	}
	return lines.Err()
}
