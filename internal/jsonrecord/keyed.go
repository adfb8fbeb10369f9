package jsonrecord

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/goccy/go-json"
)

// KeyedDecoder decodes objects that have a key among their members. A key must be given, whatever its type and tags.
// It is safe for concurrent use.
type KeyedDecoder[T any] struct {
	records *Decoder[T]
	// key has the indexes of the key's fields in the shape of T.
	key []int
	// unset doubts a record in which a field of the key is zero.
	unset probes
}

// NewKeyedDecoder takes a function that points to the key within a record: a field, or an embedded struct of several.
func NewKeyedDecoder[T, K any](key func(*T) *K) (*KeyedDecoder[T], error) {
	d := &KeyedDecoder[T]{records: NewDecoder[T]()}
	record := new(T)
	start := uintptr(unsafe.Pointer(key(record))) - uintptr(unsafe.Pointer(record))
	size := reflect.TypeFor[K]().Size()
	for i, f := range d.records.shape.fields {
		if f.behind == "" && start <= f.offset && f.offset-start+f.typ.Size() <= size && f.typ.Size() > 0 {
			d.key = append(d.key, i)
			d.unset = append(d.unset, isZero(extent{f.offset, f.typ.Size()}))
		}
	}
	if len(d.key) == 0 {
		return nil, fmt.Errorf("the key must point to a field of %s that JSON fills, or to a struct that it embeds", reflect.TypeFor[T]())
	}
	return d, nil
}

// Decode is [Decoder.Decode].
func (d *KeyedDecoder[T]) Decode(text string, into *T) error {
	err := d.records.Decode(text, into)
	if err == nil && !d.unset.doubt(unsafe.Pointer(into)) {
		return nil
	}
	if _, keyErr := d.keyOnly(text); keyErr != nil {
		return keyErr
	}
	return err
}

// DecodeKey fills the key of a zero record. The other members may be missing, or hold anything, and the other fields
// are of no use afterwards.
func (d *KeyedDecoder[T]) DecodeKey(text string, into *T) error {
	if json.UnmarshalWithOption(bytesOf(text), into, shareStrings...) == nil && !d.unset.doubt(unsafe.Pointer(into)) {
		return nil
	}
	object, err := d.keyOnly(text)
	if err != nil {
		return err
	}
	*into = *new(T)
	if err := json.Unmarshal(object, into); err != nil {
		return explain(d.records.shape, object, err)
	}
	return nil
}

// keyOnly returns an object with the members of the key alone, or an error if one of them is missing or null.
func (d *KeyedDecoder[T]) keyOnly(text string) (object []byte, err error) {
	in := inspectors.Get().(*inspector)
	defer inspectors.Put(in)
	defer in.reset(nil)
	in.reset(bytesOf(text))
	if first, err := in.tokens.ReadToken(); err != nil || first.Kind() != '{' {
		return nil, errors.New("it is no object")
	}
	s, absent := d.records.shape, slices.Clone(d.key)
	object = []byte{'{'}
	for in.tokens.PeekKind() != '}' {
		name, err := in.tokens.ReadValue()
		if err != nil {
			return nil, err
		}
		i := s.find(unquote(name))
		withName := append(append(object, name...), ':')
		value, err := in.tokens.ReadValue()
		if err != nil {
			return nil, err
		}
		if !slices.Contains(d.key, i) || value.Kind() == 'n' || s.fields[i].quoted && string(value) == `"null"` {
			continue
		}
		object = append(append(withName, value...), ',')
		absent = slices.DeleteFunc(absent, func(field int) bool { return field == i })
	}
	if len(absent) > 0 {
		return nil, fmt.Errorf("it lacks its key: %s is missing or null", subject([]string{s.fields[absent[0]].name}))
	}
	object[len(object)-1] = '}'
	return object, nil
}
