// Tine is the operator's command. It reads and changes what topologies have stored.
//
//	tine state list
//	tine state dump --table counts
//	tine state rename --table counts --to totals
//	tine state drop --table totals
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kong"
)

type commands struct {
	State struct {
		List   listCommand   `cmd:"" help:"List the topologies of a store, with their sources, tables and sinks."`
		Dump   dumpCommand   `cmd:"" help:"Print a committed table as JSON Lines."`
		Rename renameCommand `cmd:"" help:"Give a table, source or sink a new name."`
		Drop   dropCommand   `cmd:"" help:"Delete tables, the positions of sources, or the progress of sinks."`
	} `cmd:"" help:"Read and change stored state."`
}

// usageError is a command line that is wrong, as against a command that failed.
type usageError struct{ error }

func main() {
	parser := kong.Must(&commands{}, kong.Name("tine"), kong.Description("Read and change what Tine topologies have stored."),
		kong.BindTo(context.Background(), (*context.Context)(nil)))
	command, err := parser.Parse(os.Args[1:])
	if err != nil {
		err = usageError{err}
	} else {
		err = command.Run()
	}
	switch {
	case errors.As(err, new(usageError)):
		fmt.Fprintf(os.Stderr, "tine: %v\nRun with --help to see the commands and flags.\n", err)
		os.Exit(2)
	case err != nil:
		fmt.Fprintf(os.Stderr, "tine: %v\n", err)
		os.Exit(1)
	}
}
