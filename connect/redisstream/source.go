package redisstream

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/internal/redisconn"
)

const sourceRules = "~STREAM +@connection +@transaction +@scripting +exists +xinfo +xrange +xread +xtrim +cluster|slots"

// maxStreams bounds a source's connections, and the calls that a batch makes.
const maxStreams = 256

// Source is the entries of some streams, each of which is a partition.
type Source[T any] struct {
	url       string
	decode    func(Entry) (T, error)
	trims     bool
	trimAfter time.Duration
	nodes     *redisconn.Nodes
}

// From reads the streams that a URL names, from their first entries on, and follows
// them as they grow. The parameter stream may be repeated.
//
// decode is called on many goroutines. An entry for which it fails or panics is a bad record,
// unless the error is a [batch.ErrTransient], which is retried.
func From[T any](url string, decode func(Entry) (T, error)) Source[T] {
	return Source[T]{url: url, decode: decode, nodes: &redisconn.Nodes{}}
}

// Entries is a source of the entries as they are. See [From].
func Entries(url string) Source[Entry] {
	return From(url, func(e Entry) (Entry, error) { return e, nil })
}

// Data is a source of each entry's field "data". An entry that lacks it is a bad record. See [From].
func Data(url string) Source[string] {
	return From(url, func(e Entry) (string, error) {
		if value, found := e.Get(dataField); found {
			return value, nil
		}
		return "", fmt.Errorf("it has no field %q", dataField)
	})
}

// TrimAfter deletes entries once they have been committed for some time. Other readers
// lose them too. Allow longer than the store could go back, by a failover or a restore.
func (s Source[T]) TrimAfter(delay time.Duration) Source[T] {
	s.trims = true
	s.trimAfter = delay
	return s
}

// Sharing divides the streams among the workers of a cluster.
func (Source[T]) Sharing() batch.Sharing[T] { return batch.Sharing[T]{Divides: true} }

// Open implements [batch.Source].
func (s Source[T]) Open(ctx context.Context, from batch.Resume) (batch.Reader[T], error) {
	if s.decode == nil || s.trims && s.trimAfter <= 0 {
		return nil, batch.Errorf(batch.ErrInvalid,
			"a Redis source needs a function that decodes, and any delay before trimming must be above zero")
	}
	address, names, err := parseURL(s.url)
	if err != nil {
		return nil, err
	}
	client, err := redisconn.New(address, redisconn.Needs{Rules: sourceRules, Blocked: len(names), Nodes: s.nodes})
	if err != nil {
		return nil, err
	}
	r := &reader[T]{Resume: from, client: client, decode: s.decode, failed: make(chan error, 1)}
	r.ctx, r.cancel = context.WithCancel(ctx)
	if err := r.initStreams(names); err != nil {
		_ = r.Close() // The first error says more.
		return nil, err
	}
	if s.trims {
		r.trimmer = &trimmer{client: client, logger: from.Logger, delay: s.trimAfter, committed: map[string]position{}}
		r.trimmer.onCommit(r.streams)()
		r.background.Go(func() { r.trimmer.run(r.ctx) })
	}
	return r, nil
}

// parseURL sorts the streams, so that all workers number them alike.
func parseURL(url string) (*redisconn.Address, []string, error) {
	address, err := redisconn.Parse(url)
	if err != nil {
		return nil, nil, err
	}
	names := slices.Compact(slices.Sorted(slices.Values(address.Take("stream"))))
	switch {
	case len(names) == 0 || names[0] == "":
		return nil, nil, batch.Errorf(batch.ErrInvalid, "the Redis URL needs the name of a stream: redis://HOST:PORT?stream=NAME")
	case len(names) > maxStreams:
		return nil, nil, batch.Errorf(batch.ErrInvalid,
			"the Redis URL names %d streams, and a source reads at most %d: merge several sources", len(names), maxStreams)
	}
	return address, names, nil
}

// protect calls a user's function, and returns a panic as an error.
func protect[In, Out any](f func(In) (Out, error), in In) (out Out, err error) {
	err = panics.Catch(func() (err error) {
		out, err = f(in)
		return err
	})
	return out, err
}
