package redisstream

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/redisconn"
	"github.com/tine/tine/internal/shell"
)

const (
	// Lua can pass a command about 8,000 arguments.
	maxFields     = 1000
	maxEntryBytes = 64 << 20

	// A piece ends with the entry that takes it to either limit, so that no script runs long.
	pieceArgs  = 3000
	pieceBytes = 1 << 20
	// maxBuffered is the bytes at which a writer asks to be flushed at once.
	maxBuffered = 8 << 20
)

//go:embed append.lua
var appendSource string

var appendScript = goredis.NewScript(appendSource)

// piece is one run of the script.
type piece struct {
	from, to mark
	args     []any
}

// writer is a [batch.Buffer] only so that one wait for the disk can serve many commits:
// with appendfsync everysec, that wait takes a second.
type writer[T any] struct {
	client      *redisconn.Client
	stream, key string
	encode      func(T) ([]Field, error)
	confirmsAOF bool
	// stored is the mark that Open found.
	stored mark

	pieces   []piece
	buffered int
	due      time.Time
	linger   time.Duration
}

func (w *writer[T]) Write(_ context.Context, out batch.Output[T]) error {
	at := mark{done: out.After}
	if w.stored.done == out.After {
		at = w.stored
		if at.next > 0 && at.begun != out.Commit {
			return w.interrupted()
		}
	}
	entries, err := w.encodeAll(out, at.next)
	if err != nil {
		return err
	}
	if len(w.pieces) == 0 {
		w.due = time.Now().Add(w.linger)
	}
	p := piece{from: at}
	bytes := 0
	for i, fields := range entries {
		if fields == nil {
			continue
		}
		if len(p.args) >= pieceArgs || bytes >= pieceBytes {
			p.to = mark{done: out.After, begun: out.Commit, next: out.Numbers[i]}
			w.pieces = append(w.pieces, p)
			p = piece{from: p.to}
			bytes = 0
		}
		p.args = append(p.args, 2*len(fields))
		for _, f := range fields {
			p.args = append(p.args, f.Name, f.Value)
		}
		bytes += size(fields)
		w.buffered += entryBytes + size(fields)
	}
	p.to = mark{done: out.Commit}
	w.pieces = append(w.pieces, p)
	return nil
}

// encodeAll returns nil fields for the records numbered below from, which are already in the stream.
func (w *writer[T]) encodeAll(out batch.Output[T], from int) ([][]Field, error) {
	entries := make([][]Field, len(out.Records))
	refusals := batch.Refusals{}
	for i, record := range out.Records {
		if out.Numbers[i] < from {
			continue
		}
		fields, err := protect(w.encode, record)
		switch {
		case errors.Is(err, batch.ErrTransient):
			return nil, err
		case err != nil:
			refusals[i] = err
		case len(fields) == 0 || len(fields) > maxFields:
			refusals[i] = fmt.Errorf("an entry has from 1 to %d fields, and this one has %d", maxFields, len(fields))
		case size(fields) > maxEntryBytes:
			refusals[i] = fmt.Errorf("an entry has at most %d MiB, and this one has %d bytes", maxEntryBytes>>20, size(fields))
		}
		entries[i] = append(entries[i], fields...) // encode may use its slice again.
	}
	if len(refusals) > 0 {
		return nil, refusals
	}
	return entries, nil
}

func (w *writer[T]) interrupted() error {
	repair := fmt.Sprintf("SET %s %s", shell.Quote(w.key), mark{done: w.stored.done})
	if w.stored.done == (batch.Commit{}) {
		repair = "DEL " + shell.Quote(w.key)
	}
	return batch.Errorf(batch.ErrMismatch, "stream %q in %s has up to %d entries of %s, which the store no longer has: "+
		"delete or keep them, and then run the Redis command %s",
		w.stream, w.client, w.stored.next, w.stored.begun, repair)
}

func (w *writer[T]) Due() time.Time {
	if w.buffered >= maxBuffered {
		return time.Time{}
	}
	return w.due
}

func (w *writer[T]) Flush(ctx context.Context) error {
	start := time.Now()
	err := w.client.On(ctx, w.key, func(server *goredis.Client) error {
		conn := server.Conn()
		defer func() { _ = conn.Close() }() // It goes back to the pool.
		for ; len(w.pieces) > 0; w.pieces = w.pieces[1:] {
			if err := w.run(ctx, conn, w.pieces[0]); err != nil {
				return err
			}
		}
		return w.client.Confirm(ctx, conn, w.confirmsAOF)
	})
	// Lingering for a fraction of a flush's duration adds little latency, however fast the server is.
	w.pieces = nil
	w.buffered = 0
	w.linger = time.Since(start) / 4
	return err
}

func (w *writer[T]) run(ctx context.Context, conn *goredis.Conn, p piece) error {
	args := append([]any{p.from.String(), p.to.String()}, p.args...)
	found, err := appendScript.Run(ctx, conn, []string{w.stream, w.key}, args...).Text()
	switch {
	case goredis.HasErrorPrefix(err, "WRONGTYPE"):
		return notAStream(w.client, w.stream)
	case err == nil && found != p.from.String():
		return batch.Errorf(batch.ErrTransient,
			"its mark in %s is %q and not %q: another writer has moved it, or the server has lost writes", w.client, found, p.from)
	}
	return err
}

func (w *writer[T]) Close() error { return w.client.Close() }
