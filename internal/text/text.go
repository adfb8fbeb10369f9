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
	default:
		err = parseJSON(text, &value)
	}
	if err != nil {
		return value, batch.Errorf(query.ErrArgument, "%.100q is no %s: %.300w", text, v.Type(), err)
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

// JSON renders a result.
func JSON[T any](result T) (json.RawMessage, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(&result)
	return bytes.TrimSpace(out.Bytes()), err
}

// Row is a row of a scan or a change, as JSON has it.
type Row[K comparable, V any] struct {
	Key     K    `json:"key"`
	Value   *V   `json:"value,omitempty"`
	Deleted bool `json:"deleted,omitempty"`
	// Exact is a string key that is not UTF-8, which JSON cannot hold.
	Exact []byte `json:"key_base64,omitempty"`
}

// NewRow returns the row of a change.
func NewRow[K comparable, V any](c query.Change[K, V]) Row[K, V] {
	row := Row[K, V]{Key: c.Key, Deleted: c.Deleted}
	if !c.Deleted {
		row.Value = &c.Value
	}
	if key := reflect.ValueOf(c.Key); key.Kind() == reflect.String && !utf8.ValidString(key.String()) {
		row.Exact = []byte(key.String())
	}
	return row
}

// Change is the inverse of [NewRow].
func (r Row[K, V]) Change() query.Change[K, V] {
	c := query.Change[K, V]{Key: r.Key, Deleted: r.Deleted}
	if r.Value != nil {
		c.Value = *r.Value
	}
	if key := reflect.ValueOf(&c.Key).Elem(); r.Exact != nil && key.Kind() == reflect.String {
		key.SetString(string(r.Exact))
	}
	return c
}
