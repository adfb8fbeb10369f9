package format

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/jsonrecord"
)

// JSON decodes each line or message of a source into a T, by the rules and tags of
// encoding/json. Blank ones are passed over. Unlike encoding/json, it lets nothing that
// was never sent count as zero. These are bad records:
//
//   - A number or a time that is missing or null, at any depth, unless its field is a
//     pointer or is tagged omitempty or omitzero. A struct with an UnmarshalJSON or
//     UnmarshalText method is taken for such a value.
//   - An object that fills no field, and a lone null.
//   - NaN or an infinity in quotes, and the wrong number of elements for a Go array.
//   - Bytes that are not UTF-8, which would make different keys equal.
func JSON[T any](texts batch.Source[string]) batch.Source[T] {
	parse := jsonParser[T]()
	return &source[T]{texts: texts, invalid: checkJSONType[T](), parser: func(cut) parser[T] { return parse }}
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

func jsonParser[T any]() parser[T] {
	decoder := jsonrecord.NewDecoder[T]()
	kind := reflect.TypeFor[T]().Kind()
	isList := kind == reflect.Slice || kind == reflect.Array
	return func(_ int, text string, into *T) error {
		text = jsonrecord.Trim(text)
		if text == "" {
			return errNoRecord
		}
		err := decoder.Decode(text, into)
		if err != nil && (text[0] == '[' && !isList || strings.ContainsAny(text[len(text)-1:], "{[,")) {
			return fmt.Errorf("%w: each line must be one whole record; "+
				"`jq -c '.[]'` makes that of an array, and `jq -c .` of indented JSON", err)
		}
		return err
	}
}
