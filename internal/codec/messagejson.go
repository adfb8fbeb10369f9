package codec

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// The tags of a generated struct do not describe its oneofs, enums and times, or any field of an opaque message.
// So wherever Tine shows a message, that has Protobuf's own JSON form, with the field names of its .proto file.
var (
	messagePrinter = protojson.MarshalOptions{UseProtoNames: true, AllowPartial: true}
	messageParser  = protojson.UnmarshalOptions{DiscardUnknown: true, AllowPartial: true}

	plainJSON   = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false))
	messageJSON = json.JoinOptions(plainJSON,
		json.WithMarshalers(json.MarshalToFunc(printMessage)), json.WithUnmarshalers(json.UnmarshalFromFunc(parseMessage)))
)

func printMessage(out *jsontext.Encoder, message proto.Message) error {
	if !pointsToMessage(reflect.TypeOf(message)) {
		return errors.ErrUnsupported // The library goes on as it would have.
	}
	text, err := messagePrinter.Marshal(message)
	if err != nil {
		return err
	}
	return out.WriteValue(text) // This drops the spaces that protojson adds at random.
}

func parseMessage(in *jsontext.Decoder, message proto.Message) error {
	if !pointsToMessage(reflect.TypeOf(message)) {
		return errors.ErrUnsupported
	}
	text, err := in.ReadValue()
	if err != nil {
		return err
	}
	return messageParser.Unmarshal(text, message)
}

// StrictJSON returns the options with which a record of type T is written or read: the rules of encoding/json, but for
// messages, and for a string that is not UTF-8, which is an error.
func StrictJSON[T any]() json.Options {
	options := plainJSON
	if holdsMessages(reflect.TypeFor[T]()) {
		options = messageJSON
	}
	return json.JoinOptions(options, jsontext.AllowInvalidUTF8(false))
}

// ToJSON renders a value by the rules of encoding/json but for messages. It escapes no HTML.
func ToJSON(value any) ([]byte, error) {
	if value != nil && holdsMessages(reflect.TypeOf(value)) {
		return json.Marshal(value, messageJSON)
	}
	var out bytes.Buffer
	encoder := stdjson.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}

// FromJSON is the inverse of [ToJSON].
func FromJSON[T any](text []byte, into *T) error {
	if holdsMessages(reflect.TypeFor[T]()) {
		return json.Unmarshal(text, into, messageJSON)
	}
	return stdjson.Unmarshal(text, into)
}

func (t Type) hasMessages() bool {
	return t.Kind == kindMessage || slices.ContainsFunc(t.Parts, func(p Part) bool { return p.Type.hasMessages() })
}

// showMessages replaces the bytes of each message in a decoded value with its JSON. within lists the types that
// enclose t.
func showMessages(t Type, tree any, within []Type) (_ any, err error) {
	if up := len(within) - t.Size; t.Kind == kindRecursive && up >= 0 && up < len(within) {
		t, within = within[up], within[:up:up]
	}
	within = append(within, t)
	switch v := tree.(type) {
	case []byte:
		if t.Kind == kindMessage {
			return showMessage(t, v)
		}
	case []any:
		for i := 0; i < len(v) && err == nil; i++ {
			v[i], err = showMessages(t.part(0), v[i], within)
		}
	case map[any]any:
		for key, value := range v {
			part := 1
			if t.Kind == kindStruct {
				part = t.field(fmt.Sprint(key))
			}
			if v[key], err = showMessages(t.part(part), value, within); err != nil {
				break
			}
		}
	}
	return tree, err
}

// showMessage leaves the bytes of a message that has no JSON form, as when it has an Any of a type from another file.
func showMessage(t Type, wire []byte) (any, error) {
	typ, types, err := t.messageType()
	if err != nil {
		return nil, err
	}
	message, decoder, printer := typ.New().Interface(), messageDecoder, messagePrinter
	decoder.Resolver, printer.Resolver = types, types
	if err := decoder.Unmarshal(wire, message); err != nil {
		return nil, err
	}
	if text, err := printer.Marshal(message); err == nil {
		return stdjson.RawMessage(text), nil
	}
	return wire, nil
}
