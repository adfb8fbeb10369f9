package redis

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"fmt"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

//go:embed write.lua
var writeSource string

// A full server refuses a commit before it begins. It takes the other writes,
// since a fold and a trim are how the journal's memory comes back.
var (
	commitScript = goredis.NewScript("#!lua\n" + writeSource)
	writeScript  = goredis.NewScript("#!lua flags=allow-oom\n" + writeSource)
)

// write is the new record of a ledger, with the steps of write.lua that go with it.
type write struct {
	record
	script *goredis.Script
	// confirmed says to wait for the disk and the replicas.
	confirmed bool

	keys  []string
	steps []any
}

// step adds a step on up to three keys.
func (w *write) step(name string, keys []string, args ...any) {
	w.steps = append(append(w.steps, name, len(w.keys)+1, len(args)), args...)
	w.keys = append(w.keys, keys...)
}

// fenced is the one way in for a write under an epoch.
func (l *ledger) fenced(ctx context.Context, epoch batch.Epoch, plan func(*write) error) error {
	return l.write(ctx, under(epoch, plan))
}

func under(epoch batch.Epoch, plan func(*write) error) func(*write) error {
	return func(w *write) error {
		if w.Head.Epoch == (batch.Epoch{}) {
			return state.ErrDiverged
		}
		if err := w.Head.Admit(epoch); err != nil {
			return err
		}
		return plan(w)
	}
}

func (l *ledger) write(ctx context.Context, plan func(*write) error) error {
	await, err := l.begin(ctx, plan)
	if err != nil {
		return err
	}
	return await()
}

// begin applies a write. It keeps the connection for await, since Redis confirms only a connection's own writes.
func (l *ledger) begin(ctx context.Context, plan func(*write) error) (await func() error, err error) {
	var conn *goredis.Conn
	var w *write
	err = l.on(ctx, func(server *goredis.Client) (err error) {
		conn = server.Conn()
		w, err = l.compareAndSet(ctx, conn, plan)
		if err != nil {
			_ = conn.Close() // It goes back to the pool, here and below.
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	confirmed := w.confirmed
	return func() error {
		defer func() { _ = conn.Close() }()
		if !confirmed {
			return nil
		}
		return l.on(ctx, func(*goredis.Client) error { return l.store.client.Confirm(ctx, conn, l.confirmsAOF.Load()) })
	}, nil
}

// compareAndSet plans a write on the record that was last seen, and again on the
// stored one if that has changed. Only the stored one can refuse it.
func (l *ledger) compareAndSet(ctx context.Context, conn *goredis.Conn, plan func(*write) error) (w *write, err error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	for fresh := false; ; fresh = true {
		if fresh {
			if l.seen, l.version, err = l.read(ctx, conn); err != nil {
				return nil, err
			}
		}
		w = &write{record: l.seen, script: writeScript, keys: []string{l.key("head")}}
		w.Format = format
		if err := plan(w); err != nil && fresh {
			return nil, err
		} else if err != nil {
			continue
		}
		encoded, err := json.Marshal(w.record)
		if err != nil {
			return nil, err
		}
		version, cursor := rand.Text(), w.Head.Fold
		args := append([]any{l.version, version, encoded, fmt.Sprint(cursor.Done, cursor.Begun, cursor.ID, cursor.Pieces)}, w.steps...)
		switch outcome, err := w.script.Run(ctx, conn, w.keys, args...).Text(); {
		case err != nil:
			return nil, err
		case outcome == "done":
			l.version = version
			l.seen = record{} // The write may hold slices of the caller's.
			return w, json.Unmarshal(encoded, &l.seen)
		case outcome == "diverged":
			return nil, state.ErrDiverged
		case outcome == "held":
			return nil, state.ErrHeld
		case outcome == "changed":
			return nil, errChanged
		case outcome != "stale":
			return nil, l.incomplete(outcome)
		}
	}
}
