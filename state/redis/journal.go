package redis

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

var (
	//go:embed entries.lua
	entriesSource string
	entriesScript = goredis.NewScript(entriesSource)
	//go:embed hold.lua
	holdSource string
	holdScript = goredis.NewScript(holdSource)
)

// partBytes is the most of an entry that passes through a script.
const partBytes = 512 << 10

func (l *ledger) entryKey(txid batch.TxID) string { return l.key(fmt.Sprint("entry:", txid)) }

func idText(c batch.Commit) string { return strconv.FormatUint(c.ID, 16) }

// partField names the commit, so that a writer that has been replaced cannot stage over another's parts.
func partField(c batch.Commit, offset int) string {
	return fmt.Sprint(c.TxID, ".", idText(c), ".", offset)
}

func (l *ledger) checkHolds(w *write, c batch.Commit) {
	w.step("holds", []string{l.entryKey(c.TxID)}, idText(c))
}

// Append stages all parts but the first beforehand. The script that decides renames them into place.
func (l *ledger) Append(ctx context.Context, epoch batch.Epoch, parent batch.Commit, entry state.Entry) error {
	var fields []any
	for offset := partBytes; offset < len(entry.Data); offset += partBytes {
		field, part := partField(entry.Commit, offset), entry.Data[offset:min(offset+partBytes, len(entry.Data))]
		stage := func(server *goredis.Client) error { return server.HSet(ctx, l.key("staged"), field, part).Err() }
		if err := l.on(ctx, stage); err != nil {
			return err
		}
		fields = append(fields, field)
	}
	return l.fenced(ctx, epoch, func(w *write) error {
		key := l.entryKey(entry.Commit.TxID)
		w.script = commitScript
		w.confirmed = true
		w.Groups = l.groups
		if len(fields) > 0 {
			w.step("staged", []string{l.key("staged")}, fields...)
			w.step("move", []string{l.key("staged"), key})
		}
		w.step("HSET", []string{key}, "id", idText(entry.Commit), "size", len(entry.Data),
			"data", entry.Data[:min(partBytes, len(entry.Data))])
		return w.Head.Append(parent, entry.Commit)
	})
}

func (l *ledger) Entries(ctx context.Context, from batch.TxID, maxBytes int) (entries []state.Entry, err error) {
	keys := make([]string, min(256, max(1, maxBytes/16)))
	for i := range keys {
		keys[i] = l.entryKey(from + batch.TxID(i))
	}
	err = l.on(ctx, func(server *goredis.Client) error {
		entries = nil
		reply, err := entriesScript.Run(ctx, server, keys, min(maxBytes, 4*partBytes)).StringSlice()
		for txid := from; err == nil && len(reply) >= 3; txid, reply = txid+1, reply[3:] {
			var entry state.Entry
			if entry, err = l.entry(ctx, server, txid, reply); err == nil {
				entries = append(entries, entry)
			}
		}
		if errors.Is(err, goredis.Nil) {
			return nil // It was trimmed while it was read.
		}
		return err
	})
	return entries, err
}

// entry completes the id, size and first part of an entry.
func (l *ledger) entry(ctx context.Context, server *goredis.Client, txid batch.TxID, fields []string) (state.Entry, error) {
	id, idErr := strconv.ParseUint(fields[0], 16, 64)
	size, sizeErr := strconv.Atoi(fields[1])
	if idErr != nil || sizeErr != nil {
		return state.Entry{}, l.store.damaged(l.entryKey(txid) + " is no entry")
	}
	entry := state.Entry{Commit: batch.Commit{TxID: txid, ID: id}, Data: []byte(fields[2])}
	for offset := partBytes; offset < size; offset += partBytes {
		part, err := server.HGet(ctx, l.entryKey(txid), partField(entry.Commit, offset)).Result()
		if err != nil {
			return entry, err
		}
		entry.Data = append(entry.Data, part...)
	}
	return entry, nil
}

func (l *ledger) Mark(ctx context.Context, epoch batch.Epoch, sink string, through batch.Commit) error {
	return l.fenced(ctx, epoch, func(w *write) error {
		l.checkHolds(w, through)
		return w.Head.Mark(sink, through)
	})
}

func (l *ledger) Trim(ctx context.Context, epoch batch.Epoch, through batch.Commit) error {
	now, err := l.now(ctx)
	if err != nil {
		return err
	}
	return l.fenced(ctx, epoch, func(w *write) error {
		w.confirmed = l.groups > 1
		after := w.Head.Trimmed
		if err := w.Head.Trim(through); err != nil {
			return err
		}
		l.checkHolds(w, through)
		w.step("unheld", []string{l.key("holds")}, now)
		for txid := after + 1; txid <= through.TxID; txid++ {
			w.step("UNLINK", []string{l.entryKey(txid)})
		}
		return nil
	})
}

func (l *ledger) Hold(ctx context.Context, holder uint64, d time.Duration) error {
	now, err := l.now(ctx)
	if err != nil {
		return err
	}
	return l.on(ctx, func(server *goredis.Client) error {
		return holdScript.Run(ctx, server, []string{l.key("holds")}, holder, math.Ceil(d.Seconds()), now).Err()
	})
}

// now is the server's time in seconds, by which holds end. Some hosted servers do not let a script ask for it.
func (l *ledger) now(ctx context.Context) (seconds int64, err error) {
	err = l.on(ctx, func(server *goredis.Client) error {
		now, err := server.Time(ctx).Result()
		seconds = now.Unix()
		return err
	})
	return seconds, err
}
