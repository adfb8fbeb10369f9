package trident

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/engine"
	"github.com/tine/tine/internal/program"
)

// Option changes how a topology runs. All but the name may differ from one run to the next.
type Option func(*settings)

// The defaults of [WithBatchSize], [WithBatchTimeout] and [WithCacheSize].
const (
	DefaultBatchSize    = 4_000_000
	DefaultBatchTimeout = 30 * time.Second
	DefaultCacheSize    = 256 << 20
)

// CheckOptions returns what [Start] would find wrong with some options.
func CheckOptions(options ...Option) error {
	return batch.Mark(batch.ErrInvalid, errors.Join(newSettings("", options).problems...))
}

type settings struct {
	engine.Config
	name     string
	problems []error
}

func newSettings(name string, options []Option) settings {
	s := settings{name: name, Config: engine.Config{Settings: program.Settings{
		Parallelism:  min(runtime.GOMAXPROCS(0), batch.Shards),
		Logger:       slog.Default(),
		Limit:        batch.Limit{Records: DefaultBatchSize, Bytes: 32 << 20},
		InFlight:     4,
		Timeout:      DefaultBatchTimeout,
		Attempts:     4,
		CacheBytes:   DefaultCacheSize,
		JournalBytes: 512 << 20,
		Now:          time.Now,
		Chance:       program.Chance{Random: rand.Uint64},
	}}}
	for _, option := range options {
		option(&s)
	}
	return s
}

func positive[N int | time.Duration](what string, n N, field func(*settings) *N) Option {
	return func(s *settings) {
		if n <= 0 {
			s.problems = append(s.problems, fmt.Errorf("%s is %v, and must be above zero", what, n))
		}
		*field(s) = n
	}
}

// WithName runs the topology under another name, and so with state of its own.
func WithName(name string) Option {
	return func(s *settings) {
		s.name = name
		s.problems = append(s.problems, batch.CheckName("topology", name))
	}
}

// WithInboxOf has each inbox read the events of another topology in the same store, and take no appends. With [WithName], a
// changed program can so run beside the original, and be compared with it. A topology with no state of its own begins at
// the oldest event that is kept. To begin at a backup, restore that under the new name first.
//
// Its reads can wait for the other topology's receipts.
func WithInboxOf(topology string) Option {
	return func(s *settings) {
		s.InboxOf = topology
		s.problems = append(s.problems, batch.CheckName("topology", topology))
	}
}

// WithDrain makes the run a drain: it treats the input that exists now as all there is, closes the open windows, and
// ends once all is committed and delivered.
func WithDrain() Option { return func(s *settings) { s.Drain = true } }

// WithParallelism sets the number of tasks in a stage, in this process. The
// default is the number of cores.
func WithParallelism(tasks int) Option {
	return func(s *settings) {
		s.Parallelism = tasks
		s.problems = append(s.problems, checkParallelism(tasks))
	}
}

// WithBatchSize sets the most source records in a batch. The default is 4,000,000,
// and a batch also ends at about 32 MiB of input, or up to 128 MiB if all of it goes
// straight into combiners. A batch never waits to be full.
func WithBatchSize(records int) Option {
	return positive("the batch size", records, func(s *settings) *int { return &s.Limit.Records })
}

// WithBatchInterval cuts a batch only at each multiple of an interval by the clock, with
// all that has come since the last. Input over the batch size follows at once, in further
// batches. By default a batch starts as soon as there is input, unless the last one wrote
// more than small rows of one table. It then waits up to 150 ms, or 750 ms for large values.
func WithBatchInterval(interval time.Duration) Option {
	return positive("the batch interval", interval, func(s *settings) *time.Duration { return &s.Interval })
}

// WithInFlight sets the most batches that are under way at once. The default is 4.
// Very large ones go two at a time.
func WithInFlight(batches int) Option {
	return positive("the number of batches in flight", batches, func(s *settings) *int { return &s.InFlight })
}

// WithBatchTimeout sets how long a batch may take before it is retried at half
// the size. The default is 30 s. Batches shrink by themselves to stay well within it.
func WithBatchTimeout(limit time.Duration) Option {
	return positive("the batch timeout", limit, func(s *settings) *time.Duration { return &s.Timeout })
}

// WithCacheSize sets how many bytes of tables are kept in memory. The default is
// 256 MiB. Tables may be larger, and the rest is then read from the store.
func WithCacheSize(bytes int) Option {
	return positive("the cache size", bytes, func(s *settings) *int { return &s.CacheBytes })
}

// WithJournalSize sets how many bytes of commits may wait to be folded into the
// tables or delivered to sinks, before the sources wait. The default is 512 MiB.
func WithJournalSize(bytes int) Option {
	return positive("the journal size", bytes, func(s *settings) *int { return &s.JournalBytes })
}

// Cluster is how the workers of a topology find and reach each other. Package
// trident/cluster makes one of etcd and gRPC.
type Cluster struct {
	Registry cluster.Registry
	Network  engine.Network
	// Address is this worker's on the network, and Build names its code.
	Address, Build string
	// Patience is how long a worker may be silent before it counts as dead.
	Patience time.Duration
}

// WithCluster makes this process one of several that share the work. They need a
// store that all can reach. Records that are repartitioned must be of a type that a
// [Table] could hold.
func WithCluster(c Cluster) Option {
	return func(s *settings) {
		s.Registry = c.Registry
		s.Network = c.Network
		s.Patience = c.Patience
		s.Address = c.Address
		s.Build = c.Build
		if c.Registry == nil || c.Network == nil || c.Patience <= 0 {
			s.problems = append(s.problems, errors.New("the cluster lacks a registry, a network or its patience: "+
				"make it with package trident/cluster"))
		}
	}
}

// WithClock replaces the clock that processing time, expiry and idle partitions go by. The
// test kit uses it. After it has moved, call [Handle.CatchUp].
func WithClock(now func() time.Time) Option {
	return func(s *settings) {
		if now != nil {
			s.Now = now
		}
	}
}

// WithLogger sets where retries and warnings go. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(s *settings) {
		if logger != nil {
			s.Logger = logger
		}
	}
}
