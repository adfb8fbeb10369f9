// Package text gives arguments, keys and rows the form that [query.Service] describes.
package text

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/query"
)

// Parse reads an argument or a key. It refuses what it would have to ignore, such as a misspelt field.
func Parse[T any](text string) (value T, err error) {
	v := reflect.ValueOf(&value).Elem()
	switch custom, ok := any(&value).(encoding.TextUnmarshaler); {
	case ok:
		err = custom.UnmarshalText([]byte(text))
	case v.Kind() == reflect.String:
		v.SetString(text)
	case text == "" && v.Kind() == reflect.Struct:
	case (v.CanInt() || v.CanUint()) && !strings.Contains(text, "null") && json.Unmarshal([]byte(text), &value) == nil:
		// An integer has no fields to misspell, so it needs no decoder of its own, which costs more than a lookup.
	default:
		err = parseJSON(text, &value)
		var members []json.RawMessage
		if err == nil && v.Kind() == reflect.Array && json.Unmarshal([]byte(text), &members) == nil && len(members) > v.Len() {
			err = errors.New("it is too long")
		}
	}
	if err != nil {
		return value, batch.Errorf(query.ErrArgument, "cannot read %.100q: %.300w. Expected: %s", text, rewordError(err), Form[T]())
	}
	return value, nil
}

func parseJSON[T any](text string, into *T) error {
	if trimmed := strings.TrimSpace(text); trimmed == "" || trimmed == "null" {
		return errors.New("it has no value")
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("more follows the JSON value")
	}
	return nil
}

// Format is the inverse of [Parse].
func Format[T any](value T) (string, error) {
	var data []byte
	var err error
	switch custom, ok := any(&value).(encoding.TextMarshaler); {
	case ok:
		data, err = custom.MarshalText()
	case reflect.TypeFor[T]().Kind() == reflect.String:
		return reflect.ValueOf(value).String(), nil
	default:
		data, err = json.Marshal(&value)
	}
	return string(data), batch.Mark(query.ErrArgument, err)
}

// JSON renders a result. One that encoding/json refuses, as it does NaN, is rendered
// as `tine state dump` would.
func JSON[T any](result T) (json.RawMessage, error) {
	var pointer any = &result
	if held, ok := pointer.(*any); ok {
		pointer = *held // Only its own type tells whether it has Protobuf messages.
	}
	text, refusal := codec.ToJSON(pointer)
	if refusal == nil {
		return text, nil
	}
	codec, err := codec.New[T]()
	if err != nil {
		return nil, refusal
	}
	stored, err := codec.Append(nil, &result)
	if err != nil {
		return nil, refusal
	}
	return codec.Schema().JSON(stored)
}

// Row is a row of a scan or a change, as JSON has it.
type Row[K comparable, V any] struct {
	Key     K    `json:"key"`
	Value   *V   `json:"value,omitempty"`
	Deleted bool `json:"deleted,omitempty"`
	// Exact is the encoded key, if that has text that is not UTF-8, which JSON cannot hold.
	Exact []byte `json:"key_base64,omitempty"`
}

// NewRow returns the row of a change.
func NewRow[K comparable, V any](keys *codec.KeyCodec[K], c query.Change[K, V]) Row[K, V] {
	row := Row[K, V]{Key: c.Key, Deleted: c.Deleted}
	if !c.Deleted {
		row.Value = &c.Value
	}
	if encoded := keys.Bytes(&c.Key, new([]byte)); !utf8.Valid(encoded) {
		if text, _ := json.Marshal(c.Key); HasReplacement(text) {
			row.Exact = encoded
		}
	}
	return row
}

// HasReplacement reports whether JSON text has U+FFFD, which stands for bytes that are
// not UTF-8. Whether encoding/json escapes it depends on the release of Go.
func HasReplacement(text []byte) bool {
	return bytes.Contains(text, []byte(`\ufffd`)) || bytes.Contains(text, []byte("\ufffd"))
}

// Change is the inverse of [NewRow].
func (r Row[K, V]) Change() (query.Change[K, V], error) {
	c := query.Change[K, V]{Key: r.Key, Deleted: r.Deleted}
	if r.Value != nil {
		c.Value = *r.Value
	}
	if r.Exact == nil {
		return c, nil
	}
	keys, err := codec.NewKeyCodec[K]()
	if err == nil {
		err = keys.Decode(r.Exact, &c.Key)
	}
	return c, err
}
