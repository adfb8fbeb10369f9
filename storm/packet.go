package storm

import (
	"encoding/binary"
	"errors"

	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/prefix"
	"github.com/tine/tine/internal/tasks"
)

// packet is tuples of one sender and one stream, so that nothing is sent or locked for a single tuple. An empty
// packet says that the sender has ended.
type packet[T any] []Tuple[T]

// packetSize is the most tuples in a packet, and queueSize the most packets that wait for a task.
const packetSize, queueSize = 256, 32

// packetWire encodes packets. Only workers of one build exchange packets and reports, so neither has a version.
type packetWire[T any] struct{ values *codec.Codec[T] }

func (w packetWire[T]) Append(dst []byte, p packet[T]) (_ []byte, err error) {
	if len(p) == 0 {
		return dst, nil
	}
	from := p[0].From
	dst = tasks.AppendNumber(tasks.AppendBytes(tasks.AppendBytes(dst, from.Component), from.Stream), from.Task)
	dst = tasks.AppendNumber(dst, len(p))
	for i := 0; i < len(p) && err == nil; i++ {
		a := p[i].Anchor
		dst = appendEdge(tasks.AppendNumber(dst, len(a.others())), a.treeEdge)
		for _, m := range a.others() {
			dst = appendEdge(dst, m)
		}
		start := len(dst)
		dst, err = w.values.Append(append(dst, 0), &p[i].Value)
		dst = prefix.Size(dst, start)
	}
	return dst, err
}

func appendEdge(dst []byte, m treeEdge) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, m.root), m.edge)
}

func (w packetWire[T]) Decode(src []byte) (packet[T], error) {
	if len(src) == 0 {
		return nil, nil
	}
	in := &tasks.Frame{Rest: src}
	from := &Sender{Component: string(in.Bytes()), Stream: string(in.Bytes()), Task: int(in.Number())}
	p := make(packet[T], in.Count())
	for i := range p {
		others := in.Count()
		p[i].From = from
		p[i].Anchor.treeEdge = treeEdge{in.Word(), in.Word()}
		if others > 0 {
			more := make([]treeEdge, others)
			for n := range more {
				more[n] = treeEdge{in.Word(), in.Word()}
			}
			p[i].Anchor.more = &more
		}
		if err := w.values.Decode(in.Bytes(), &p[i].Value); err != nil || in.Err != nil {
			return nil, errors.Join(in.Err, err)
		}
	}
	return p, in.Err
}

type reportWire struct{}

func (reportWire) Append(dst []byte, reports []report) ([]byte, error) {
	dst = tasks.AppendNumber(dst, len(reports))
	for _, r := range reports {
		dst = tasks.AppendNumber(appendEdge(dst, treeEdge{r.root, r.edges}), int(r.kind))
	}
	return dst, nil
}

func (reportWire) Decode(src []byte) ([]report, error) {
	in := &tasks.Frame{Rest: src}
	reports := make([]report, in.Count())
	for i := range reports {
		reports[i] = report{in.Word(), in.Word(), verdict(in.Number())}
	}
	return reports, in.Err
}
