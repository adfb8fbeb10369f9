package operator

import (
	"encoding/base64"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/sanity-io/litter"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
)

// failedInput is the input of a call that has failed.
type failedInput struct {
	// record is one record, which came by an input of its step. keyed says that it is a pair whose key is to be shown apart.
	record Records
	input  int
	keyed  bool
	// text stands for a record that did not decode. onlyShown says that the step cannot be given the record again.
	text      string
	onlyShown bool
}

// failed returns record i as the input of a step that has only one.
func (r Records) failed(i int, keyed bool) failedInput {
	return failedInput{record: r.part(i, i+1), keyed: keyed}
}

// An error may quote a whole record, which the letter has anyway.
const maxErrorText = 4 << 10

// letter returns the dead letter. If it is to be kept, it has the record's stored form too.
func (f failedInput) letter(step string, err error, kept bool) batch.KeptLetter {
	l := batch.KeptLetter{DeadLetter: batch.DeadLetter{Step: step, Record: f.text, Error: err.Error()}}
	if len(l.Error) > maxErrorText {
		l.Error = strings.ToValidUTF8(l.Error[:maxErrorText], "") + "..."
	}
	if f.record.n > 0 {
		value := reflect.NewAt(f.record.typ.reflected, f.record.data).Elem()
		if f.keyed {
			l.Key, l.Record = show(value.Field(0)), show(value.Field(1))
		} else {
			l.Record = show(value)
		}
	}
	l.RecordBase64, l.KeyBase64 = base64Unless(l.Record), base64Unless(l.Key)
	if kept && f.record.n > 0 && !f.onlyShown {
		l.Input = encodeInput(f.record, f.input)
	}
	return l
}

// base64Unless returns "" for text that JSON can carry.
func base64Unless(text string) string {
	if utf8.ValidString(text) {
		return ""
	}
	return base64.StdEncoding.EncodeToString([]byte(text))
}

// show renders a value as [batch.DeadLetter] describes.
func show(value reflect.Value) string {
	record := value.Interface()
	switch r := record.(type) {
	case string:
		return r
	case []byte:
		return string(r)
	case struct{}:
		return ""
	case interface{ stamped() }:
		return show(value.Field(1))
	}
	if _, err := codec.NewValue(value.Type()); err == nil {
		// JSON has that escape for bytes that are not UTF-8.
		if text, err := codec.ToJSON(record); err == nil && !strings.Contains(string(text), `\ufffd`) {
			return string(text)
		}
	}
	return litter.Options{Compact: true, StripPackageNames: true, FormatTime: true, FieldFilter: isOwn}.Sdump(record)
}

// isOwn is false for a field that points to a struct with a lock, such as a client or a cache. That is no part of
// the record, and other goroutines may be changing it.
func isOwn(_ reflect.StructField, field reflect.Value) bool {
	if field.Kind() == reflect.Interface {
		field = field.Elem()
	}
	if field.Kind() != reflect.Pointer || field.Type().Elem().Kind() != reflect.Struct {
		return true
	}
	for f := range field.Type().Elem().Fields() {
		if f.Type.PkgPath() == "sync" {
			return false
		}
	}
	return true
}
