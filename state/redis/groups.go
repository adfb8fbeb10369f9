package redis

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

func parseGroups(values []string) (int, error) {
	if len(values) == 0 {
		return 1, nil
	}
	groups, err := strconv.Atoi(values[0])
	if err != nil || len(values) > 1 || groups < 1 || groups > batch.Shards {
		return 0, batch.Errorf(batch.ErrInvalid, "the Redis URL: groups must be one number from 1 to %d", batch.Shards)
	}
	return groups, nil
}

// open returns a topology's ledger. With one group, that is the root too.
func (s *Store) open(topology string, groups int) state.Ledger {
	under := func(tag string) *ledger {
		return &ledger{store: s, name: topology, prefix: prefixOf(tag), groups: groups}
	}
	if groups == 1 {
		return under(topology)
	}
	whole := &state.Grouped{Ledger: under(topology)}
	for i := range groups {
		whole.Groups = append(whole.Groups, &group{ledger: under(groupTag(topology, i, groups))})
	}
	return whole
}

func prefixOf(tag string) string { return "tine:{" + tag + "}:" }

// HashOf returns the name of the Redis hash that has a table's row, given the row's field in it.
func (s *Store) HashOf(topology, table, field string) string {
	tag := topology
	if s.groups > 1 {
		tag = groupTag(topology, state.GroupOf(batch.ShardOf([]byte(field)), s.groups), s.groups)
	}
	return prefixOf(tag) + tableName(state.TableID{Kind: state.Values, Name: table})
}

const slots = 16384

// groupTag returns the first of NAME/GROUP-0, NAME/GROUP-1 and so on whose slot is near the middle of the group's
// share of the slots. So primaries with equal ranges of slots get equal numbers of groups, which chance would not give.
func groupTag(topology string, group, groups int) string {
	share := slots / groups
	middle := (2*group + 1) * slots / (2 * groups)
	for n := 0; ; n++ {
		tag := fmt.Sprintf("%s/%d-%d", topology, group, n)
		if off := slotOf(tag) - middle; max(off, -off) <= share/8 {
			return tag
		}
	}
}

// slotOf is the CRC-16 (XMODEM) by which a Cluster places a hash tag.
func slotOf(tag string) int {
	var crc uint16
	for _, b := range []byte(tag) {
		crc ^= uint16(b) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
	}
	return int(crc % slots)
}

// checkGroups refuses the record of a topology that has another number of groups than the URL.
func (l *ledger) checkGroups(r record) error {
	stored := r.Groups
	if r.Format == 1 {
		stored = 1
	}
	if stored == 0 || stored == l.groups {
		return nil
	}
	return &state.GroupsError{Stored: l.store.open(l.name, stored), Err: batch.Errorf(batch.ErrMismatch,
		"topology %q in %s was made with groups=%d: put that in the URL. Only a backup and a restore change the number",
		l.name, l.store, stored)}
}

// inspect refuses a server that is unfit, and learns how to wait for its disk.
func (l *ledger) inspect(ctx context.Context) error {
	return l.on(ctx, func(server *goredis.Client) error {
		confirms, err := l.store.client.Inspect(ctx, server)
		l.confirmsAOF.Store(confirms)
		if err != nil {
			return err
		}
		return l.store.checkFailover(ctx, server)
	})
}

// checkFailover refuses groups on a server whose replica could take over without a confirmed write.
//
// Even one primary for the root and all groups is not safe. Its replica may have a commit's parts, but not the
// root's entry. An owner that has yet to notice the failover then folds that commit, and a fold cannot be undone.
//
// It goes by the URL's number of groups, and not a ledger's. So a restore that would change the number
// is refused before it deletes the topology that it replaces.
func (s *Store) checkFailover(ctx context.Context, server *goredis.Client) error {
	if s.groups == 1 {
		return nil
	}
	risk, err := s.client.FailoverRisk(ctx, server)
	if risk == "" {
		return err
	}
	return batch.Errorf(batch.ErrInvalid, "%s %s, so a failover could lose a confirmed write, "+
		"after which a topology with groups stops and needs a restore: "+
		"add replicas=1 to the URL to wait for a replica of each primary, or loss=ok to accept that", s, risk)
}

// group is a [state.Group].
type group struct {
	*ledger
	inspected atomic.Pointer[batch.Epoch]
}

// inspectIn inspects the server once in each epoch. A group's owner may be another process than the one that adopts it.
func (g *group) inspectIn(ctx context.Context, epoch batch.Epoch) error {
	if last := g.inspected.Load(); last != nil && *last == epoch {
		return nil
	}
	if err := g.inspect(ctx); err != nil {
		return err
	}
	g.inspected.Store(&epoch)
	return nil
}

func (g *group) Append(ctx context.Context, epoch batch.Epoch, parent batch.Commit, entry state.Entry) error {
	if err := g.inspectIn(ctx, epoch); err != nil {
		return err
	}
	return g.ledger.Append(ctx, epoch, parent, entry)
}

func (g *group) Adopt(ctx context.Context, from, to batch.Epoch) (head state.Head, err error) {
	if err := g.inspectIn(ctx, to); err != nil {
		return head, err
	}
	err = g.write(ctx, func(w *write) error {
		if w.Head.Epoch != from {
			return state.ErrDiverged
		}
		w.Head.Epoch = to
		w.confirmed = true
		w.step("UNLINK", []string{g.key("staged")})
		head = w.Head
		return nil
	})
	return head, err
}

func (g *group) Rewind(ctx context.Context, epoch batch.Epoch, to batch.Commit) error {
	return g.fenced(ctx, epoch, func(w *write) error {
		last := w.Head.Commit.TxID
		if err := w.Head.Rewind(to); err != nil {
			return err
		}
		if w.Head.Fold.Begun < to.TxID {
			g.checkHolds(w, to)
		}
		for txid := to.TxID + 1; txid <= last; txid++ {
			w.step("UNLINK", []string{g.entryKey(txid)})
		}
		return nil
	})
}

func (g *group) Fold(ctx context.Context, epoch batch.Epoch, piece state.Piece) error {
	if err := g.ledger.Fold(ctx, epoch, piece); err != nil || !piece.Last {
		return err
	}
	if err := g.inspectIn(ctx, epoch); err != nil {
		return err
	}
	// Confirming any write confirms those before it.
	return g.fenced(ctx, epoch, func(w *write) error {
		if w.Head.Fold != piece.Next() {
			return state.ErrDiverged
		}
		w.confirmed = true
		return nil
	})
}
