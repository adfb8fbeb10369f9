package jsonrecord

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	// This library does two things that the docs promise and the other two cannot. Its tokens come with their
	// path, by which an error names its field. And for the sinks and multilang, its encoder refuses a string
	// that is not UTF-8, where theirs replace the bytes. It is the source of Go's encoding/json/v2.
	"github.com/go-json-experiment/json/jsontext"
)

// inspector checks a JSON text against the shape of its record, token by token.
type inspector struct {
	tokens jsontext.Decoder
	input  bytes.Buffer
	// explaining looks for the value that the library refused, and for no other fault.
	explaining bool
}

var inspectors = sync.Pool{New: func() any { return new(inspector) }}

// lenientOptions make the tokenizer accept what the decoding library accepts.
var lenientOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func (in *inspector) reset(data []byte) {
	in.input = *bytes.NewBuffer(data) // The tokens are read from this without a copy.
	in.tokens.Reset(&in.input, lenientOptions...)
}

// inspect applies the rules to a text that the library has decoded.
func inspect(s *shape, data []byte) error {
	in := inspectors.Get().(*inspector)
	defer inspectors.Put(in)
	defer in.reset(nil)
	in.reset(data)
	record := s.pointee()
	filled, err := in.value(record, false)
	if err == nil && !filled && record.mustBeFilled() {
		return errFillsNothing(record)
	}
	return err
}

// value reads the next value, and reports whether that puts anything in the record.
func (in *inspector) value(s *shape, quoted bool) (filled bool, err error) {
	target := s.pointee()
	switch next := in.tokens.PeekKind(); {
	case next == '{' && target.kind == kindStruct:
		filled, err = in.object(target)
		return filled || s.kind == kindPointer, err
	case next == '{' && target.kind == kindMap, next == '[' && (target.kind == kindSlice || target.kind == kindArray):
		return true, in.elements(target)
	}
	raw, err := in.tokens.ReadValue()
	switch {
	case err != nil:
		return false, err
	case in.explaining:
		return true, in.decodeAlone(s, quoted, raw)
	case quoted && raw.Kind() == '"' && (target.kind == kindInteger || target.kind == kindFloat):
		return in.quotedNumber(raw)
	}
	return raw.Kind() != 'n', nil
}

func (in *inspector) quotedNumber(raw jsontext.Value) (filled bool, err error) {
	text := unquote(raw)
	if text == "null" { // The library takes it for null.
		return false, nil
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && !finite(f) {
		return false, errValue(in.path(), raw, "it takes a finite number")
	}
	return true, nil
}

// presence is what an object has for a field. Of several members for one field, the greatest counts.
type presence uint8

const (
	missing presence = iota
	null
	given
)

func (in *inspector) object(s *shape) (filled bool, err error) {
	var room [32]presence
	has := slices.Grow(room[:0], len(s.fields))[:len(s.fields)]
	if _, err := in.tokens.ReadToken(); err != nil {
		return false, err
	}
	for in.tokens.PeekKind() != '}' {
		name, err := in.tokens.ReadValue()
		if err != nil {
			return false, err
		}
		i := s.find(unquote(name))
		if i < 0 {
			if _, err := in.tokens.ReadValue(); err != nil {
				return false, err
			}
			continue
		}
		f := &s.fields[i]
		isObject := in.tokens.PeekKind() == '{'
		fills, err := in.value(f.shape, f.quoted)
		if err != nil {
			return false, err
		}
		has[i] = max(has[i], null)
		if fills || isObject {
			has[i] = given
		}
		filled = filled || fills || f.optional || f.shape.kind == kindPointer
	}
	if _, err := in.tokens.ReadToken(); err != nil || in.explaining {
		return false, err
	}
	return filled, in.checkPresence(s, has)
}

func (in *inspector) checkPresence(s *shape, has []presence) error {
	for i := range s.fields {
		if f := &s.fields[i]; has[i] != given && f.required() && s.exists(f.behind, has) {
			return errAbsent(in.path(), f, has[i])
		}
	}
	return nil
}

// exists reports whether an object makes the library allocate an embedded pointer, by naming any field behind it.
func (s *shape) exists(pointer string, has []presence) bool {
	if pointer == "" {
		return true
	}
	for i := range s.fields {
		if has[i] != missing && strings.HasPrefix(s.fields[i].behind, pointer) {
			return true
		}
	}
	return false
}

// elements reads the array or object of a slice, an array or a map.
func (in *inspector) elements(s *shape) error {
	if _, err := in.tokens.ReadToken(); err != nil {
		return err
	}
	n := 0
	for ; in.tokens.PeekKind() != ']' && in.tokens.PeekKind() != '}'; n++ {
		if s.kind == kindMap {
			if _, err := in.tokens.ReadValue(); err != nil {
				return err
			}
		}
		isNull := in.tokens.PeekKind() == 'n'
		if _, err := in.value(s.elem, false); err != nil {
			return err
		}
		if isNull && !in.explaining && s.elem.required() {
			return fmt.Errorf("%s is null: give it a value, or make the elements pointers", subject(in.path()))
		}
	}
	if _, err := in.tokens.ReadToken(); err != nil {
		return err
	}
	if s.kind == kindArray && !in.explaining && n != s.typ.Len() {
		return fmt.Errorf("%s has %d elements: give it %d, or make it a slice", subject(in.path()), n, s.typ.Len())
	}
	return nil
}

// path leads to the value that was read last.
func (in *inspector) path() []string { return slices.Collect(in.tokens.StackPointer().Tokens()) }

// unquote returns the text of a JSON string, which is of use until the next value is read.
func unquote(raw jsontext.Value) string {
	text := raw[1 : len(raw)-1]
	if bytes.IndexByte(text, '\\') >= 0 {
		text, _ = jsontext.AppendUnquote(nil, raw) // Half of a surrogate pair becomes U+FFFD, as in the library.
	}
	return unsafe.String(unsafe.SliceData(text), len(text))
}
