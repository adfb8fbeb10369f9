//go:build unix

package redis_test

import (
	"bytes"
	"errors"
	"log/slog"
	"net"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
)

// synced are the settings of a server that needs no loss=ok.
var synced = []string{"--appendonly", "yes", "--appendfsync", "always"}

func wantFailoverRefused(t *testing.T, err error, cause string) {
	t.Helper()
	for _, says := range []string{cause, "a failover could lose", "add replicas=1", "loss=ok"} {
		failsWith(t, err, batch.ErrInvalid, says)
	}
}

func TestGroupsOnAPrimaryWithAReplicaNeedAChoice(t *testing.T) {
	j, primary := newJob(t), redistest.Start(t, synced...)
	redistest.Replica(t, primary)
	url := primary.URL() + "?groups=2"
	_, err := trident.Start(t.Context(), j.topology, open(t, url), trident.WithLogger(slog.New(slog.DiscardHandler)))
	wantFailoverRefused(t, err, "has a replica")
	wantFailoverRefused(t, fence(t, url+"&replicas=0"), "has a replica")
	if keys := primary.Do(t, "DBSIZE"); keys != "0" {
		t.Errorf("the server was left with %s keys", keys)
	}
	must(t, fence(t, url+"&loss=ok"))
	j.add(10)
	j.start(url + "&replicas=1")
	j.isExact()
}

func TestGroupsBehindASentinelNeedAChoice(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t, synced...)
	replica := redistest.Replica(t, primary)
	url := redistest.Sentinel(t, primary).URL() + "?master_name=main&groups=2"
	wantFailoverRefused(t, fence(t, url), "is behind a Sentinel")
	must(t, fence(t, url+"&replicas=1"))
	must(t, fence(t, open(t, url+"&replicas=1").String())) // Suggested commands have this URL.

	replica.Kill()
	primary.Await(t, "connected_slaves:0", "INFO", "replication")
	wantFailoverRefused(t, fence(t, url), "is behind a Sentinel")
	must(t, fence(t, url+"&loss=ok"))
}

func TestGroupsOnAClusterNeedAChoiceOnceItHasAReplica(t *testing.T) {
	t.Parallel()
	nodes := redistest.Cluster(t, synced, synced, synced)
	url := nodes[0].URL() + "?groups=3"
	ledger := open(t, url).Ledger("test")
	head, err := ledger.Fence(t.Context(), 1)
	must(t, err)

	root, primary := redistest.Owner(t, nodes, "tine:{test}:head"), nodes[0]
	if primary == root {
		primary = nodes[1]
	}
	replica := redistest.ClusterReplica(t, primary, nodes)
	_, err = ledger.Fence(t.Context(), 2)
	wantFailoverRefused(t, err, "has a replica")
	if now, err := ledger.Head(t.Context()); err != nil || now.Epoch != head.Epoch {
		t.Errorf("the refusal has left the epoch %v and the error %v, want %v", now.Epoch, err, head.Epoch)
	}

	t.Log("an owner in another process is refused too, though it does not fence")
	_, groups := state.Split(open(t, url).Ledger("test"))
	for _, group := range groups {
		err := group.Append(t.Context(), head.Epoch, batch.Commit{}, state.Entry{Commit: batch.Commit{TxID: 1}})
		wantFailoverRefused(t, err, "has a replica")
	}

	t.Log("a replica that is down may come back")
	replica.Kill()
	primary.Await(t, "connected_slaves:0", "INFO", "replication")
	wantFailoverRefused(t, fence(t, url), "has a replica")
	must(t, fence(t, url+"&loss=ok"))
}

func TestAClusterThatHidesItsNodesIsJudgedByItsPrimaries(t *testing.T) {
	t.Parallel()
	nodes := redistest.Cluster(t, synced, synced, synced)
	for _, node := range nodes {
		node.Do(t, "ACL", "SETUSER", "u", "on", ">secret", "~tine:*", "+@all", "-@dangerous", "+info", "+config|get", "-cluster|nodes")
	}
	url := "redis://u:secret@" + nodes[0].Addr() + "?groups=3"
	must(t, fence(t, url))
	primary := nodes[0]
	if primary == redistest.Owner(t, nodes, "tine:{test}:head") {
		primary = nodes[1]
	}
	redistest.ClusterReplica(t, primary, nodes)
	wantFailoverRefused(t, fence(t, url), "has a replica")
}

func TestAReplicaThatIsAddedStopsGroupsButNotTheirReaders(t *testing.T) {
	j, primary := newJob(t), redistest.Start(t, synced...)
	url := primary.URL() + "?groups=2"
	j.add(10)
	j.start(url)
	j.isExact()
	redistest.Replica(t, primary)
	primary.Do(t, "FLUSHALL") // It begins a new epoch.
	wantFailoverRefused(t, j.Wait(), "has a replica")

	j.start(url + "&replicas=1")
	j.isExact()
	must(t, j.Close())
	store := open(t, url)
	_, err := state.Backup(t.Context(), store, "test", new(bytes.Buffer))
	must(t, err)
	if report, err := state.Check(t.Context(), store, "test", state.CheckOptions{}); err != nil || len(report.Damage) > 0 {
		t.Errorf("a check gives %+v, with the error %v", report, err)
	}
}

func TestARefusedRestoreIntoGroupsLeavesTheOldTopology(t *testing.T) {
	j, primary := newJob(t), redistest.Start(t, synced...)
	redistest.Replica(t, primary)
	j.add(10)
	j.start(primary.URL()) // One group may go back in time.
	j.isExact()
	var backup bytes.Buffer
	_, err := j.Backup(t.Context(), &backup)
	must(t, errors.Join(err, j.Close()))

	grouped := open(t, primary.URL()+"?groups=2")
	_, err = state.Restore(t.Context(), grouped, "test", bytes.NewReader(backup.Bytes()), state.RestoreOptions{Overwrite: true})
	wantFailoverRefused(t, err, "has a replica")
	j.start(primary.URL())
	j.isExact()
}

func TestAClientThatCopiesTheDataIsNoReplica(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, synced...)
	copier, err := net.Dial("tcp", server.Addr())
	must(t, err)
	defer copier.Close()
	_, err = copier.Write([]byte("SYNC\r\n"))
	must(t, err)
	server.Await(t, "connected_slaves:1", "INFO", "replication")
	must(t, fence(t, server.URL()+"?groups=2"))
}

// This is why groups are refused on one primary too.
func TestOnePrimaryDoesNotTakeItsGroupsBackTogether(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	replica := redistest.Replica(t, primary)
	root, groups := state.Split(open(t, primary.LossyURL()+"&groups=2&replicas=1").Ledger("test"))
	head, err := (&state.Grouped{Ledger: root, Groups: groups}).Fence(t.Context(), 1)
	must(t, err)
	entry := state.NewEntry(nil, batch.Commit{TxID: 1, ID: 7}, nil)
	for _, group := range groups {
		must(t, group.Append(t.Context(), head.Epoch, batch.Commit{}, entry))
	}
	replica.Do(t, "REPLICAOF", "NO", "ONE")
	root, _ = state.Split(open(t, primary.LossyURL()+"&groups=2").Ledger("test"))
	must(t, root.Append(t.Context(), head.Epoch, batch.Commit{}, entry))

	// The commit is confirmed, so an owner folds it, and by now its calls reach the replica.
	successor := open(t, replica.LossyURL()+"&groups=2").Ledger("test")
	_, groups = state.Split(successor)
	must(t, groups[0].Fold(t.Context(), head.Epoch, state.Piece{Through: entry.Commit, Last: true}))
	_, err = successor.Fence(t.Context(), 2)
	failsWith(t, err, batch.ErrCorrupt, "group 0 has folded txid 1")
}
