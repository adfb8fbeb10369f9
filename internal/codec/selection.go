package codec

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tine/tine/batch"
)

// Selection is a set of encoded keys. It is made from a [Schema], so it needs none of a program's types.
type Selection struct {
	// Prefix is how the keys begin. Whole says that it is the one key.
	Prefix []byte `json:"prefix"`
	Whole  bool   `json:"whole,omitempty"`
	// Text, if set, is how the first field of a tuple begins. Its length comes before it, so such keys have no common prefix.
	Text []byte `json:"text,omitempty"`
	// Shard is set if all the keys are in one.
	Shard *batch.Shard `json:"shard,omitempty"`
}

// Has reports whether a key is selected.
func (s Selection) Has(key []byte) bool {
	switch {
	case s.Whole:
		return bytes.Equal(key, s.Prefix)
	case s.Text != nil:
		field, _, _ := cutField(key)
		return bytes.HasPrefix(field, s.Text)
	}
	return bytes.HasPrefix(key, s.Prefix)
}

// leaves lists the scalars of a key's type, in order.
func (t Type) leaves() (all []Type) {
	switch t.Kind {
	case kindStruct:
		for _, p := range t.Parts {
			all = append(all, p.Type.leaves()...)
		}
		return all
	case kindList:
		return slices.Repeat(t.part(0).leaves(), min(max(t.Size, 0), batch.MaxKeySize))
	}
	return []Type{t}
}

// Windowed reports whether the keys are tuples that end in a window.
func (s Schema) Windowed() bool {
	leaves := s.Type.leaves()
	return s.Encoding == Tuple && len(leaves) > 0 && leaves[len(leaves)-1].Kind == kindWindow
}

// WindowOf returns the bytes of the window of an encoded key that ends in one. They are its start and its end, for [ReadTime].
func WindowOf(key []byte) []byte { return key[len(key)-batch.PlaceSize-windowSize:][:windowSize] }

// SetWindow gives such a key another window, in Unix microseconds. Its shard stays the same.
func SetWindow(key []byte, start, end int64) { AppendTime(AppendTime(WindowOf(key)[:0], start), end) }

// selectFields selects the key that has some fields, or with prefix all that begin with them. A key needs no last field
// that is a window.
func (s Schema) selectFields(fields [][]byte, prefix bool) (sel Selection, _ error) {
	all := len(s.Type.leaves())
	needed := all
	if s.Windowed() {
		needed--
	}
	switch {
	case len(fields) < needed && !prefix:
		return sel, errors.New("it lacks a field: give them all, or else select by prefix")
	case len(fields) == 0 && prefix:
		return sel, errors.New("an empty prefix would select all: drop the table instead")
	case s.Encoding != Tuple:
		sel.Prefix = fields[0]
	default:
		for _, field := range fields {
			sel.Prefix = append(binary.AppendUvarint(sel.Prefix, uint64(len(field))), field...)
		}
	}
	sel.Whole = len(fields) == all
	switch {
	case sel.Whole && s.Windowed():
		sel.Shard = new(batch.ShardOf(sel.Prefix[:len(sel.Prefix)-windowSize-1]))
		sel.Prefix = sel.Shard.Place(sel.Prefix)
	case len(fields) >= needed:
		sel.Shard = new(batch.ShardOf(sel.Prefix))
	}
	return sel, nil
}

// selectText selects the keys whose first field is a string that begins with some text.
func (s Schema) selectText(text []byte) (Selection, error) {
	switch leaves := s.Type.leaves(); {
	case len(text) == 0:
		return s.selectFields(nil, true)
	case len(leaves) == 0 || leaves[0].Kind != kindString:
		return Selection{}, errors.New("a prefix is the start of a string, or the first fields of a struct")
	case s.Encoding == Tuple:
		return Selection{Text: text}, nil
	}
	return Selection{Prefix: text}, nil
}

// Select returns the keys that a value of another codec names. Its fields must be of the kinds of the first of the schema's.
// As a prefix, a string is the start of one.
func (s Schema) Select(c *Key, key unsafe.Pointer, prefix bool) (Selection, error) {
	leaves := s.Type.leaves()
	var fields [][]byte
	for i, l := range c.leaves {
		if i >= len(leaves) || l.typ.Kind != leaves[i].Kind || l.typ.Kind == kindBytes && l.typ.Size != leaves[i].Size {
			return Selection{}, fmt.Errorf("the keys are of type %s, and this is a %s", s, c.schema)
		}
		fields = append(fields, l.append([]byte{}, unsafe.Add(key, l.offset)))
	}
	if prefix && c.schema.Encoding != Tuple {
		return s.selectText(fields[0])
	}
	return s.selectFields(fields, prefix)
}

// Parse returns the keys that some text names. That is as [Schema.JSON] shows a key, but a string by itself has no quotes.
// A key with a window may be given as the field before that.
func (s Schema) Parse(text string, prefix bool) (Selection, error) {
	t := s.Type
	var members map[string]json.RawMessage
	isObject := json.Unmarshal([]byte(text), &members) == nil && members != nil
	if s.Windowed() && len(t.Parts) == 2 && t.Kind == kindStruct && takeMember(members, t.Parts[0].Name) == nil {
		t = t.part(0)
	}
	p := keyParser{}
	var err error
	switch tuple := t.Kind == kindStruct || t.Kind == kindList; {
	case prefix && (!tuple || !isObject && !json.Valid([]byte(text))):
		return s.selectText([]byte(text))
	case tuple || t.Kind == kindWindow:
		err = p.parse(t, []byte(text))
	default:
		err = p.scalar(t, text)
	}
	if err != nil {
		return Selection{}, fmt.Errorf("%.100q is no %s: %w", text, t, err)
	}
	return s.selectFields(p.fields, prefix)
}

// keyParser gathers the first fields of a key from JSON.
type keyParser struct {
	fields [][]byte
	ended  bool // A field has been left out.
}

func takeMember(members map[string]json.RawMessage, name string) json.RawMessage {
	for given, value := range members {
		if strings.EqualFold(given, name) {
			delete(members, given)
			return value
		}
	}
	return nil
}

// parse takes nil for a part that is left out.
func (p *keyParser) parse(t Type, text json.RawMessage) (err error) {
	switch {
	case text == nil:
		p.ended = p.ended || len(t.leaves()) > 0
		return nil
	case t.Kind == kindStruct:
		var members map[string]json.RawMessage
		err = json.Unmarshal(text, &members)
		for i := 0; i < len(t.Parts) && err == nil; i++ {
			err = p.parse(t.part(i), takeMember(members, t.Parts[i].Name))
		}
		for name := range members {
			return errors.Join(err, fmt.Errorf("it has no field %.100q", name))
		}
		return err
	case t.Kind == kindList:
		var elements []json.RawMessage
		err = json.Unmarshal(text, &elements)
		if len(elements) > t.Size {
			return fmt.Errorf("it has only %d elements", t.Size)
		}
		for i := 0; i < len(elements) && err == nil; i++ {
			err = p.parse(t.part(0), elements[i])
		}
		p.ended = p.ended || len(elements) < t.Size
		return err
	case t.Kind == kindString || t.Kind == kindBytes && text[0] == '"':
		var unquoted *string
		if json.Unmarshal(text, &unquoted) != nil || unquoted == nil {
			return fmt.Errorf("%.100s is no string", text)
		}
		return p.scalar(t, *unquoted)
	}
	return p.scalar(t, string(text))
}

func (p *keyParser) scalar(t Type, text string) (err error) {
	if p.ended {
		return errors.New("a field is left out before one that is given")
	}
	field := []byte(text)
	switch t.Kind {
	case kindInt:
		var n int64
		n, err = strconv.ParseInt(text, 10, t.Size)
		field = strconv.AppendInt(nil, n, 10)
	case kindUint:
		var n uint64
		n, err = strconv.ParseUint(text, 10, t.Size)
		field = strconv.AppendUint(nil, n, 10)
	case kindBool:
		var b bool
		b, err = strconv.ParseBool(text)
		field = strconv.AppendBool(nil, b)
	case kindBytes:
		field, err = parseBytes(text, t.Size)
	case kindWindow:
		var w batch.Window
		if err = json.Unmarshal(field, &w); err == nil && (w.Start.IsZero() || w.End.IsZero()) {
			err = errors.New("a window needs its start and its end")
		}
		field = windowScalar().append(nil, unsafe.Pointer(&w))
	}
	p.fields = append(p.fields, field)
	return err
}

// parseBytes takes base64, a JSON list, or hexadecimal digits as in a UUID.
func parseBytes(text string, size int) ([]byte, error) {
	if field, err := hex.DecodeString(strings.ReplaceAll(text, "-", "")); err == nil && len(field) == size {
		return field, nil
	}
	field, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		err = json.Unmarshal([]byte(text), &field)
	}
	if err != nil || len(field) != size {
		return nil, fmt.Errorf("give %d bytes, in base64 or hexadecimal", size)
	}
	return field, nil
}
