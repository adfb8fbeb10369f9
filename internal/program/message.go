package program

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/operator"
)

// Message goes to a task of a stage. With no parcel, tick or edit, it says that
// its sender has nothing more for the batch.
type Message struct {
	TxID        batch.TxID
	Task        int
	Step, Input int
	Parcel      operator.Parcel
	Tick        *eventtime.StageTick
	Edit        *operator.Edit
}

// Wire returns the form in which the messages of a stage cross between workers.
func (p *Program) Wire(stage int) MessageWire { return p.wires[stage] }

// MessageWire has the wire of each input that can come from another worker, by step and input.
type MessageWire map[[2]int]operator.Wire

// A message starts with its txid in 8 bytes, and the end of a batch has nothing more. A parcel follows its step
// and its input, in 4 bytes each. A tick has the same header, with none for its step, and an edit with none for its input.
const (
	endSize       = 8
	messageHeader = 16
	none          = math.MaxUint32
)

// Append adds the encoding of a message to dst.
func (w MessageWire) Append(dst []byte, m Message) ([]byte, error) {
	dst = binary.BigEndian.AppendUint64(dst, uint64(m.TxID))
	if m.Parcel == nil && m.Tick == nil && m.Edit == nil {
		return dst, nil
	}
	if m.Tick != nil {
		return append(binary.BigEndian.AppendUint64(dst, none<<32), cluster.Encode(m.Tick)...), nil
	}
	if m.Edit != nil {
		return append(binary.BigEndian.AppendUint64(dst, uint64(m.Step)<<32|none), cluster.Encode(m.Edit)...), nil
	}
	dst = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(dst, uint32(m.Step)), uint32(m.Input))
	return w[[2]int{m.Step, m.Input}].Append(dst, m.Parcel)
}

// Decode is the inverse of [MessageWire.Append].
func (w MessageWire) Decode(src []byte) (m Message, err error) {
	if len(src) != endSize && len(src) < messageHeader {
		return m, errors.New("it is cut short")
	}
	m.TxID = batch.TxID(binary.BigEndian.Uint64(src))
	if len(src) == endSize {
		return m, nil
	}
	if binary.BigEndian.Uint32(src[8:]) == none {
		m.Tick, err = cluster.Decode[*eventtime.StageTick](src[messageHeader:])
		return m, err
	}
	m.Step = int(binary.BigEndian.Uint32(src[8:]))
	if binary.BigEndian.Uint32(src[12:]) == none {
		m.Edit, err = cluster.Decode[*operator.Edit](src[messageHeader:])
		return m, err
	}
	m.Input = int(binary.BigEndian.Uint32(src[12:]))
	wire, ok := w[[2]int{m.Step, m.Input}]
	if !ok {
		return m, errors.New("it is for no input that the plan repartitions")
	}
	m.Parcel, err = wire.Decode(src[messageHeader:])
	return m, err
}

// Share makes the program ready for a cluster, or says which records could not cross between workers.
func (p *Program) Share() error {
	var problems []error
	p.wires = map[int]MessageWire{}
	for i, stage := range p.Plan.Stages {
		p.wires[i] = MessageWire{}
		for n, step := range stage.Steps {
			for input, link := range step.Inputs {
				if !link.Route.Repartitions() {
					continue
				}
				wire, err := p.Specs[step.Node].Routers[input].Wire()
				p.wires[i][[2]int{n, input}] = wire
				if err != nil {
					problems = append(problems, fmt.Errorf("%s: in a cluster the records of %s cross between workers, "+
						"so they must be of a type that a table could hold: %w", p.Graph[step.Node].Site, step.Name, err))
				}
			}
		}
	}
	for _, source := range p.Sources {
		p.wires[p.StageOf(source.Node)][[2]int{}] = source.Wire
	}
	return errors.Join(problems...)
}
