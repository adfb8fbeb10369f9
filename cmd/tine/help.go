package main

import (
	"strings"

	"github.com/alecthomas/kong"
)

// helpText is what a command's --help has beside its flags.
type helpText struct {
	note     string
	examples []string
}

const (
	readsStore   = "It works beside a topology that runs on Redis. A state file must not be in use."
	readsThrough = "It works beside a running topology. A state file is then in use, so this takes a copy from the topology at --grpc"
	readsCopy    = readsThrough + ", and keeps it in $TMPDIR meanwhile."
	changesStore = "Stop the topology first: a state file that is in use is refused, and a topology that runs on Redis is stopped."
	asksFirst    = "It says what will be lost, and asks first. " + changesStore
	pausesStore  = "With --state it changes the store instead. " + changesStore
)

// flagHelp has the help of flags that is too long for their struct tags.
var flagHelp = kong.Vars{
	"state_help":         "The state file, or a redis:// URL. Default: the topology's under .tine/, or the only one there.",
	"restore_state_help": "The state file, or a redis:// URL. Default: the topology's under .tine/.",
	"tls_ca_help":        "The authority of the server's certificate. Default: the system's.",
	"seek_to_help": "Where to go on. A file: a line, or end. Kafka: an offset, oldest or end. Redis: an ID, or next. " +
		"An inbox: an event's number.",
}

// helpTexts has an entry for each command, keyed by its full name.
var helpTexts = map[string]helpText{
	"": {"", []string{"tine status", "tine query words the whale", "tine state check"}},
	"list": {
		"Without --etcd, it lists the one topology at --grpc.",
		[]string{"tine list", "tine list --etcd http://localhost:2379 --json"},
	},
	"status":    {"", []string{"tine status", "tine status --etcd http://localhost:2379 --topology wordcount --json"}},
	"pause":     {pausesStore, []string{"tine pause", "tine pause --state .tine/wordcount.db"}},
	"resume":    {pausesStore, []string{"tine resume", "tine resume --state .tine/wordcount.db"}},
	"rebalance": {"It needs a cluster.", []string{"tine rebalance --etcd http://localhost:2379 --parallelism 4"}},
	"stop":      {"", []string{"tine stop", "tine stop --etcd http://localhost:2379 --topology wordcount"}},
	"query": {
		"",
		[]string{"tine query words the whale", "tine query --table counts the whale", "tine query --table counts --prefix wh --limit 10"},
	},
	"watch": {"It prints JSON Lines until it is interrupted.", []string{"tine watch words the whale", "tine watch --table counts"}},

	"state":      {"", []string{"tine state list", "tine state check"}},
	"state list": {readsStore, []string{"tine state list", "tine state list --state redis://localhost:6379 --json"}},
	"state dump": {
		readsCopy,
		[]string{"tine state dump --table counts", "tine state dump --state redis://localhost:6379 --topology wordcount --table counts"},
	},
	"state check": {
		"It changes nothing, and exits 1 if it finds damage. With no --topology it checks them all. " + readsCopy,
		[]string{"tine state check", "tine state check --state redis://localhost:6379 --topology wordcount --json"},
	},
	"state compact": {
		"Stop the topology first. It needs room for a copy beside the file, and is safe to interrupt. Redis needs no compaction.",
		[]string{"tine state compact", "tine state compact --state .tine/wordcount.db --json"},
	},
	"state rename": {changesStore, []string{"tine state rename --table counts --to totals"}},
	"state drop":   {asksFirst, []string{"tine state drop --table counts", "tine state drop --table counts --source lines --yes"}},
	"state backup": {readsThrough + ". It asks before it replaces a backup.", []string{"tine state backup tuesday.backup"}},
	"state restore": {
		"Before it replaces a topology, it says what is discarded, and asks. An inbox keeps its later events. " + changesStore,
		[]string{"tine state restore monday.backup", "tine state restore monday.backup --state redis://localhost:6379 --topology words2"},
	},
	"state reset": {asksFirst, []string{"tine state reset --topology wordcount"}},

	"sink":        {"", []string{"tine sink resume --sink log --mark 812-3fa94c01d27be655"}},
	"sink resume": {changesStore, []string{"tine sink resume --sink log --mark 812-3fa94c01d27be655"}},

	"source":      {"", []string{"tine source list"}},
	"source list": {readsStore, []string{"tine source list", "tine source list --topology wordcount --json"}},
	"source seek": {
		"An inbox has the only copy of the events that are skipped, so there it asks first. " + changesStore,
		[]string{"tine source seek --source lines --partition a.txt --to end", "tine source seek --source lines --lost"},
	},
}

// addHelpTexts sets the help text of a command and its subcommands.
func addHelpTexts(node *kong.Node, words []string) {
	m := helpTexts[strings.Join(words, " ")]
	node.Detail = m.note + "\n\nFor example:\n\n\t" + strings.Join(m.examples, "\n\t")
	for _, child := range node.Children {
		addHelpTexts(child, append(words, child.Name))
	}
}
