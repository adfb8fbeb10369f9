package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
)

type plainWire[T any] struct{}

func (plainWire[T]) Append(dst []byte, value T) ([]byte, error) {
	return append(dst, encode(value)...), nil
}
func (plainWire[T]) Decode(src []byte) (T, error) { return decode[T](src, nil) }

// messageWire has the wire of each input that can come from another worker, by step and input.
type messageWire map[[2]int]operator.Wire

// A message is its txid in 8 bytes and then, if it has a parcel, its step and input in 4 each.
// A tick is for no step.
const endSize, messageHeader, noStep = 8, 16, math.MaxUint32

func (w messageWire) Append(dst []byte, m message) ([]byte, error) {
	if dst = binary.BigEndian.AppendUint64(dst, uint64(m.txid)); m.parcel == nil {
		return dst, nil
	}
	if t, isTick := m.parcel.(tick); isTick {
		return append(binary.BigEndian.AppendUint64(dst, noStep<<32), encode(t)...), nil
	}
	dst = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(dst, uint32(m.step)), uint32(m.input))
	return w[[2]int{m.step, m.input}].Append(dst, m.parcel)
}

func (w messageWire) Decode(src []byte) (m message, err error) {
	if len(src) != endSize && len(src) < messageHeader {
		return m, errors.New("it is cut short")
	}
	if m.txid = batch.TxID(binary.BigEndian.Uint64(src)); len(src) == endSize {
		return m, nil
	}
	if binary.BigEndian.Uint32(src[8:]) == noStep {
		m.parcel, err = decode[tick](src[messageHeader:], nil)
		return m, err
	}
	m.step, m.input = int(binary.BigEndian.Uint32(src[8:])), int(binary.BigEndian.Uint32(src[12:]))
	wire, ok := w[[2]int{m.step, m.input}]
	if !ok {
		return m, errors.New("it is for no input that the plan repartitions")
	}
	m.parcel, err = wire.Decode(src[messageHeader:])
	return m, err
}

// Share makes the program ready for a cluster, or says which records could not cross between workers.
func (p *Program) Share() error {
	var problems []error
	p.wires = map[int]messageWire{}
	for i, stage := range p.Plan.Stages {
		p.wires[i] = messageWire{}
		for n, step := range stage.Steps {
			for input, link := range step.Inputs {
				if !link.Route.Repartitions() {
					continue
				}
				wire, err := p.Specs[step.Node].Routers[input].Wire()
				if p.wires[i][[2]int{n, input}] = wire; err != nil {
					problems = append(problems, fmt.Errorf("%s: in a cluster the records of %s cross between workers, so they must be of a type that a table could hold: %w", p.Graph[step.Node].Site, step.Name, err))
				}
			}
		}
	}
	for _, source := range p.Sources {
		p.wires[p.stageOf(source)][[2]int{}] = source.Wire
	}
	return errors.Join(problems...)
}
