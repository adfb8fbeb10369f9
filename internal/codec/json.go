package codec

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"github.com/fxamacker/cbor/v2"

	"github.com/tine/tine/batch"
)

// JSON renders a stored key or value without its Go type. Bytes become base64,
// floats that JSON lacks become strings such as "NaN", and bytes of a string
// that are not UTF-8 become U+FFFD.
func (s Schema) JSON(stored []byte) (json.RawMessage, error) {
	var tree any
	var err error
	switch s.Encoding {
	case Text:
		tree, err = textTree(s.Type, stored)
	case Tuple:
		tree, _, err = tupleTree(s.Type, stored, textField)
	case Sorted:
		tree, _, err = tupleTree(s.Type, stored, sortedField)
	case CBOR:
		_, err = decodeCBOR(stored, &tree)
		if err == nil && s.Type.hasMessages() {
			tree, err = showMessages(s.Type, tree, nil)
		}
	default:
		return nil, batch.Errorf(batch.ErrMismatch, "the encoding %q is unknown to this release of Tine", s.Encoding)
	}
	var text []byte
	if err == nil {
		text, err = ToJSON(jsonTree(tree))
	}
	if err != nil {
		return nil, batch.Errorf(batch.ErrCorrupt, "stored bytes are no %s: %w", s, err)
	}
	return text, nil
}

func textTree(t Type, text []byte) (any, error) {
	switch t.Kind {
	case kindString:
		return string(text), nil
	case kindBytes:
		return text, nil
	case kindWindow:
		return parseWindow(text)
	case kindFloat:
		return strconv.ParseFloat(string(text), 64)
	default:
		return json.RawMessage(text), nil
	}
}

func textField(t Type, tuple []byte) (tree any, rest []byte, err error) {
	field, rest, err := cutField(tuple)
	if err != nil {
		return nil, nil, err
	}
	tree, err = textTree(t, field)
	return tree, rest, err
}

func sortedField(t Type, tuple []byte) (tree any, rest []byte, err error) {
	r := sortedReader{rest: tuple}
	switch t.Kind {
	case kindString:
		tree = string(r.text())
	case kindBytes:
		tree = r.take(t.Size)
	case kindBool:
		tree = r.int() != 0
	case kindInt:
		tree = r.int()
	case kindUint:
		tree = uint64(r.int())
	case kindFloat:
		tree = r.float()
	case kindTime:
		tree = r.time()
	default:
		tree = batch.Window{Start: r.time(), End: r.time()}
	}
	return tree, r.rest, r.err
}

// tupleTree takes the fields of a key apart, each with scalar.
func tupleTree(t Type, tuple []byte, scalar func(Type, []byte) (any, []byte, error)) (tree any, rest []byte, err error) {
	switch t.Kind {
	case kindStruct:
		fields := make(map[any]any, len(t.Parts))
		for _, p := range t.Parts {
			if fields[p.Name], tuple, err = tupleTree(p.Type, tuple, scalar); err != nil {
				return nil, nil, err
			}
		}
		return fields, tuple, nil
	case kindList:
		if t.Size < 0 || t.Size > batch.MaxKeySize {
			return nil, nil, fmt.Errorf("no key has %d elements", t.Size)
		}
		list := make([]any, t.Size)
		for i := range list {
			if list[i], tuple, err = tupleTree(t.part(0), tuple, scalar); err != nil {
				return nil, nil, err
			}
		}
		return list, tuple, nil
	default:
		return scalar(t, tuple)
	}
}

// jsonTree replaces what encoding/json refuses.
func jsonTree(tree any) any {
	switch v := tree.(type) {
	case map[any]any:
		object := make(map[string]any, len(v))
		for key, value := range v {
			if raw, ok := key.(cbor.ByteString); ok {
				key = base64.StdEncoding.EncodeToString(raw.Bytes())
			}
			object[fmt.Sprint(key)] = jsonTree(value)
		}
		return object
	case []any:
		for i := range v {
			v[i] = jsonTree(v[i])
		}
	case cbor.Tag:
		return jsonTree(v.Content)
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Sprint(v)
		}
	}
	return tree
}
