package text

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"strconv"
	"strings"
	"sync"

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
		var e batch.Pair[string, T] // The decoder makes it escape, so all events share it.
		err := split(body, kind, p.IDField, func(raw rawEvent) error {
			number++
			if number > maxEvents {
				return errTooMany
			}
			e = none
			if err := event(decoder, raw, kind, p.IDField, &e); err != nil {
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

func event[T any](d *jsonrecord.Decoder[T], raw rawEvent, kind reflect.Kind, idField string, into *batch.Pair[string, T]) (err error) {
	if len(raw.text) > maxEventText {
		return errTooLong
	}
	if idField != "" {
		if into.Key, err = idOf(raw.id, idField); err != nil {
			return err
		}
	}
	if kind == reflect.String {
		reflect.ValueOf(&into.Value).Elem().SetString(string(raw.text))
		return nil
	}
	return d.Decode(string(raw.text), &into.Value)
}

func idOf(value []byte, member string) (string, error) {
	switch {
	case len(value) > 0 && value[0] == '"':
		return string(unquote(value)), nil
	case len(value) > 0 && strings.ContainsRune("-0123456789", rune(value[0])):
		return string(value), nil
	}
	return "", fmt.Errorf("it has no string or number %.100q for its id", member)
}
