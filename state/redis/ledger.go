package redis

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

const (
	// format is what is written. The tables of an earlier one are read as they are, until a Fence packs them.
	format = 2
	// mostAtOnce bounds the keys that one script reads or packs, so that it ends within a few milliseconds.
	mostAtOnce = 2048
)

// ledger is a topology's keys, which share a hash tag.
type ledger struct {
	store        *Store
	name, prefix string
	groups       int         // Those of the topology, which is also what a group has here.
	confirmsAOF  atomic.Bool // As of the last Fence.
	sweeps       sweeps

	writing sync.Mutex
	seen    record
	version string // Random, so that none comes twice when the server goes back in time.
}

// record is the field of that name in the head's hash.
type record struct {
	Format int        `json:"format"`
	Head   state.Head `json:"head"`
	// Groups is how many the topology has, or zero if it is empty and may take any number.
	Groups int `json:"groups,omitempty"`
}

func (l *ledger) key(name string) string { return l.prefix + name }

func (l *ledger) on(ctx context.Context, call func(*goredis.Client) error) error {
	return l.store.on(ctx, l.prefix, call)
}

func (l *ledger) Traits() state.Traits {
	traits := state.Traits{PieceRows: pieceRows, KeyRanges: true, Shared: true}
	if l.store.client.SyncsLate() {
		traits.Slowed = "each commit and append waits up to a second for Redis to sync, as with appendfsync everysec: " +
			"set appendfsync always"
	}
	return traits
}

func (l *ledger) read(ctx context.Context, from goredis.Cmdable) (r record, version string, err error) {
	fields, err := from.HGetAll(ctx, l.key("head")).Result()
	if err != nil || len(fields) == 0 {
		return r, "", err
	}
	err = json.Unmarshal([]byte(fields["record"]), &r)
	switch {
	case r.Format > format:
		return record{}, "", batch.Errorf(batch.ErrMismatch,
			"topology %q in %s has format %d, and this release of Tine reads up to %d: upgrade Tine",
			l.name, l.store, r.Format, format)
	case err != nil || r.Format < 1:
		return record{}, "", batch.Errorf(batch.ErrCorrupt, "the key %s in %s is not as Tine wrote it: "+
			"delete the keys %s*, and restore a backup or compute everything again", l.key("head"), l.store, l.prefix)
	}
	return r, fields["version"], l.checkGroups(r)
}

func (l *ledger) Head(ctx context.Context) (head state.Head, err error) {
	err = l.on(ctx, func(server *goredis.Client) error {
		r, _, err := l.read(ctx, server)
		head = r.Head
		return err
	})
	return head, err
}

// Fence is confirmed, and with it any commit that was not, before that is seen or delivered.
func (l *ledger) Fence(ctx context.Context, token uint64) (head state.Head, err error) {
	if err := l.inspect(ctx); err != nil {
		return head, err
	}
	err = l.store.on(ctx, topologiesKey, func(server *goredis.Client) error {
		if listed, err := server.SIsMember(ctx, topologiesKey, l.name).Result(); listed || err != nil {
			return err // A full server would refuse to add it again.
		}
		conn := server.Conn()
		defer func() { _ = conn.Close() }() // It goes back to the pool.
		if err := conn.SAdd(ctx, topologiesKey, l.name).Err(); err != nil {
			return err
		}
		return l.store.client.Confirm(ctx, conn, l.confirmsAOF.Load()) // The list may be on another primary than the ledger.
	})
	if err != nil {
		return head, err
	}
	err = l.write(ctx, func(w *write) error {
		w.Head.Epoch, w.confirmed = batch.Epoch{Count: w.Head.Epoch.Count + 1, Token: token}, true
		w.Groups = l.groups
		w.step("UNLINK", []string{l.key("staged")})
		head = w.Head
		return nil
	})
	if err != nil {
		return head, err
	}
	return head, l.migrate(ctx, head.Epoch)
}

func (l *ledger) Alter(ctx context.Context, epoch batch.Epoch, catalog []byte, moves []state.Move) error {
	return l.fenced(ctx, epoch, func(w *write) error {
		w.confirmed = true
		for _, move := range moves {
			if move.From.Kind != state.Output && move.To != "" {
				l.checkWhole(w, move.From)
			}
		}
		for _, move := range moves {
			if move.From.Kind != state.Output && move.From.Name != move.To {
				l.move(w, move)
			}
		}
		return w.Head.Alter(catalog, moves)
	})
}

// Reset searches for the keys, since a damaged head may not know of them all.
func (l *ledger) Reset(
	ctx context.Context, epoch batch.Epoch, base batch.Commit, marks map[string]batch.Commit, keep ...state.TableID,
) error {
	keptKeys := []string{l.key("head"), l.key("holds")}
	var keptFields []string
	for _, id := range keep {
		keptKeys = append(keptKeys, l.table(id).keys()...)
		keptFields = append(keptFields, sizesField+tableName(id), oldCountField+tableName(id))
	}
	keys, fields, err := l.keysAndFields(ctx, keptKeys)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(keys, mostAtOnce) {
		err := l.fenced(ctx, epoch, func(w *write) error {
			for _, key := range some {
				w.step("UNLINK", []string{key})
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	err = l.fenced(ctx, epoch, func(w *write) error {
		for _, field := range fields { // The script sets the record again.
			if !slices.Contains(keptFields, field) {
				w.step("HDEL", []string{l.key("head")}, field)
			}
		}
		w.Head.Reset(base, marks)
		if base.TxID == 0 {
			w.Groups = 0
		}
		return nil
	})
	if err != nil {
		return err
	}
	// A failover between the writes may have brought keys back. A leader that has been replaced may still stage parts.
	if keys, _, err = l.keysAndFields(ctx, append(keptKeys, l.key("staged"))); err == nil && len(keys) > 0 {
		return state.ErrDiverged
	}
	return err
}

// keysAndFields returns the ledger's keys, but for some, and the fields of its head.
func (l *ledger) keysAndFields(ctx context.Context, except []string) (keys, fields []string, err error) {
	err = l.on(ctx, func(server *goredis.Client) (err error) {
		found := server.Scan(ctx, 0, l.prefix+"*", mostAtOnce).Iterator()
		for key := range found.Vals(ctx) {
			if !slices.Contains(except, key) {
				keys = append(keys, key)
			}
		}
		fields, err = server.HKeys(ctx, l.key("head")).Result()
		return cmp.Or(found.Err(), err)
	})
	return keys, fields, err
}
