package engine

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
	wire := messageWire{{2, 1}: rawWire{}}
	for _, m := range []message{{txid: 7}, {txid: 7, step: 2, input: 1, parcel: rawParcel("abc")}, {txid: 7, parcel: tick{"t", eventtime.Tick{Now: -5, Final: true, Budget: 9}}}} {
		frame, _ := wire.Append(nil, m)
		if got, err := wire.Decode(frame); err != nil || got != m {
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
