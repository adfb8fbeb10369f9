package program

import (
	"context"
	"log/slog"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/state"
)

// Settings says how to run a program. Unless it says otherwise, a number must be positive.
type Settings struct {
	// Name is that of the topology, and Store says where its ledger is.
	Name, Store string
	// Target is the flags by which the tine command finds that ledger.
	Target string
	// InboxOf, if set, names the topology whose inboxes are read in place of this one's, and InboxLedger is its ledger.
	InboxOf     string
	InboxLedger state.Ledger
	Logger      *slog.Logger
	// Parallelism is what the program was planned for.
	Parallelism int
	// Drain is as in [batch.Resume].
	Drain bool
	// Limit, InFlight, Timeout and Attempts are as in [coordinator.Config].
	Limit    batch.Limit
	InFlight int
	Timeout  time.Duration
	Attempts int
	// Interval is as in [coordinator.Config], and may be zero.
	Interval time.Duration
	// CacheBytes and JournalBytes are the budgets at which the sources wait.
	CacheBytes, JournalBytes int
	// Patience is how long another worker may be silent before it counts as dead. It is zero for a lone process.
	Patience time.Duration
	// Now is the clock that processing time, idleness and the ids of an inbox go by.
	Now func() time.Time
	Chance
}

// Clustered reports whether there may be other workers.
func (s *Settings) Clustered() bool { return s.Patience > 0 }

// MostOrders bounds the orders that can be waiting for a reader: two for each batch in flight.
func (s *Settings) MostOrders() int { return 2*s.InFlight + 2 }

// Grace is how long an epoch's goroutines get to end. One that hangs in a user's
// function is then left behind. It can do no harm: its reports are ignored, no
// query sees what it prepares, and the store refuses its epoch.
func (s *Settings) Grace() time.Duration { return min(5*time.Second, s.Timeout) }

// LogLeftBehind logs that a goroutine has outlasted [Settings.Grace].
func (s *Settings) LogLeftBehind() {
	s.Logger.Warn("leaving behind a call that does not return: a function that can block should watch its context")
}

// LogClose notes a failure to close something. By then it can change no result.
func (s *Settings) LogClose(err error) {
	if err != nil {
		s.Logger.Warn("closing failed", "cause", err)
	}
}

// Chance holds an engine's sources of nondeterminism, apart from its clock.
type Chance struct {
	// Random gives tokens and the seeds of commit ids. One goroutine calls it.
	Random func() uint64
	// Schedule is as in [tasks.Graph].
	Schedule func(context.Context, tasks.Address)
}

type chanceKey struct{}

// WithChance returns a context that makes an engine use c in place of the [Chance] of its settings. It is for
// simulations.
func WithChance(ctx context.Context, c Chance) context.Context {
	return context.WithValue(ctx, chanceKey{}, c)
}

// ChanceOf returns what [WithChance] has put in a context, if anything.
func ChanceOf(ctx context.Context) (Chance, bool) {
	c, ok := ctx.Value(chanceKey{}).(Chance)
	return c, ok
}
