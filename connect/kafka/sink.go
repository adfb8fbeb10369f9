package kafka

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/tasks"
)

// Sink writes to the topic at a URL. A consumer that reads only what is committed finds
// each record once. A key picks the partition as in Kafka's Java client.
//
// A record is refused if the topic's settings rule it out, or if encode fails or panics,
// unless the error is a [batch.ErrTransient], which retries the delivery. What encode
// returns is kept until its batch is written.
//
// options are as for a [Source], and may also be a producer's, such as its compression.
// Those that would weaken the transaction are refused, or lose to Tine's own.
func Sink[T any](url string, encode func(T) (Record, error), options ...kgo.Opt) batch.Sink[T] {
	return sink[T]{func() (*destination, error) { return parseDestination(url, options) }, encode, &pace{}}
}

// ValueSink is a [Sink] that writes each string as the value of a record with no key.
func ValueSink(url string, options ...kgo.Opt) batch.Sink[string] {
	return Sink(url, func(value string) (Record, error) { return Record{Value: bytesOf(value)}, nil }, options...)
}

// bytesOf shares the memory of a string, which the client only reads. It is never nil, since that would be a tombstone.
func bytesOf(value string) []byte {
	if value == "" {
		return []byte{}
	}
	return unsafe.Slice(unsafe.StringData(value), len(value))
}

type sink[T any] struct {
	parse  func() (*destination, error)
	encode func(T) (Record, error)
	pace   *pace
}

func (s sink[T]) Open(ctx context.Context, at batch.Outlet) (batch.Writer[T], batch.Commit, error) {
	if s.encode == nil {
		return nil, batch.Commit{}, batch.Errorf(batch.ErrInvalid, "kafka.Sink needs an encoder")
	}
	to, err := s.parse()
	if err != nil {
		return nil, batch.Commit{}, err
	}
	// No name has a colon, so no two sinks share an ID by chance.
	to.id = cmp.Or(to.params.Get("id"), strings.Join([]string{"tine", at.Topology, at.Sink, to.topic}, ":"))
	to.throttle, to.logger = &s.pace.throttle, at.Logger
	tasks.WatchOf(ctx).ThrottledBy(to.throttle.cause)
	w, err := s.pace.negotiate(to.leastTimeout, func(t timeout) (*writer, error) {
		return openWriter(ctx, to, s.pace, t, at.Known != batch.Commit{})
	})
	if err != nil {
		return nil, batch.Commit{}, to.explain(err)
	}
	return encoding[T]{w, s.encode}, w.mark, nil
}

// WithLeastTimeout returns a sink whose transactions start with another timeout than the usual minute.
// It is no part of the API. It is exported for the tests in integration/kafka, which cannot wait that long.
func (s sink[T]) WithLeastTimeout(least time.Duration) batch.Sink[T] {
	parse := s.parse
	s.parse = func() (*destination, error) {
		to, err := parse()
		if err == nil {
			to.leastTimeout = least
		}
		return to, err
	}
	return s
}

// destination is the URL of a sink.
type destination struct {
	*address
	topic string
	marks string // The topic that holds the mark.
	id    string // The transactional ID, and the mark's key.

	leastTimeout time.Duration // Of a transaction.
}

func parseDestination(url string, options []kgo.Opt) (*destination, error) {
	a, err := parseAddress(url, "id", "marks")
	if err != nil {
		return nil, wrongURL(err)
	}
	if !topicName.MatchString(a.path) {
		return nil, wrongURL(errors.New(needsTopic))
	}
	to := &destination{address: a, topic: a.path, marks: cmp.Or(a.params.Get("marks"), a.path+marksSuffix)}
	to.leastTimeout = max(time.Minute, 6*a.timeout)
	if !topicName.MatchString(to.marks) || to.marks == to.topic {
		return nil, wrongURL(errors.New("marks must name another topic, of up to 249 letters, digits, dots, hyphens and underscores"))
	}
	return to, a.setOptions(options, true)
}

// encoding gives a writer its type.
type encoding[T any] struct {
	*writer
	encode func(T) (Record, error)
}

func (e encoding[T]) Write(ctx context.Context, out batch.Output[T]) error {
	all := make([]kgo.Record, len(out.Records))
	records := make([]*kgo.Record, len(all), len(all)+1) // The mark goes last.
	refusals := batch.Refusals{}
	for i, value := range out.Records {
		record, err := protect(e.encode, value)
		if errors.Is(err, batch.ErrTransient) {
			return err
		}
		records[i] = &all[i]
		record.fill(records[i], e.topic)
		if err == nil {
			err = e.rules.check(records[i])
		}
		if err != nil {
			refusals[i] = err
		}
	}
	if len(refusals) > 0 {
		return refusals
	}
	return e.explain(e.write(ctx, out.Delivery, records))
}
