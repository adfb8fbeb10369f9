package codec

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/fxamacker/cbor/v2"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// transcoder encodes a type that holds Protobuf messages, for which the CBOR library has no hook.
//
// A struct, a list or a map is copied to a stand-in, in which each part that holds messages is encoded already, as a
// [cbor.RawMessage]. The library does the rest. So the other parts have the bytes that they would have anywhere, and
// a stored struct can gain its first message.
type transcoder interface {
	// encode takes a value that is addressable.
	encode(v reflect.Value) ([]byte, error)
	// decode fills a zero value that is addressable.
	decode(src []byte, into reflect.Value) error
}

// transcoders holds those that are built, or being built.
type transcoders map[reflect.Type]*part

// part is the transcoder of one type. It deals with nil, and lets a recursive type refer to itself.
type part struct{ content transcoder }

// of returns the transcoder of a type that [describe] accepts, or nil if the library needs no help with it.
func (known transcoders) of(t reflect.Type) *part {
	if marshalsItself(pointee(t)) || !holdsMessages(t) {
		return nil
	}
	if p, ok := known[t]; ok {
		return p
	}
	p := new(part)
	known[t] = p
	switch {
	case isMessage(t):
		p.content = messageTranscoder{recurs: recurs(descriptorOf(t), map[protoreflect.FullName]bool{})}
	case t.Kind() == reflect.Struct:
		p.content = known.ofStruct(t)
	case known.of(t.Elem()) == nil: // Its messages are within a type that marshals itself.
		p = nil
		known[t] = nil
	case t.Kind() == reflect.Pointer:
		p.content = pointerTranscoder{known.of(t.Elem())}
	case t.Kind() == reflect.Map:
		p.content = mapTranscoder{reflect.MapOf(t.Key(), rawType), known.of(t.Elem())}
	default:
		p.content = listTranscoder{known.of(t.Elem())}
	}
	return p
}

var rawType = reflect.TypeFor[cbor.RawMessage]()

const cborNull = "\xf6"

// encode returns no bytes for nil. In a stand-in, the library writes those as null, or omits them if a tag says so.
func (p *part) encode(v reflect.Value) ([]byte, error) {
	if kind := v.Kind(); kind != reflect.Struct && kind != reflect.Array && v.IsNil() {
		return nil, nil
	}
	return p.content.encode(v)
}

func (p *part) decode(src []byte, into reflect.Value) error {
	if len(src) == 0 || string(src) == cborNull {
		return nil
	}
	return p.content.decode(src, into)
}

type pointerTranscoder struct{ elem *part }

func (p pointerTranscoder) encode(v reflect.Value) ([]byte, error) { return p.elem.encode(v.Elem()) }

func (p pointerTranscoder) decode(src []byte, into reflect.Value) error {
	into.Set(reflect.New(into.Type().Elem()))
	return p.elem.decode(src, into.Elem())
}

type listTranscoder struct{ elem *part }

func (l listTranscoder) encode(v reflect.Value) (_ []byte, err error) {
	items := make([]cbor.RawMessage, v.Len())
	for i := range items {
		if items[i], err = l.elem.encode(v.Index(i)); err != nil {
			return nil, err
		}
	}
	return cborEncoder().Marshal(items)
}

func (l listTranscoder) decode(src []byte, into reflect.Value) error {
	var items []cbor.RawMessage
	if err := cborDecoder().Unmarshal(src, &items); err != nil {
		return err
	}
	if into.Kind() == reflect.Slice {
		into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	}
	if len(items) != into.Len() {
		return fmt.Errorf("an array of %d has %d elements", into.Len(), len(items))
	}
	for i, item := range items {
		if err := l.elem.decode(item, into.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

// mapTranscoder works on a copy of each element, since those of a map have no address.
type mapTranscoder struct {
	standIn reflect.Type
	elem    *part
}

func (m mapTranscoder) encode(v reflect.Value) ([]byte, error) {
	standIn := reflect.MakeMapWithSize(m.standIn, v.Len())
	copied := reflect.New(v.Type().Elem()).Elem()
	for key, elem := range v.Seq2() {
		copied.Set(elem)
		encoded, err := m.elem.encode(copied)
		if err != nil {
			return nil, err
		}
		standIn.SetMapIndex(key, reflect.ValueOf(cbor.RawMessage(encoded)))
	}
	return cborEncoder().Marshal(standIn.Interface())
}

func (m mapTranscoder) decode(src []byte, into reflect.Value) error {
	standIn := reflect.New(m.standIn)
	if err := cborDecoder().Unmarshal(src, standIn.Interface()); err != nil {
		return err
	}
	into.Set(reflect.MakeMapWithSize(into.Type(), standIn.Elem().Len()))
	copied := reflect.New(into.Type().Elem()).Elem()
	for key, encoded := range standIn.Elem().Seq2() {
		copied.SetZero()
		if err := m.elem.decode(encoded.Bytes(), copied); err != nil {
			return err
		}
		into.SetMapIndex(key, copied)
	}
	return nil
}

type structTranscoder struct {
	standIn reflect.Type
	// fields has one entry for each field of the stand-in.
	fields []transcodedField
}

type transcodedField struct {
	index []int
	// part is nil for a field that is only copied.
	part *part
}

func (known transcoders) ofStruct(t reflect.Type) (s structTranscoder) {
	var standIn []reflect.StructField
	for _, f := range storedFields(t, nil) {
		stored := storedAs(f)
		field := transcodedField{f.Index, known.of(f.Type)}
		if field.part != nil {
			f.Type = rawType
		}
		tag := reflect.StructTag("cbor:" + strconv.Quote(stored.name+","+stored.options))
		standIn = append(standIn, reflect.StructField{Name: fmt.Sprint("F", len(standIn)), Type: f.Type, Tag: tag})
		s.fields = append(s.fields, field)
	}
	s.standIn = reflect.StructOf(standIn)
	return s
}

// storedFields returns the fields of a struct and those that it promotes, each with its whole index.
func storedFields(t reflect.Type, index []int) (fields []reflect.StructField) {
	for f := range t.Fields() {
		f.Index = slices.Concat(index, f.Index)
		switch {
		case storedAs(f).promotesItsFields:
			fields = append(fields, storedFields(f.Type, f.Index)...)
		case f.IsExported():
			fields = append(fields, f)
		}
	}
	return fields
}

func (s structTranscoder) encode(v reflect.Value) ([]byte, error) {
	standIn := reflect.New(s.standIn)
	for i, f := range s.fields {
		from, to := v.FieldByIndex(f.index), standIn.Elem().Field(i)
		if f.part == nil {
			to.Set(from)
			continue
		}
		encoded, err := f.part.encode(from)
		if err != nil {
			return nil, err
		}
		to.SetBytes(encoded)
	}
	return cborEncoder().Marshal(standIn.Interface())
}

func (s structTranscoder) decode(src []byte, into reflect.Value) error {
	standIn := reflect.New(s.standIn)
	if err := cborDecoder().Unmarshal(src, standIn.Interface()); err != nil {
		return err
	}
	for i, f := range s.fields {
		from, to := standIn.Elem().Field(i), into.FieldByIndex(f.index)
		if f.part == nil {
			to.Set(from)
		} else if err := f.part.decode(from.Bytes(), to); err != nil {
			return err
		}
	}
	return nil
}
