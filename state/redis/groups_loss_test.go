package redis_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/state"
)

var (
	tableA   = state.TableID{Kind: state.Values, Name: "a"}
	renameAB = state.Move{From: tableA, To: "b"}
)

const rootKeys, groupKeys = "tine:{test}:*", "tine:{test/1-*"

// twoGroups is a topology with one commit, which is not folded, and its backup.
type twoGroups struct {
	*testing.T
	state.Store
	server *redistest.Server
	ledger *state.Grouped
	head   state.Head
	backup bytes.Buffer
}

func newTwoGroups(t *testing.T, rows int) *twoGroups {
	g := &twoGroups{T: t, server: redistest.Start(t)}
	g.Store = open(t, g.server.LossyURL()+"&groups=2")
	g.ledger = g.Store.Ledger("test").(*state.Grouped)
	var err error
	g.head, err = g.ledger.Fence(t.Context(), 1)
	must(t, err)
	must(t, g.ledger.Alter(t.Context(), g.head.Epoch, state.Catalog{Tables: map[string]state.TableSchema{"a": {}}}.Encode(), nil))
	values := map[string][]byte{}
	for i := range rows {
		values[fmt.Sprint(i)] = []byte("v")
	}
	g.head.Commit = batch.Commit{TxID: 1, ID: 7}
	must(t, g.ledger.Append(t.Context(), g.head.Epoch, batch.Commit{}, state.NewEntry(nil, g.head.Commit, state.ChangesOf(tableA, values))))
	_, err = state.Backup(t.Context(), g, "test", &g.backup)
	must(t, err)
	return g
}

func (g *twoGroups) Ledger(string) state.Ledger { return g.ledger }

// save returns a function that takes some keys back to what they are now, as a failover might.
func (g *twoGroups) save(pattern string) (goBack func()) {
	ctx, client := g.Context(), g.server.Client
	saved := map[string]string{}
	for _, key := range client.Keys(ctx, pattern).Val() {
		saved[key] = client.Dump(ctx, key).Val()
	}
	return func() {
		must(g.T, client.Del(ctx, client.Keys(ctx, pattern).Val()...).Err())
		for key, value := range saved {
			must(g.T, client.Restore(ctx, key, 0, value).Err())
		}
	}
}

func (g *twoGroups) fold() {
	must(g.T, state.Fold(g.Context(), g.ledger, g.head, state.Pace{}, func(state.Cursor) {}))
}

func (g *twoGroups) restore() error {
	_, err := state.Restore(g.Context(), g, "test", bytes.NewReader(g.backup.Bytes()), state.RestoreOptions{Overwrite: true})
	return err
}

func (g *twoGroups) wantRows(want int) {
	g.Helper()
	head, err := g.ledger.Fence(g.Context(), 9)
	must(g.T, err)
	rows := 0
	must(g.T, state.Scan(g.Context(), g.ledger, head, tableA, func(_, _ []byte) error { rows++; return nil }))
	if rows != want {
		g.Errorf("the table has %d rows, want %d", rows, want)
	}
}

func (g *twoGroups) wantRefused() {
	g.Helper()
	_, err := g.ledger.Fence(g.Context(), 9)
	failsWith(g.T, err, batch.ErrCorrupt, "tine state restore")
	_, err = state.Backup(g.Context(), g, "test", new(bytes.Buffer))
	failsWith(g.T, err, batch.ErrCorrupt, "tine state restore")
	if report, err := state.Check(g.Context(), g, "test", state.CheckOptions{}); err != nil || len(report.Damage) == 0 {
		g.Errorf("a check gives %+v, with the error %v", report, err)
	}
}

// afterPiece calls a function after each piece that a group takes, with their number.
type afterPiece struct {
	state.Group
	pieces int
	call   func(pieces int)
}

func (a *afterPiece) Fold(ctx context.Context, epoch batch.Epoch, piece state.Piece) error {
	err := a.Group.Fold(ctx, epoch, piece)
	a.pieces++
	a.call(a.pieces)
	return err
}

func TestAnOwnerThatHasNotAdoptedItsGroupWaitsForTheAOF(t *testing.T) {
	server := redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always")
	if !hasWaitAOF(t, server) {
		t.Skip("this Redis is older than 7.2, and cannot confirm its AOF")
	}
	head, err := open(t, server.URL()+"?groups=2").Ledger("test").Fence(t.Context(), 1)
	must(t, err)
	server.Do(t, "CONFIG", "RESETSTAT")
	_, groups := state.Split(open(t, server.URL()+"?groups=2").Ledger("test"))
	must(t, groups[1].Append(t.Context(), head.Epoch, batch.Commit{}, state.Entry{Commit: batch.Commit{TxID: 1}}))
	if stats := server.Do(t, "INFO", "commandstats"); !strings.Contains(stats, "cmdstat_waitaof:calls=2,") {
		t.Errorf("want one to see that it is allowed, and a wait for the part: %s", stats)
	}
}

func TestAGroupThatLosesAPieceRefusesTheNext(t *testing.T) {
	const rows = 30_000
	g := newTwoGroups(t, rows)
	var goBack func()
	g.ledger.Groups[1] = &afterPiece{Group: g.ledger.Groups[1], call: func(pieces int) {
		switch pieces {
		case 1:
			goBack = g.save(groupKeys)
		case 2:
			goBack()
		}
	}}
	failsWith(t, journal.Alter(t.Context(), g.ledger, 2, renameAB), state.ErrDiverged, "")
	g.wantRows(rows)
}

func TestAServerThatLosesARenameIsNoticed(t *testing.T) {
	for _, keys := range []string{rootKeys, groupKeys} {
		g := newTwoGroups(t, 100)
		g.fold()
		must(t, g.ledger.Trim(t.Context(), g.head.Epoch, g.head.Commit))
		goBack := g.save(keys)
		must(t, journal.Alter(t.Context(), g.ledger, 2, renameAB))
		goBack()
		g.wantRefused()
		must(t, g.restore())
		g.wantRows(100)
	}
}

func TestAGroupThatLosesTheEndOfARestoreIsNoticed(t *testing.T) {
	g := newTwoGroups(t, 100)
	var goBack func()
	g.ledger.Groups[1] = &afterPiece{Group: g.ledger.Groups[1], call: func(int) { goBack = g.save(groupKeys) }}
	must(t, g.restore())
	goBack()
	g.wantRefused()
}

func TestDamageThatStopsARenameDoesNotStopARestore(t *testing.T) {
	g := newTwoGroups(t, 100)
	g.fold()
	g.server.Do(t, "DEL", g.server.Client.Keys(t.Context(), groupKeys+"}:table:a").Val()[0])
	failsWith(t, journal.Alter(t.Context(), g.ledger, 2, renameAB), batch.ErrCorrupt, "tine state restore")
	must(t, g.restore())
	g.wantRows(100)
}

func TestAFenceFinishesATrimThatEndedAfterTheRoot(t *testing.T) {
	g := newTwoGroups(t, 100)
	g.fold()
	must(t, g.ledger.Ledger.Trim(t.Context(), g.head.Epoch, g.head.Commit))
	g.wantRows(100)
	if left := g.server.Client.Keys(t.Context(), "*entry:*").Val(); len(left) > 0 {
		t.Errorf("the journals still have %q", left)
	}
}

func TestACallFollowsASlotThatHasMoved(t *testing.T) {
	cluster := redistest.StartEvenCluster(t, 2)
	ledger := open(t, cluster.Nodes[0].LossyURL()+"&groups=2").Ledger("test")
	_, err := ledger.Fence(t.Context(), 1)
	must(t, err)
	head := cluster.Nodes[1].Client.Keys(t.Context(), groupKeys).Val()[0]
	cluster.MoveSlot(t, head, cluster.Nodes[1], cluster.Nodes[0], nil)
	_, err = ledger.Scan(t.Context(), tableA, nil, 1)
	must(t, err)
}

func TestAnOutageNamesItsNode(t *testing.T) {
	cluster := redistest.StartEvenCluster(t, 2)
	ledger := open(t, cluster.Nodes[0].LossyURL()+"&groups=2").Ledger("test")
	_, err := ledger.Fence(t.Context(), 1)
	must(t, err)
	cluster.Nodes[1].Kill()
	_, err = ledger.Scan(t.Context(), tableA, nil, 1)
	failsWith(t, err, batch.ErrTransient, "node "+cluster.Nodes[1].Addr())
}
