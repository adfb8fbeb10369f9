package format

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/goccy/go-json"

	"github.com/tine/tine/batch"
)

// JSON decodes each line or message of a source into a T, by the rules and tags of
// encoding/json. Blank ones are passed over. Unlike encoding/json it refuses a lone
// null, which would count as a zero record, and bytes that are not UTF-8, which would
// make different keys equal.
func JSON[T any](texts batch.Source[string]) batch.Source[T] {
	return &source[T]{texts: texts, invalid: checkJSONType[T](), parser: func(cut) parser[T] { return parseJSON[T] }}
}

// checkJSONType refuses a struct that every object would leave empty.
func checkJSONType[T any]() error {
	switch any(new(T)).(type) {
	case json.Unmarshaler, encoding.TextUnmarshaler:
		return nil
	}
	t := reflect.TypeFor[T]()
	if t.Kind() == reflect.Struct && t.NumField() > 0 && !slices.ContainsFunc(reflect.VisibleFields(t), reflect.StructField.IsExported) {
		return fmt.Errorf("%s has no exported field for JSON to fill: begin their names with a capital", t)
	}
	return nil
}

const byteOrderMark = "\ufeff"

var errNotUTF8 = errors.New("it has bytes that are not UTF-8: save or send it as UTF-8")

var shareStrings = []json.DecodeOptionFunc{json.DecodeNoCopyString()}

func parseJSON[T any](_ int, text string, into *T) error {
	// Files that were joined have a mark wherever one began.
	text = strings.TrimSpace(strings.TrimPrefix(text, byteOrderMark))
	switch {
	case text == "":
		return errNoRecord
	case text == "null":
		return errors.New("null is no record")
	case !utf8.ValidString(text):
		return errNotUTF8
	}
	// The library never changes the bytes. Strings share them, as the cells of a CSV row do.
	err := json.UnmarshalWithOption(unsafe.Slice(unsafe.StringData(text), len(text)), into, shareStrings...)
	if err != nil && (text[0] == '[' || strings.ContainsAny(text[len(text)-1:], "{[,")) {
		return fmt.Errorf("%w: each line must be one whole record; `jq -c '.[]'` makes that of an array, and `jq -c .` of indented JSON", err)
	}
	return err
}
