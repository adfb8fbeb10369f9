package app

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/stores"
	"github.com/tine/tine/trident"
)

type flags struct {
	state, name, inboxOf        string
	drain                       bool
	parallelism, batchSize      int
	batchTimeout, batchInterval time.Duration
	cacheMiB                    int
	explain                     planFormat
	servers                     servers
	membership                  membership
	observing                   *observing
}

func (f *flags) define(set *flag.FlagSet, t *trident.Topology) {
	set.VisitAll(func(own *flag.Flag) { f.membership.own = append(f.membership.own, own) })
	set.StringVar(&f.state, "state", "", "a state file or a redis:// URL, as the `store` (default: "+stores.Default("NAME")+")")
	set.StringVar(&f.name, "name", t.Name(), "run as the topology of this `name`, with state of its own")
	set.StringVar(&f.inboxOf, "inbox-of", "", "read the inboxes of the topology of this `name`, to compare with it; needs --name")
	set.BoolVar(&f.drain, "drain", false, "treat the input as finished: process what is there, and exit")
	set.IntVar(&f.parallelism, "parallelism", min(runtime.GOMAXPROCS(0), batch.Shards), "`tasks` in each stage")
	set.IntVar(&f.batchSize, "batch-size", trident.DefaultBatchSize, "most source `records` in a batch")
	set.DurationVar(&f.batchTimeout, "batch-timeout", trident.DefaultBatchTimeout, "`time` after which a batch is retried at half the size")
	set.DurationVar(&f.batchInterval, "batch-interval", 0,
		"cut batches only at multiples of this `time`, in place of spacing them by their cost")
	set.IntVar(&f.cacheMiB, "cache", trident.DefaultCacheSize>>20, "`MiB` of tables to keep in memory")
	f.servers.define(set)
	f.membership.define(set)
	f.observing = &observing{}
	f.observing.define(set)
	set.Var(&f.explain, "explain", "print the plan and exit; --explain=mermaid prints it as a diagram")
}

func (f *flags) options() []trident.Option {
	options := []trident.Option{
		trident.WithName(f.name),
		trident.WithParallelism(f.parallelism),
		trident.WithBatchSize(f.batchSize),
		trident.WithBatchTimeout(f.batchTimeout),
		trident.WithCacheSize(min(f.cacheMiB, math.MaxInt>>20) << 20),
	}
	if f.batchInterval != 0 {
		options = append(options, trident.WithBatchInterval(f.batchInterval))
	}
	if f.inboxOf != "" {
		options = append(options, trident.WithInboxOf(f.inboxOf))
	}
	if f.drain {
		options = append(options, trident.WithDrain())
	}
	return options
}

func parseFlags(set *flag.FlagSet, t *trident.Topology, args []string) (f flags, err error) {
	f.define(set, t)
	set.Init(set.Name(), flag.ContinueOnError)
	set.SetOutput(io.Discard)
	if err := set.Parse(args); err != nil {
		return f, err
	}
	if set.NArg() > 0 {
		return f, fmt.Errorf("unexpected argument %q: put a glob in quotes, and a flag before each value", set.Arg(0))
	}
	if err := readEnvironment(set); err != nil {
		return f, err
	}
	if flag := set.Lookup("input"); flag != nil && f.explain == "" {
		if in, ok := flag.Value.(*input); ok {
			err = in.check()
		}
	}
	if f.cacheMiB < 1 { // The option would say so in bytes.
		return f, errors.New("--cache must be above zero")
	}
	return f, errors.Join(err, trident.CheckOptions(f.options()...),
		f.servers.settle(f.drain, f.membership.Etcd != ""), f.membership.settle(f.state, &f.servers))
}

// readEnvironment sets the flags that the command line has left out.
func readEnvironment(set *flag.FlagSet) (err error) {
	given := map[string]bool{}
	set.Visit(func(f *flag.Flag) { given[f.Name] = true })
	set.VisitAll(func(f *flag.Flag) {
		name := "TINE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !given[f.Name] {
			if invalid := set.Set(f.Name, value); invalid != nil {
				err = errors.Join(err, fmt.Errorf("invalid value for %s: %w", name, invalid))
			}
		}
	})
	return err
}

func printUsage(w io.Writer, set *flag.FlagSet, t *trident.Topology) {
	var b strings.Builder
	fmt.Fprintf(&b, "Usage: %s [flags]\n\n", t.Name())
	set.VisitAll(func(f *flag.Flag) {
		value, usage := flag.UnquoteUsage(f)
		if f.DefValue != "" && f.DefValue != "false" && f.DefValue != "0s" {
			usage += " (default: " + f.DefValue + ")"
		}
		fmt.Fprintf(&b, "  %-24s %s\n", "--"+f.Name+" "+strings.ToUpper(value), usage)
	})
	b.WriteString("\nEach flag can also be an environment variable: --batch-size is TINE_BATCH_SIZE.\n")
	_, _ = io.WriteString(w, b.String())
}

// planFormat is a flag whose value may be left out.
type planFormat string

const mermaid planFormat = "mermaid"

func (p *planFormat) String() string { return string(*p) }
func (*planFormat) IsBoolFlag() bool { return true }

func (p *planFormat) Set(value string) error {
	if on, err := strconv.ParseBool(value); err == nil {
		value = ""
		if on {
			value = "text"
		}
	}
	*p = planFormat(value)
	if value != "" && value != "text" && *p != mermaid {
		return errors.New("use text or mermaid")
	}
	return nil
}
