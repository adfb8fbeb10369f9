package codec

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
	// ListsRemoved says that [Type.Removed] is complete. Early releases did not write it.
	ListsRemoved bool `json:"lists_removed,omitempty"`
}

// Encoding names a byte format.
type Encoding string

// The encodings.
const (
	// Text is a string's own bytes, or a number or bool as Go prints it.
	Text Encoding = "text"
	// Tuple is a key's fields in order, each as Text after its length as a uvarint.
	Tuple Encoding = "tuple"
	// Sorted is a key's fields in order, each in a form that sorts as its values do.
	Sorted Encoding = "sorted"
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
	// Name is the name of a type that encodes itself, or the full name of a Protobuf message.
	Name string `json:"name,omitempty"`
	// Files is the encoded FileDescriptorSet that defines a message.
	Files []byte `json:"files,omitempty"`
	// Parts are a struct's fields, a list's element, or a map's key and element.
	Parts []Part `json:"parts,omitempty"`
	// Removed names the fields whose data a struct has given up.
	Removed []string `json:"removed,omitempty"`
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
	kindMessage   Kind = "protobuf"
	kindRecursive Kind = "recursive"
)

// String returns the schema's type in Go's syntax.
func (s Schema) String() string { return s.Type.String() }

// String returns the type in Go's syntax.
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

// part returns the type of part i, or the zero Type if a damaged catalog lacks it.
func (t Type) part(i int) Type {
	if i < 0 || i >= len(t.Parts) {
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

// field returns the index of a struct's field, or -1.
func (t Type) field(name string) int {
	return slices.IndexFunc(t.Parts, func(p Part) bool { return p.Name == name })
}
