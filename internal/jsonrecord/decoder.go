package jsonrecord

import (
	"errors"
	"reflect"
	"strings"
	"unicode/utf8"
	"unsafe"

	// Decoding is most of the work on a record of JSON. This library takes a tenth of the CPU time of
	// encoding/json for it, and under a third of that of go-json-experiment: see BenchmarkLibraries.
	"github.com/goccy/go-json"
)

// ErrNotUTF8 refuses bytes that encoding/json would replace, which would make different keys equal.
var ErrNotUTF8 = errors.New("it has bytes that are not UTF-8: save or send it as UTF-8")

var shareStrings = []json.DecodeOptionFunc{json.DecodeNoCopyString()}

// ByteOrderMark may start any line, since files that were joined have one wherever one began.
const ByteOrderMark = "\ufeff"

// Trim returns a line without a byte order mark or space around it.
func Trim(line string) string { return strings.TrimSpace(strings.TrimPrefix(line, ByteOrderMark)) }

// Decoder decodes records of one type. It is safe for concurrent use.
type Decoder[T any] struct {
	shape  *shape
	screen *screen
}

// NewDecoder studies a type, so that its records need no reflection.
func NewDecoder[T any]() *Decoder[T] {
	s := shapes{}.of(reflect.TypeFor[T]())
	return &Decoder[T]{shape: s, screen: newScreen(s)}
}

// bytesOf does not copy a text. Neither library changes the bytes.
func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// Decode fills a zero record from one JSON value with no space around it. The record's
// strings share the text. After an error the record holds nothing of use.
func (d *Decoder[T]) Decode(text string, into *T) error {
	data := bytesOf(text)
	switch {
	case text == "null":
		return errors.New("null is no record")
	case !isASCII(data) && !utf8.Valid(data):
		return ErrNotUTF8
	}
	d.screen.mark(unsafe.Pointer(into))
	if err := json.UnmarshalWithOption(data, into, shareStrings...); err != nil {
		return explain(d.shape, data, err)
	}
	if d.screen.doubts(text, unsafe.Pointer(into)) {
		return inspect(d.shape, data)
	}
	return nil
}
