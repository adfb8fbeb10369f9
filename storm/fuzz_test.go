package storm

import (
	"reflect"
	"slices"
	"testing"

	"github.com/tine/tine/internal/codec"
)

func FuzzPacket(f *testing.F) {
	values, _ := codec.New[string]()
	wire, from := packetWire[string]{values}, &Sender{Component: "split", Stream: "words", Task: 3}
	seed, _ := wire.Append(nil, packet[string]{{Value: "sea", From: from}, {From: from, Anchor: Anchor{treeEdge{1, 2}, &[]treeEdge{{3, 4}}}}})
	f.Add(seed)
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, frame []byte) {
		p, err := wire.Decode(frame)
		if err != nil || len(p) == 0 {
			return
		}
		encoded, _ := wire.Append(nil, p)
		if again, err := wire.Decode(encoded); err != nil || len(encoded) > 2*len(frame) || !reflect.DeepEqual(again, p) {
			t.Fatalf("%v came back as %v: %v", p, again, err)
		}
	})
}

func FuzzReports(f *testing.F) {
	seed, _ := reportWire{}.Append(nil, []report{{1, 2, acked}, {3, 4, timedOut}})
	f.Add(seed)
	f.Fuzz(func(t *testing.T, frame []byte) {
		reports, err := reportWire{}.Decode(frame)
		if len(reports) > len(frame) {
			t.Fatalf("%d bytes made room for %d reports", len(frame), len(reports))
		}
		if err != nil {
			return
		}
		encoded, _ := reportWire{}.Append(nil, reports)
		if again, err := (reportWire{}).Decode(encoded); err != nil || !slices.Equal(again, reports) {
			t.Fatalf("%v came back as %v: %v", reports, again, err)
		}
	})
}
