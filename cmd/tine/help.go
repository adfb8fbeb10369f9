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
	keepsLetters = "A topology keeps dead letters if it calls KeepDeadLetters."
	picksLetters = "It takes the letters that meet all the conditions, so with none it takes all. The topology must be running. " +
		"It exits 1 if --step has no letters while other steps have."
)

// flagHelp has the help of flags that is too long for their struct tags.
var flagHelp = kong.Vars{
	"state_help":         "The state file, or a redis:// URL. Default: the topology's under .tine/, or the only one there.",
	"restore_state_help": "The state file, or a redis:// URL. Default: the topology's under .tine/.",
	"either_state_help":  "The state file, or a redis:// URL. With --grpc or --etcd, the store that the topology there must run on.",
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
	"state delete": {
		"It says what will be lost, and asks first. A running topology erases in a commit, and goes on. " +
			"With only --grpc or --etcd it goes to that topology. With a store it goes to the topology there only if that runs on this " +
			"store, and changes a store that is not in use directly. On Redis, a --grpc that you give must answer; " +
			"--grpc off changes the store directly, which stops a topology that runs on it.",
		[]string{
			"tine state delete --table counts --key whale",
			"tine state delete --table counts --prefix wh --grpc localhost:3772 --yes",
			"tine state delete --table counts --key whale --state redis://localhost:6379 --topology wordcount",
		},
	},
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

	"letters": {keepsLetters, []string{"tine letters list", "tine letters redrive"}},
	"letters list": {
		keepsLetters + " It lists the oldest first, and with --json prints JSON Lines. With --state, the topology may be stopped.",
		[]string{"tine letters list", "tine letters list --step parse --json", "tine letters list --state .tine/spend.db"},
	},
	"letters redrive": {
		picksLetters + " One that fails again becomes a new letter. It exits 1 if some cannot be re-driven, and those stay.",
		[]string{"tine letters redrive", "tine letters redrive 000000000012-0000000", "tine letters redrive --step parse --into decode"},
	},
	"letters discard": {
		picksLetters + " It asks first.",
		[]string{"tine letters discard 000000000012-0000000", "tine letters discard --step parse --key ada --yes"},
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
