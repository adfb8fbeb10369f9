package redisstream

import (
	"context"
	"errors"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/redisconn"
)

const sinkRules = "~STREAM ~tine:mark:* +@connection +@scripting +info +get +set +xadd +cluster|slots"

// To appends an entry for each record to the one stream that a URL names, exactly once.
// Redis gives the entries their IDs, so others may add to the stream too.
//
// A record is refused if it has no fields, over 1,000 of them or over 64 MiB, or if
// encode fails or panics, unless the error is a [batch.ErrTransient], which is retried.
func To[T any](url string, encode func(T) ([]Field, error)) batch.Sink[T] {
	return sink[T]{url: url, encode: encode, nodes: &redisconn.Nodes{}}
}

// ToData is [To] for entries with the one field data, which [Data] reads.
func ToData(url string) batch.Sink[string] {
	return To(url, func(record string) ([]Field, error) { return []Field{{dataField, record}}, nil })
}

type sink[T any] struct {
	url    string
	encode func(T) ([]Field, error)
	nodes  *redisconn.Nodes
}

func (s sink[T]) Open(ctx context.Context, at batch.Outlet) (batch.Writer[T], batch.Commit, error) {
	w, err := s.newWriter(at)
	if err != nil {
		return nil, batch.Commit{}, err
	}
	if err := w.findMark(ctx, at.Known); err != nil {
		_ = w.Close() // The first error says more.
		return nil, batch.Commit{}, err
	}
	return w, w.stored.done, nil
}

func (s sink[T]) newWriter(at batch.Outlet) (*writer[T], error) {
	address, names, err := parseURL(s.url)
	if err != nil {
		return nil, err
	}
	if len(names) > 1 || s.encode == nil {
		return nil, batch.Errorf(batch.ErrInvalid, "a Redis sink needs a URL with just one stream, and a function that encodes")
	}
	w := &writer[T]{stream: names[0], encode: s.encode}
	if w.key, err = markKey(w.stream, at); err != nil {
		return nil, err
	}
	w.client, err = redisconn.New(address, redisconn.Needs{Rules: sinkRules, Nodes: s.nodes})
	return w, err
}

func (w *writer[T]) findMark(ctx context.Context, known batch.Commit) error {
	err := w.client.On(ctx, w.key, func(server *goredis.Client) (err error) {
		if w.confirmsAOF, err = w.client.Inspect(ctx, server); err != nil {
			return err
		}
		text, err := server.Get(ctx, w.key).Result()
		if err != nil && !errors.Is(err, goredis.Nil) {
			return err
		}
		var ok bool
		if w.stored, ok = parseMark(text); !ok {
			return batch.Errorf(batch.ErrCorrupt,
				"the key %q in %s is not as Tine wrote it: put back its value, or give the sink a new name", w.key, w.client)
		}
		return nil
	})
	if err != nil || w.stored.done == known || w.stored == (mark{}) {
		return err
	}
	// The previous writer may have died before this mark was confirmed durable. Redis confirms only a connection's
	// own writes, so write the mark again.
	w.pieces = []piece{{from: w.stored, to: w.stored}}
	return w.Flush(ctx)
}
