package text

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/jsonrecord"
	"github.com/tine/tine/query"
)

const (
	// maxEvents bounds the time that a post takes, since each byte of its body can be an event.
	maxEvents = 250_000
	// maxEventText bounds the memory that decoding one event takes.
	maxEventText = 4 << 20
)

var (
	errTooMany = batch.Errorf(batch.ErrTooLarge, "a request has at most %d events: send them in several", maxEvents)
	errTooLong = batch.Errorf(batch.ErrTooLarge, "its text is over the limit of %d MiB", maxEventText>>20)
)

// Events reads the events of a post, each with its id, by the rules of [jsonrecord]. Unlike an
// argument, an event may have members that its type lacks, since agents add their own.
// It decodes one at a time, anew for each loop, and ends at the first error.
func Events[T any](p query.Post) iter.Seq2[batch.Pair[string, T], error] {
	body, err := withoutBOM(p.Body)
	if (p.ID == "") == (p.IDField == "") {
		err = errors.New("events need ids, so that a request can be sent again: " +
			"give either the header Idempotency-Key, or ?id=MEMBER for an id in each event")
	}
	decoder := decoderOf[T]()
	kind := reflect.TypeFor[T]().Kind()
	return func(yield func(batch.Pair[string, T], error) bool) {
		var none batch.Pair[string, T]
		if err != nil {
			yield(none, batch.Mark(query.ErrArgument, err))
			return
		}
		number := 0
		err := split(body, kind, func(text []byte) error {
			number++
			if number > maxEvents {
				return errTooMany
			}
			e, err := event(decoder, text, kind, p.IDField)
			if err != nil {
				return fmt.Errorf("event %d: %.300w", number, err)
			}
			if p.ID != "" {
				e.Key = eventID(p.ID, number)
			}
			if !yield(e, nil) {
				return errStopped
			}
			return nil
		})
		if syntax, ok := errors.AsType[syntaxError](err); ok {
			err = fmt.Errorf("event %d is no JSON: %w", number+1, syntax.error)
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(none, batch.Mark(query.ErrArgument, err))
		}
	}
}

var errStopped = errors.New("the loop has ended")

// syntaxError is text that cannot be split into events.
type syntaxError struct{ error }

// withoutBOM strips a byte-order mark. It copies the body only to convert it from UTF-16.
func withoutBOM(body []byte) ([]byte, error) {
	if !bytes.HasPrefix(body, []byte("\xff\xfe")) && !bytes.HasPrefix(body, []byte("\xfe\xff")) {
		return bytes.TrimPrefix(body, []byte("\ufeff")), nil
	}
	body, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), body)
	return body, err
}

func eventID(post string, number int) string {
	if number == 1 {
		return post
	}
	return post + "\x00" + strconv.Itoa(number) // No header has a NUL, so no other post has this id.
}

// decoders holds a *jsonrecord.Decoder for each type of event, since a post may be as small as one event.
var decoders sync.Map

func decoderOf[T any]() *jsonrecord.Decoder[T] {
	decoder, ok := decoders.Load(reflect.TypeFor[T]())
	if !ok {
		decoder, _ = decoders.LoadOrStore(reflect.TypeFor[T](), jsonrecord.NewDecoder[T]())
	}
	return decoder.(*jsonrecord.Decoder[T])
}

// split visits the text of each event, until visit fails.
func split(body []byte, kind reflect.Kind, visit func(text []byte) error) error {
	if kind == reflect.String {
		for line := range bytes.Lines(body) {
			if err := visit(bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))); err != nil {
				return err
			}
		}
		return nil
	}
	if !utf8.Valid(body) {
		return errors.New("the body is not UTF-8")
	}
	s := splitter{json.NewDecoder(bytes.NewReader(body)), visit}
	for {
		var err error
		switch rest := bytes.TrimLeft(body[s.InputOffset():], " \t\r\n"); {
		case len(rest) == 0:
			return nil
		case rest[0] == '[' && kind != reflect.Slice && kind != reflect.Array:
			err = s.list()
		default:
			err = s.value()
		}
		if err != nil {
			return err
		}
	}
}

type splitter struct {
	*json.Decoder
	visit func(text []byte) error
}

func (s splitter) value() error {
	var text borrowed
	if err := s.Decode(&text); err != nil {
		return malformed(err)
	}
	return s.visit(text)
}

func (s splitter) list() error {
	_, _ = s.Token() // It is the bracket.
	for s.More() {
		if err := s.value(); err != nil {
			return err
		}
	}
	if _, err := s.Token(); err != nil {
		return malformed(err)
	}
	return nil
}

func malformed(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return syntaxError{err}
}

// borrowed is a JSON value that points into its decoder's buffer. It is valid until the decoder is next used.
type borrowed []byte

func (b *borrowed) UnmarshalJSON(text []byte) error {
	*b = text
	return nil
}

func event[T any](d *jsonrecord.Decoder[T], text []byte, kind reflect.Kind, idField string) (e batch.Pair[string, T], err error) {
	if len(text) > maxEventText {
		return e, errTooLong
	}
	if idField != "" {
		if e.Key, err = idOf(text, idField); err != nil {
			return e, err
		}
	}
	if kind == reflect.String {
		reflect.ValueOf(&e.Value).Elem().SetString(string(text))
		return e, nil
	}
	err = d.Decode(string(text), &e.Value)
	return e, err
}

func idOf(text []byte, member string) (id string, err error) {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(text, &members) // Anything but an object has no members.
	switch value := members[member]; {
	case len(value) > 0 && value[0] == '"':
		err = json.Unmarshal(value, &id)
		return id, err
	case len(value) > 0 && strings.ContainsRune("-0123456789", rune(value[0])):
		return string(value), nil
	}
	return "", fmt.Errorf("it has no string or number %.100q for its id", member)
}
