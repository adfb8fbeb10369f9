package codec

import (
	"fmt"
	"reflect"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/runtime/protoimpl"

	"github.com/tine/tine/batch"
)

// isMessage reports whether a type is the struct of a generated Protobuf message. A struct that embeds one has its
// methods too, so the test is for the field that the generator puts first. One that marshals itself goes on doing so.
func isMessage(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() > 0 && t.Field(0).Type == reflect.TypeFor[protoimpl.MessageState]() &&
		implements[proto.Message](t) && !marshalsItself(t)
}

func pointsToMessage(t reflect.Type) bool { return t.Kind() == reflect.Pointer && isMessage(t.Elem()) }

func descriptorOf(message reflect.Type) protoreflect.MessageDescriptor {
	return reflect.New(message).Interface().(proto.Message).ProtoReflect().Descriptor()
}

// holders has the answer of [holdsMessages] for each type that it was asked about.
var holders sync.Map

// holdsMessages reports whether a value of a type may have a message in it, other than behind an interface.
func holdsMessages(t reflect.Type) bool {
	holds, known := holders.Load(t)
	if !known {
		holds = leadsToMessage(t, map[reflect.Type]bool{})
		holders.Store(t, holds)
	}
	return holds.(bool)
}

func leadsToMessage(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return leadsToMessage(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if (f.IsExported() || f.Anonymous) && leadsToMessage(f.Type, seen) {
				return true
			}
		}
	}
	return isMessage(t)
}

// A message that lacks a required field comes back as it was, as any other value does.
var (
	messageEncoder = proto.MarshalOptions{Deterministic: true, AllowPartial: true}
	messageDecoder = proto.UnmarshalOptions{AllowPartial: true, RecursionLimit: maxLevels}
)

// maxMessageLevels is the deepest that messages may nest. It is what Protobuf's own decoder takes by default.
const maxMessageLevels = 10_000

var errMessageTooDeep = batch.Errorf(batch.ErrBadRecord, "a message has a cycle of pointers, or is over %d levels deep", maxMessageLevels)

// messageTranscoder stores a message as a CBOR byte string that has its wire format.
type messageTranscoder struct {
	// recurs says that a message may have a cycle, on which the encoder would overflow the stack.
	recurs bool
}

func (m messageTranscoder) encode(v reflect.Value) ([]byte, error) {
	message := v.Addr().Interface().(proto.Message)
	if m.recurs && !nestsWithin(message.ProtoReflect(), maxMessageLevels) {
		return nil, errMessageTooDeep
	}
	wire, err := messageEncoder.MarshalAppend([]byte{}, message) // A nil slice would be stored as null.
	if err != nil {
		return nil, fmt.Errorf("%s: %w", proto.MessageName(message), err)
	}
	return cborEncoder().Marshal(wire)
}

func (messageTranscoder) decode(src []byte, into reflect.Value) error {
	var wire []byte
	if err := cborDecoder().Unmarshal(src, &wire); err != nil {
		return err
	}
	return messageDecoder.Unmarshal(wire, into.Addr().Interface().(proto.Message))
}

// recurs reports whether messages of a type can nest without limit. done tells the types that are known not to from
// those that enclose this one.
func recurs(message protoreflect.MessageDescriptor, done map[protoreflect.FullName]bool) bool {
	if finished, seen := done[message.FullName()]; seen {
		return !finished
	}
	done[message.FullName()] = false
	for i := range message.Fields().Len() {
		if inner := message.Fields().Get(i).Message(); inner != nil && recurs(inner, done) {
			return true
		}
	}
	done[message.FullName()] = true
	return message.ExtensionRanges().Len() > 0
}

func nestsWithin(message protoreflect.Message, levels int) bool {
	if levels == 0 {
		return false
	}
	fits := true
	visit := func(inner protoreflect.Value) bool {
		fits = nestsWithin(inner.Message(), levels-1)
		return fits
	}
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil, field.IsMap() && field.MapValue().Message() == nil:
		case field.IsMap():
			value.Map().Range(func(_ protoreflect.MapKey, inner protoreflect.Value) bool { return visit(inner) })
		case field.IsList():
			for i := 0; fits && i < value.List().Len(); i++ {
				visit(value.List().Get(i))
			}
		default:
			visit(value)
		}
		return fits
	})
	return fits
}
