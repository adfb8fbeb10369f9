package text

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/tine/tine/internal/codec"
)

// Fields returns how many fields of a key the text of a prefix gives, as [query.Range] counts them.
func Fields(prefix string, key codec.Schema) (n int) {
	switch {
	case key.Type.Kind == "string":
		return 0
	case key.Encoding != codec.Tuple:
		return 1
	}
	var tree any
	_ = json.Unmarshal([]byte(prefix), &tree) // Invalid JSON has no fields.
	left := scalars(tree)
	for _, field := range fieldsOf(key.Type) {
		if left <= 0 {
			break
		}
		n++
		switch field.Kind {
		case "window":
			left -= 2
		case "bytes":
			left -= field.Size
		default:
			left--
		}
	}
	return n
}

// HasWindow reports whether a key is a window, or has one.
func HasWindow(key codec.Schema) bool {
	return slices.ContainsFunc(fieldsOf(key.Type), func(field codec.Type) bool { return field.Kind == "window" })
}

func fieldsOf(t codec.Type) (fields []codec.Type) {
	if t.Kind != "struct" && t.Kind != "list" {
		return []codec.Type{t}
	}
	for _, part := range t.Parts {
		fields = append(fields, fieldsOf(part.Type)...)
	}
	return slices.Repeat(fields, max(1, t.Size))
}

// scalars counts the strings, numbers and bools in JSON, apart from the names of members.
func scalars(tree any) (n int) {
	switch v := tree.(type) {
	case nil:
	case map[string]any:
		return scalars(slices.Collect(maps.Values(v)))
	case []any:
		for _, member := range v {
			n += scalars(member)
		}
	default:
		n = 1
	}
	return n
}
