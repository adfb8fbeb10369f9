package batch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Schema describes how keys or values are stored. A store keeps it beside each
// table, so that the table can be read without the program's types, and a
// program whose types no longer fit is refused.
type Schema struct {
	Encoding Encoding `json:"encoding"`
	Type     Type     `json:"type"`
}

// Encoding names a byte format.
type Encoding string

// The encodings.
const (
	// Text is a string's own bytes, or a number or bool as Go prints it.
	Text Encoding = "text"
	// Tuple is a key's fields in order, each as Text after its length as a uvarint.
	Tuple Encoding = "tuple"
	// CBOR is RFC 8949, with structs as maps by field name.
	CBOR Encoding = "cbor"
)

// Type is the shape of a Go type, without the names and pointers that make no
// difference to stored bytes.
type Type struct {
	Kind Kind `json:"kind"`
	// Size is the bits of a number or the length of an array. For a recursive
	// type it is the number of levels up to the type that recurs.
	Size int `json:"size,omitempty"`
	// Name is the name of a type that encodes itself.
	Name string `json:"name,omitempty"`
	// Parts are a struct's fields, a list's element, or a map's key and element.
	Parts []Part `json:"parts,omitempty"`
}

// Part is a type within another.
type Part struct {
	Name string `json:"name,omitempty"`
	Type Type   `json:"type"`
}

// Kind is the class of a [Type].
type Kind string

const (
	kindString    Kind = "string"
	kindBytes     Kind = "bytes"
	kindBool      Kind = "bool"
	kindInt       Kind = "int"
	kindUint      Kind = "uint"
	kindFloat     Kind = "float"
	kindTime      Kind = "time"
	kindWindow    Kind = "window"
	kindStruct    Kind = "struct"
	kindList      Kind = "list"
	kindMap       Kind = "map"
	kindOpaque    Kind = "opaque"
	kindRecursive Kind = "recursive"
)

func (s Schema) String() string { return s.Type.String() }

func (t Type) String() string {
	switch t.Kind {
	case kindInt, kindUint, kindFloat:
		return fmt.Sprint(t.Kind, t.Size)
	case kindBytes:
		return t.brackets() + "byte"
	case kindList:
		return t.brackets() + t.part(0).String()
	case kindMap:
		return fmt.Sprintf("map[%s]%s", t.part(0), t.part(1))
	case kindStruct:
		fields := make([]string, len(t.Parts))
		for i, p := range t.Parts {
			fields[i] = p.Name + " " + p.Type.String()
		}
		return "struct{" + strings.Join(fields, "; ") + "}"
	default:
		return cmp.Or(t.Name, string(t.Kind))
	}
}

// part is zero if a damaged catalog lacks it.
func (t Type) part(i int) Type {
	if i >= len(t.Parts) {
		return Type{}
	}
	return t.Parts[i].Type
}

func (t Type) brackets() string {
	if t.Size == 0 {
		return "[]"
	}
	return fmt.Sprintf("[%d]", t.Size)
}

// Evolve reports whether data stored under s reads whole under next, and returns
// the schema to store from now on. Numbers may widen, and structs in values may
// gain and lose fields. The result still lists lost fields: old rows have them,
// so they must not come back with another type.
func (s Schema) Evolve(next Schema) (Schema, bool) {
	merged, ok := s.Type.evolve(next.Type, s.Encoding == CBOR)
	return Schema{Encoding: s.Encoding, Type: merged}, ok && s.Encoding == next.Encoding
}

func (t Type) evolve(next Type, byName bool) (Type, bool) {
	number := t.Kind == kindInt || t.Kind == kindUint || t.Kind == kindFloat
	widens := number && next.Size > t.Size
	if t.Kind != next.Kind || t.Name != next.Name || (t.Size != next.Size && !widens) {
		return t, false
	}
	if t.Kind == kindStruct && byName {
		return t.evolveFields(next)
	}
	if len(t.Parts) != len(next.Parts) {
		return t, false
	}
	next.Parts = slices.Clone(next.Parts)
	for i, old := range t.Parts {
		merged, ok := old.Type.evolve(next.Parts[i].Type, byName)
		if !ok || old.Name != next.Parts[i].Name {
			return t, false
		}
		next.Parts[i].Type = merged
	}
	return next, true
}

// Count returns the number of types within a type.
func (t Type) Count() (n int) {
	for _, p := range t.Parts {
		n += 1 + p.Type.Count()
	}
	return n
}

func (t Type) has(field string) bool {
	return slices.ContainsFunc(t.Parts, func(p Part) bool { return p.Name == field })
}

// respelt reports whether two names are of one field, as when it gains a json tag.
// Its stored values would read as zeros.
func respelt(a, b string) bool {
	bare := strings.NewReplacer("_", "", "-", "")
	return strings.EqualFold(bare.Replace(a), bare.Replace(b))
}

func (t Type) evolveFields(next Type) (Type, bool) {
	next.Parts = slices.Clone(next.Parts)
	shared := 0
	for _, old := range t.Parts {
		i := slices.IndexFunc(next.Parts, func(p Part) bool { return p.Name == old.Name })
		if i < 0 && slices.ContainsFunc(next.Parts, func(p Part) bool { return respelt(p.Name, old.Name) && !t.has(p.Name) }) {
			return t, false
		}
		if i < 0 {
			next.Parts = append(next.Parts, old)
			continue
		}
		merged, ok := old.Type.evolve(next.Parts[i].Type, true)
		if !ok {
			return t, false
		}
		next.Parts[i].Type = merged
		shared++
	}
	// A struct with no field in common is another type, and would read as zeros.
	return next, shared > 0 || len(t.Parts) == 0
}
