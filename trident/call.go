package trident

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
)

// Calls sets the limits on a function that waits for something else, such as a
// web service. [Call] and [Stream.ToFunc] take it. A field that is zero has its default.
//
// A call that returns an error, panics or passes its time limit has used one
// attempt. A record with none left is a dead letter, and without
// [Topology.DeadLetters] it stops the topology. A [BadRecord] gets no further
// attempt. A [Transient] error uses none: it is retried until it heals.
//
// A Transient call is made again up to 10 times before its batch is retried. While 1,024 calls have ignored the end
// of their contexts and have yet to return, no more are made. Behind a call that is slow, a task or a sink takes on
// about 16 times InFlight records. In a query, each request has the limits to itself.
type Calls struct {
	// InFlight is the most records that have calls under way at once: in each
	// task of a step, or in all for a sink. The default is 256.
	InFlight int
	// Timeout is when the context of an attempt ends. The default is 5 s. A
	// function that does not return soon after is left to run, outside InFlight,
	// and what it returns is dropped.
	Timeout time.Duration
	// Attempts is how often a record is tried, with pauses that double from
	// 25 ms to 1 s. The default is 4.
	Attempts int
}

// Call is [Map] for a slow function that may fail. Each task has many calls in
// flight, and emits their results in the order of their records. A batch that is
// retried makes its calls again, so side effects belong in [Stream.ToFunc].
//
// All the attempts for a record must fit into the batch timeout, or [Start] fails.
// The calls of a task overlap, so they cannot use a [PerTask] value.
func Call[T, U any](s Stream[T], limits Calls, f func(ctx context.Context, record T) (U, error)) Stream[U] {
	checked := s.outlet.callLimits(limits)
	return streamOf[U](s.outlet.call(checked, f != nil, operator.Call(checked, f)), operator.Main)
}

func (o outlet) call(limits operator.CallLimits, hasFunc bool, spec operator.Spec) *node {
	return o.oneToOne(graph.Node{Name: "Call", Calls: limits.InFlight, Longest: limits.Longest()}, hasFunc, spec)
}

// These keep the sums of times and of records from overflowing.
const (
	mostInFlight = 1_000_000
	mostTimeout  = 24 * time.Hour
	mostAttempts = 1000
)

// callLimits notes the limits that are wrong, and fills in the defaults.
func (o outlet) callLimits(c Calls) operator.CallLimits {
	t := o.owner()
	t.check(checkLimit("InFlight", &c.InFlight, mostInFlight))
	t.check(checkLimit("Timeout", &c.Timeout, mostTimeout))
	t.check(checkLimit("Attempts", &c.Attempts, mostAttempts))
	return operator.CallLimits(c).WithDefaults()
}

// checkLimit clears a limit that is wrong, so that the graph can still be built.
func checkLimit[N int | time.Duration](name string, limit *N, most N) error {
	given := *limit
	if given >= 0 && given <= most {
		return nil
	}
	*limit = 0
	return fmt.Errorf("%s of Calls is %v, and must be from 0, for the default, to %v", name, given, most)
}

// checkCallTimes refuses a step whose record could not use its attempts, since its batch would time out first.
func (t *Topology) checkCallTimes(batchTimeout time.Duration) error {
	var problems []error
	for _, n := range t.nodes {
		if n.Longest >= batchTimeout {
			const format = "%s: the attempts of step %s may take %s for one record, and the batch timeout is %s: " +
				"lower its Timeout or Attempts, or raise the batch timeout"
			problems = append(problems, fmt.Errorf(format, n.Site, n.Name, n.Longest, batchTimeout))
		}
	}
	return batch.Mark(batch.ErrInvalid, errors.Join(problems...))
}
