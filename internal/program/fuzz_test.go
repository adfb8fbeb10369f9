package program

import (
	"reflect"
	"testing"

	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/operator"
)

type rawParcel string

func (p rawParcel) Size() int { return len(p) }

type rawWire struct{}

func (rawWire) Append(dst []byte, p operator.Parcel) ([]byte, error) {
	return append(dst, p.(rawParcel)...), nil
}
func (rawWire) Decode(src []byte) (operator.Parcel, error) { return rawParcel(src), nil }

func FuzzMessage(f *testing.F) {
	wire := MessageWire{{2, 1}: rawWire{}}
	for _, m := range []Message{{TxID: 7}, {TxID: 7, Step: 2, Input: 1, Parcel: rawParcel("abc")}, {TxID: 7, Tick: &eventtime.StageTick{Table: "t", Tick: eventtime.Tick{Now: -5, Final: true, Budget: 9}}}} {
		frame, _ := wire.Append(nil, m)
		if got, err := wire.Decode(frame); err != nil || !reflect.DeepEqual(got, m) {
			f.Fatalf("%v came back as %v: %v", m, got, err)
		}
		f.Add(frame)
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		m, err := wire.Decode(frame)
		if err != nil {
			return
		}
		encoded, _ := wire.Append(nil, m)
		if again, err := wire.Decode(encoded); err != nil || !reflect.DeepEqual(again, m) {
			t.Fatalf("%v came back as %v: %v", m, again, err)
		}
	})
}
