package rpc

import (
	"errors"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/internal/monitor"
	"github.com/tine/tine/internal/rpc/clusterpb"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/internal/worker"
	"github.com/tine/tine/state"
)

func epochToProto(e batch.Epoch) *clusterpb.Epoch {
	return &clusterpb.Epoch{Count: e.Count, Token: e.Token}
}

func epochFromProto(e *clusterpb.Epoch) batch.Epoch {
	return batch.Epoch{Count: e.GetCount(), Token: e.GetToken()}
}

func tableToProto(t state.TableID) *clusterpb.Table {
	return &clusterpb.Table{Kind: string(t.Kind), Name: t.Name}
}

func tableFromProto(t *clusterpb.Table) state.TableID {
	return state.TableID{Kind: state.Kind(t.GetKind()), Name: t.GetName()}
}

func memberToProto(m cluster.Member) *clusterpb.Member {
	return &clusterpb.Member{Id: m.ID, Address: m.Address, Build: m.Build, Tasks: uint32(m.Tasks)}
}

func memberFromProto(m *clusterpb.Member) cluster.Member {
	return cluster.Member{ID: m.GetId(), Address: m.GetAddress(), Build: m.GetBuild(), Tasks: int(m.GetTasks())}
}

func setupToProto(s worker.Setup) *clusterpb.Setup {
	sent := &clusterpb.Setup{
		Head: &clusterpb.Encoded{Cbor: cluster.Encode(s.Head)}, First: uint64(s.Era.First), Seed: s.Era.Seed,
		Self: uint32(s.Self), Careful: s.Careful, Budget: int64(s.Budget), Fills: s.Fills,
	}
	for _, m := range s.Layout.Workers {
		sent.Members = append(sent.Members, memberToProto(m))
	}
	for _, owner := range s.Layout.Owners {
		sent.Owners = append(sent.Owners, uint32(owner))
	}
	for i, positions := range s.Positions {
		sent.Sources = append(sent.Sources, &clusterpb.Positions{Committed: rowsOf(positions), Reached: rowsOf(s.Reached[i])})
	}
	return sent
}

func setupFromProto(sent *clusterpb.Setup) (s worker.Setup, err error) {
	s = worker.Setup{
		Era:  history.Era{First: batch.TxID(sent.GetFirst()), Seed: sent.GetSeed()},
		Self: int(sent.GetSelf()), Careful: sent.GetCareful(), Budget: int(sent.GetBudget()), Fills: sent.GetFills(),
	}
	for _, m := range sent.GetMembers() {
		s.Layout.Workers = append(s.Layout.Workers, memberFromProto(m))
	}
	for shard, owner := range sent.GetOwners()[:min(len(sent.GetOwners()), batch.Shards)] {
		s.Layout.Owners[shard] = int(owner)
	}
	for _, source := range sent.GetSources() {
		if !state.Rows(source.GetCommitted()).WellFormed(false) || !state.Rows(source.GetReached()).WellFormed(false) {
			return s, errors.New("the positions of a setup are malformed")
		}
		s.Positions = append(s.Positions, positionsOf(append(state.Rows{}, source.GetCommitted()...)))
		s.Reached = append(s.Reached, positionsOf(source.GetReached()))
	}
	s.Head, err = cluster.Decode[state.Head](sent.GetHead().GetCbor())
	return s, err
}

// rowsOf and positionsOf keep nil apart from empty.
func rowsOf(positions map[string][]byte) state.Rows {
	if positions == nil {
		return nil
	}
	rows := state.Rows{}
	for partition, position := range positions {
		rows.Put([]byte(partition), position)
	}
	return rows
}

func positionsOf(rows state.Rows) map[string][]byte {
	if rows == nil {
		return nil
	}
	positions := map[string][]byte{}
	for partition, position := range rows.All() {
		positions[string(partition)] = position
	}
	return positions
}

func changeToProto(c state.Change) *clusterpb.Change {
	return &clusterpb.Change{Table: tableToProto(c.Table), Shard: uint32(c.Shard), Rows: c.Rows}
}

func changeFromProto(c *clusterpb.Change) state.Change {
	return state.Change{Table: tableFromProto(c.GetTable()), Shard: batch.Shard(c.GetShard()), Rows: c.GetRows()}
}

func updateToProto(u worker.Update) *clusterpb.Update {
	sent := &clusterpb.Update{
		Commit: &clusterpb.Commit{Txid: uint64(u.Commit.TxID), Id: u.Commit.ID}, Acknowledged: u.Acknowledged,
		Folded: uint64(u.Folded), Floor: uint64(u.Floor), Mode: uint32(u.Mode), Health: healthToProto(u.Health),
	}
	for _, c := range u.Moved {
		sent.Moved = append(sent.Moved, changeToProto(c))
	}
	return sent
}

func updateFromProto(sent *clusterpb.Update) worker.Update {
	u := worker.Update{
		Commit: batch.Commit{TxID: batch.TxID(sent.GetCommit().GetTxid()), ID: sent.GetCommit().GetId()},
		Folded: batch.TxID(sent.GetFolded()), Floor: batch.TxID(sent.GetFloor()),
		Acknowledged: sent.GetAcknowledged(), Mode: tasks.Mode(sent.GetMode()), Health: healthFromProto(sent.GetHealth()),
	}
	for _, c := range sent.GetMoved() {
		u.Moved = append(u.Moved, changeFromProto(c))
	}
	return u
}

func ackToProto(a worker.Ack) *clusterpb.Ack {
	return &clusterpb.Ack{Floor: uint64(a.Floor), Full: a.Full, Evicting: a.Evicting, Acknowledged: a.Acknowledged, Replayed: int64(a.Replayed)}
}

func ackFromProto(a *clusterpb.Ack) *worker.Ack {
	return &worker.Ack{
		Floor: batch.TxID(a.GetFloor()), Full: a.GetFull(), Evicting: a.GetEvicting(),
		Acknowledged: a.GetAcknowledged(), Replayed: int(a.GetReplayed()),
	}
}

// healthToProto leaves out the fields that each worker works out for itself.
func healthToProto(h monitor.Health) *clusterpb.Health {
	return &clusterpb.Health{
		Txid: uint64(h.TxID), Records: h.Records, Late: h.Late, Backlog: h.Backlog, Lag: h.Lag,
		Undelivered: h.Undelivered, Held: h.Held, Paused: h.Paused, Drained: h.Drained, Trouble: errorToProto(h.Trouble),
	}
}

func healthFromProto(h *clusterpb.Health) monitor.Health {
	return monitor.Health{
		TxID: batch.TxID(h.GetTxid()), Records: h.GetRecords(), Late: h.GetLate(), Backlog: h.GetBacklog(), Lag: h.GetLag(),
		Undelivered: h.GetUndelivered(), Held: h.GetHeld(), Paused: h.GetPaused(), Drained: h.GetDrained(),
		Trouble: errorFromProto(h.GetTrouble()),
	}
}
func receiptToProto(e inboxrow.EventRef) *clusterpb.Receipt {
	return &clusterpb.Receipt{Number: e.Number, Era: e.Era}
}

func receiptFromProto(r *clusterpb.Receipt) inboxrow.EventRef {
	return inboxrow.EventRef{Number: r.GetNumber(), Era: r.GetEra()}
}
