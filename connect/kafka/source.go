package kafka

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/internal/tasks"
)

// Source reads the committed records of the topics at a URL: one, or several with commas between.
// A name with * in it is a pattern, which also finds topics that are made later. In a cluster, the
// workers divide the partitions.
//
// decode is called from many goroutines at once. If it fails or panics, the record
// is a bad one, unless the error is a [batch.ErrTransient], which retries the batch.
//
// options are franz-go's, for a login that a URL cannot hold, a dialer or hooks. Those
// of a consumer, a group or a producer are refused, and Tine's own win over the rest.
func Source[T any](url string, decode func(Record) (T, error), options ...kgo.Opt) batch.Source[T] {
	return source[T]{func() (*subscription, error) { return parseSubscription(url, options...) }, decode}
}

// Values is a [Source] of each record's value. A null value is the empty string.
func Values(url string, options ...kgo.Opt) batch.Source[string] {
	return Source(url, func(r Record) (string, error) { return string(r.Value), nil }, options...)
}

// CheckSource returns what a [Source] would find wrong with a URL before it connects.
func CheckSource(url string) error {
	_, err := parseSubscription(url)
	return err
}

type source[T any] struct {
	// parse reads the PEM files anew for each reader, and keeps the URL from being printed.
	parse  func() (*subscription, error)
	decode func(Record) (T, error)
}

func (source[T]) Sharing() batch.Sharing[T] { return batch.Sharing[T]{Divides: true} }

func (s source[T]) Open(ctx context.Context, from batch.Resume) (batch.Reader[T], error) {
	if s.decode == nil {
		return nil, batch.Errorf(batch.ErrInvalid, "kafka.Source needs a decoder")
	}
	sub, err := s.parse()
	if err != nil {
		return nil, err
	}
	tasks.WatchOf(ctx).ThrottledBy(sub.throttle.cause)
	r, err := openReader(ctx, sub, from)
	if err != nil {
		return nil, sub.explain(err)
	}
	return decoding[T]{r, s.decode}, nil
}

// subscription is the URL of a source.
type subscription struct {
	*address
	selection selection
	start     int64 // earliest, latest, or a time in milliseconds.
}

func parseSubscription(url string, options ...kgo.Opt) (*subscription, error) {
	a, err := parseAddress(url, "start", "group")
	if err != nil {
		return nil, wrongURL(err)
	}
	topics, err := parseSelection(a.path)
	if err != nil {
		return nil, wrongURL(err)
	}
	if err := a.setOptions(options, false); err != nil {
		return nil, err
	}
	switch start := a.params.Get("start"); start {
	case "", "beginning":
		return &subscription{a, topics, earliest}, nil
	case "end":
		return &subscription{a, topics, latest}, nil
	default:
		// The + of a zone has become a space, unless it was percent-encoded.
		at, err := time.Parse(time.RFC3339, strings.ReplaceAll(start, " ", "+"))
		if err != nil || at.UnixMilli() < 0 {
			return nil, wrongURL(errors.New("start must be beginning, end, or a time with its zone, such as 2026-01-31T08:00:00Z"))
		}
		return &subscription{a, topics, at.UnixMilli()}, nil
	}
}

// decoding gives a reader its type.
type decoding[T any] struct {
	*reader
	decode func(Record) (T, error)
}

func (d decoding[T]) Read(ctx context.Context, limit batch.Limit, emit func(batch.Block[T]) error) (batch.Cut, error) {
	var emitted error // It is the topology's own, and must keep its kind.
	cut, err := d.read(ctx, limit, func(partition key, records []*kgo.Record) error {
		emitted = emit(d.block(partition, records))
		return emitted
	})
	if emitted != nil {
		return cut, emitted
	}
	return cut, d.explain(err)
}

func (d decoding[T]) block(partition key, records []*kgo.Record) batch.Block[T] {
	offsets := make([]int64, len(records))
	for i, r := range records {
		offsets[i] = r.Offset
	}
	decode := func(into []T) ([]T, error) {
		var rejects batch.Rejects
		for i, r := range records {
			value, err := protect(d.decode, recordOf(partition.topic, r))
			if errors.Is(err, batch.ErrTransient) {
				return into, err
			}
			into = append(into, value)
			if err != nil {
				rejects = append(rejects, batch.Reject{Index: i, Record: string(r.Value), Err: err})
			}
		}
		if rejects != nil {
			return into, rejects
		}
		return into, nil
	}
	return batch.Block[T]{Partition: partition.name(), First: offsets[0], Len: len(records), Numbers: offsets, Decode: decode}
}

// protect calls a user's function, and returns a panic as an error.
func protect[In, Out any](f func(In) (Out, error), in In) (out Out, err error) {
	err = panics.Catch(func() (err error) {
		out, err = f(in)
		return err
	})
	return out, err
}
