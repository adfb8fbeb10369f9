// Tine is the operator's command. It queries and controls running topologies, and
// reads and changes what stopped ones have stored.
//
//	tine status
//	tine pause --etcd http://localhost:2379
//	tine query words the whale
//	tine watch --table counts
//	tine state list
//	tine state dump --table counts
//	tine state check
//	tine state rename --table counts --to totals
//	tine state drop --table totals
//	tine state delete --table counts --key whale
//	tine state backup monday.backup
//	tine letters redrive --step parse
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kong"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/text"
)

type commands struct {
	List      topologiesCommand `cmd:"" help:"List the topologies that are running in a cluster's etcd."`
	Status    statusCommand     `cmd:"" help:"Show a running topology's state, lag and workers."`
	Pause     pauseCommand      `cmd:"" help:"Commit what is under way, and read no more input. It outlasts a restart."`
	Resume    unpauseCommand    `cmd:"" help:"Read input again after a pause."`
	Rebalance rebalanceCommand  `cmd:"" help:"Deal out a cluster's work afresh, at another parallelism if you like."`
	Stop      stopCommand       `cmd:"" help:"End a topology cleanly, on every worker."`
	Query     queryCommand      `cmd:"" help:"Run a query of a running topology, or read one of its tables. With no name, list both."`
	Watch     watchCommand      `cmd:"" help:"Print a query's result whenever it changes, or each commit's changes to a table."`
	State     struct {
		List    listCommand    `cmd:"" help:"List the topologies of a store, with their sources, tables and sinks."`
		Dump    dumpCommand    `cmd:"" help:"Print a committed table as JSON Lines."`
		Check   checkCommand   `cmd:"" help:"Read all that is stored, and report any damage."`
		Compact compactCommand `cmd:"" help:"Rewrite a state file at its least size."`
		Rename  renameCommand  `cmd:"" help:"Give a table, source or sink a new name."`
		Drop    dropCommand    `cmd:"" help:"Delete tables, the positions of sources, or the progress of sinks."`
		Delete  deleteCommand  `cmd:"" help:"Erase a key from a table, or all keys with a prefix. The topology may be running."`
		Backup  backupCommand  `cmd:"" help:"Write all that a topology has stored to one file. It may be running."`
		Restore restoreCommand `cmd:"" help:"Load a backup into any store, under any name."`
		Reset   resetCommand   `cmd:"" help:"Delete all that a topology has stored, so that it starts from nothing."`
	} `cmd:"" help:"Read and change stored state."`
	Sink struct {
		Resume resumeCommand `cmd:"" help:"Let a sink that is ahead of the store, or behind it, go on from here."`
	} `cmd:"" help:"Fix the progress of sinks."`
	Source  sourceCommands  `cmd:"" help:"See how far sources have read, and skip input."`
	Letters lettersCommands `cmd:"" help:"List, re-drive and discard the dead letters that a topology keeps."`
}

// usageError is a command line that is wrong, as against a command that failed.
type usageError struct{ error }

func newParser() *kong.Kong {
	parser := kong.Must(&commands{},
		kong.Name("tine"),
		kong.Description("Query and control Tine topologies, and read and change what they have stored."),
		kong.Vars{"grpc": drpc.DefaultGRPC},
		flagHelp,
		kong.BindTo(context.Background(), (*context.Context)(nil)))
	addHelpTexts(parser.Model.Node, nil)
	return parser
}

func main() {
	command, err := newParser().Parse(os.Args[1:])
	if err != nil {
		err = usageError{err}
	} else {
		err = command.Run()
	}
	switch {
	case errors.As(err, new(usageError)):
		fmt.Fprintf(os.Stderr, "tine: %v\nRun with --help to see the commands and flags.\n", text.Redact(err.Error()))
		os.Exit(2)
	case err != nil:
		fmt.Fprintf(os.Stderr, "tine: %v\n", text.Redact(err.Error()))
		os.Exit(1)
	}
}
