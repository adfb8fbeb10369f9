package state

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
)

// problem names a recorded type that is too garbled to read any value by, or returns "".
func (c Catalog) problem() string {
	for _, kind := range []Kind{Values, Events, Output} {
		for _, name := range c.Names(kind) {
			schemas := map[Kind][]codec.Schema{
				Values: {c.Tables[name].Key, c.Tables[name].Value},
				Events: {c.Inboxes[name]},
				Output: {c.Sinks[name].Record},
			}[kind]
			if entry := c.Tables[name].Entry; kind == Values && entry != nil {
				schemas = append(schemas, *entry)
			}
			for _, s := range schemas {
				if !slices.Contains([]codec.Encoding{codec.Text, codec.Tuple, codec.Sorted, codec.CBOR}, s.Encoding) || !validType(s.Type) {
					return "the type of " + TableID{kind, name}.String() + " is garbled, or of a newer release of Tine"
				}
			}
		}
	}
	return ""
}

func validType(t codec.Type) bool {
	parts := map[codec.Kind]int{"list": 1, "map": 2, "struct": len(t.Parts)}[t.Kind]
	return t.Kind != "" && t.Size >= 0 && t.Size <= batch.MaxValueSize && len(t.Parts) == parts &&
		!slices.ContainsFunc(t.Parts, func(p codec.Part) bool { return !validType(p.Type) })
}

// conforms reports whether stored bytes are of a type, as far as that shows without the program.
func conforms(s codec.Schema, stored []byte) bool {
	if s.Encoding == codec.Text {
		switch s.Type.Kind {
		case "string":
			return true
		case "int", "uint", "float":
			return isNumber(s.Type, string(stored))
		}
	}
	text, err := s.JSON(stored)
	if err != nil {
		return false
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(&tree) != nil || matchesType(s.Type, tree) // It fails only for a depth that CBOR allows.
}

func isNumber(t codec.Type, text string) bool {
	var err error
	switch t.Kind {
	case "int":
		_, err = strconv.ParseInt(text, 10, t.Size)
	case "uint":
		_, err = strconv.ParseUint(text, 10, t.Size)
	default:
		_, err = strconv.ParseFloat(text, 64)
	}
	return err == nil
}

// matchesType compares decoded JSON with a type. A null is a nil pointer, and a field may be absent.
func matchesType(t codec.Type, tree any) bool {
	numeric := t.Kind == "int" || t.Kind == "uint" || t.Kind == "float"
	if !numeric && !slices.Contains([]codec.Kind{"string", "bool", "time", "list", "map", "struct"}, t.Kind) {
		return true // It has an encoding of its own, or recurs.
	}
	switch v := tree.(type) {
	case bool:
		return t.Kind == "bool"
	case json.Number:
		return numeric && isNumber(t, string(v))
	case string:
		return t.Kind == "string" || t.Kind == "time" || t.Kind == "float" && isNumber(t, v)
	case []any:
		return t.Kind == "list" && !slices.ContainsFunc(v, func(item any) bool { return !matchesType(t.Parts[0].Type, item) })
	case map[string]any:
		for name, item := range v {
			// A struct's type still lists the fields that it has lost.
			part := slices.IndexFunc(t.Parts, func(p codec.Part) bool { return p.Name == name })
			if t.Kind == "map" {
				part = 1
			}
			if part < 0 || !matchesType(t.Parts[part].Type, item) {
				return false
			}
		}
		return t.Kind == "map" || t.Kind == "struct"
	}
	return true
}
