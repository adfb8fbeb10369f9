package cluster

import (
	"math"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster/clusterpb"
	"github.com/tine/tine/state"
)

// Strings may be any bytes, and the other end is trusted with sizes.
var decoder = sync.OnceValue(func() cbor.DecMode {
	mode, err := cbor.DecOptions{MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	if err != nil {
		panic(err)
	}
	return mode
})

var encoder = sync.OnceValue(func() cbor.EncMode {
	mode, err := cbor.EncOptions{Time: cbor.TimeUnixMicro}.EncMode()
	if err != nil {
		panic(err)
	}
	return mode
})

// Encode returns one of the engine's own plain types as CBOR.
func Encode[T any](value T) []byte {
	data, err := encoder().Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// Decode is the inverse of [Encode].
func Decode[T any](data []byte) (value T, _ error) {
	err := decoder().Unmarshal(data, &value)
	return value, err
}

// FragmentBytes is well under what any gRPC server takes in a message.
const FragmentBytes = 256 << 10

// SendFragments sends data of any size, in parts.
func SendFragments(data []byte, send func(*clusterpb.Fragment) error) error {
	for last := false; !last; {
		n := min(len(data), FragmentBytes)
		last = n == len(data)
		if err := send(&clusterpb.Fragment{Data: data[:n], Last: last}); err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// ReceiveFragments returns what [SendFragments] has sent. f is its first part, or nil if that is still to come.
func ReceiveFragments(f *clusterpb.Fragment, next func() (*clusterpb.Fragment, error)) (data []byte, err error) {
	data = f.GetData()
	for !f.GetLast() {
		if f, err = next(); err != nil {
			return nil, err
		}
		if data == nil {
			data = f.GetData() // Most messages have one part, which needs no copy.
		} else {
			data = append(data, f.GetData()...)
		}
	}
	return data, nil
}

// EpochToProto converts an epoch for a call.
func EpochToProto(e batch.Epoch) *clusterpb.Epoch {
	return &clusterpb.Epoch{Count: e.Count, Token: e.Token}
}

// EpochFromProto is the inverse of [EpochToProto].
func EpochFromProto(e *clusterpb.Epoch) batch.Epoch {
	return batch.Epoch{Count: e.GetCount(), Token: e.GetToken()}
}

// TableToProto converts a table's ID for a call.
func TableToProto(t state.TableID) *clusterpb.Table {
	return &clusterpb.Table{Kind: string(t.Kind), Name: t.Name}
}

// TableFromProto is the inverse of [TableToProto].
func TableFromProto(t *clusterpb.Table) state.TableID {
	return state.TableID{Kind: state.Kind(t.GetKind()), Name: t.GetName()}
}

// MemberToProto converts a member for a call.
func MemberToProto(m Member) *clusterpb.Member {
	return &clusterpb.Member{Id: m.ID, Address: m.Address, Build: m.Build, Tasks: uint32(m.Tasks)}
}

// MemberFromProto is the inverse of [MemberToProto].
func MemberFromProto(m *clusterpb.Member) Member {
	return Member{ID: m.GetId(), Address: m.GetAddress(), Build: m.GetBuild(), Tasks: int(m.GetTasks())}
}
