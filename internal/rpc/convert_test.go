package rpc

import (
	"errors"
	"reflect"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/monitor"
	"github.com/tine/tine/internal/programtest"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/internal/worker"
	"github.com/tine/tine/state"
)

var must = programtest.Must

func overTheWire[M proto.Message](t *testing.T, sent M) M {
	data, err := proto.Marshal(sent)
	must(t, err)
	received := sent.ProtoReflect().New().Interface().(M)
	must(t, proto.Unmarshal(data, received))
	return received
}

func TestASetupSurvivesTheWire(t *testing.T) {
	want := worker.Setup{
		Head:   state.Head{Epoch: batch.Epoch{Count: 1, Token: 2}, Commit: batch.Commit{TxID: 3, ID: 4}, Catalog: []byte("{}")},
		Era:    history.Era{First: 4, Seed: 5},
		Layout: cluster.NewLayout([]cluster.Member{{ID: "a", Tasks: 1}, {ID: "b", Address: "b:1", Build: "v1", Tasks: 2}}, nil, 0),
		Self:   1, Careful: true, Budget: 1 << 40, Fills: map[string]string{"totals": "{}"},
		Positions: []map[string][]byte{{"\xff": {1}}, {}, {"p": {}}},
		// Nil says that no commit is lost, and empty that the lost ones had read nothing.
		Reached: []map[string][]byte{nil, {}, {"p": {2}}},
	}
	sent := setupToProto(want)
	if got, err := setupFromProto(overTheWire(t, sent)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
	sent.Sources[0].Committed = []byte{9, 9}
	if _, err := setupFromProto(sent); err == nil {
		t.Error("positions that are cut short were accepted")
	}
}

func TestAnUpdateAndItsAckSurviveTheWire(t *testing.T) {
	want := worker.Update{
		Commit: batch.Commit{TxID: 3, ID: 4}, Folded: 1, Floor: 2, Mode: tasks.Held,
		Moved:        state.PositionChanges("in", map[string][]byte{"p": {1}, "gone": nil}),
		Acknowledged: map[string]uint64{"orders": 5},
		Health: monitor.Health{
			TxID: 3, Records: 6, Late: 7, Backlog: 8, Lag: 9, Undelivered: true, Held: true, Paused: true, Drained: true,
			Trouble: state.ErrDiverged,
		},
	}
	got := updateFromProto(overTheWire(t, updateToProto(want)))
	if errors.Is(got.Health.Trouble, state.ErrDiverged) {
		got.Health.Trouble = state.ErrDiverged
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	ack := worker.Ack{Floor: 1, Full: true, Evicting: true, Acknowledged: want.Acknowledged}
	if got := ackFromProto(overTheWire(t, ackToProto(ack))); !reflect.DeepEqual(*got, ack) {
		t.Errorf("got %+v, want %+v", got, ack)
	}
}
