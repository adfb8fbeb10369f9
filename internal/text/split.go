package text

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// rawEvent is the text of an event, and that of the member with its id, or nil. Both point into the body.
type rawEvent struct{ text, id []byte }

// syntaxError is text that cannot be split into events.
type syntaxError struct{ error }

// splitter finds the events of a body and their ids, in one pass.
type splitter struct {
	tokens  jsontext.Decoder
	input   bytes.Buffer
	body    []byte
	idField string
}

var splitters = sync.Pool{New: func() any { return new(splitter) }}

// lenientOptions make the tokenizer accept what encoding/json accepts, such as half of a surrogate pair.
var lenientOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func (s *splitter) reset(body []byte) {
	s.body = body
	s.input = *bytes.NewBuffer(body) // The tokens are read from this without a copy.
	s.tokens.Reset(&s.input, lenientOptions...)
}

// split visits each event, until visit fails.
func split(body []byte, kind reflect.Kind, idField string, visit func(rawEvent) error) error {
	s := splitters.Get().(*splitter)
	defer splitters.Put(s)
	defer s.reset(nil)
	s.idField = idField
	if kind == reflect.String {
		return s.lines(body, visit)
	}
	if !utf8.Valid(body) {
		return errors.New("the body is not UTF-8")
	}
	s.reset(body)
	for {
		var err error
		switch rest := s.rest(); {
		case len(rest) == 0:
			return nil
		case rest[0] == '[' && kind != reflect.Slice && kind != reflect.Array:
			err = s.list(visit)
		default:
			err = s.one(visit)
		}
		if err != nil {
			return err
		}
	}
}

// lines takes each line for an event. Only one that is a JSON object can have an id.
func (s *splitter) lines(body []byte, visit func(rawEvent) error) error {
	for line := range bytes.Lines(body) {
		e := rawEvent{text: bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))}
		if s.idField != "" {
			s.reset(e.text)
			if value, err := s.next(); err == nil && len(s.rest()) == 0 {
				e.id = value.id
			}
		}
		if err := visit(e); err != nil {
			return err
		}
	}
	return nil
}

// rest returns what has not been read, without the space before it.
func (s *splitter) rest() []byte { return bytes.TrimLeft(s.body[s.tokens.InputOffset():], " \t\r\n") }

func (s *splitter) one(visit func(rawEvent) error) error {
	e, err := s.next()
	if err != nil {
		return malformed(err)
	}
	return visit(e)
}

func (s *splitter) list(visit func(rawEvent) error) error {
	_, _ = s.tokens.ReadToken() // It is the bracket.
	for s.tokens.PeekKind() != ']' {
		if err := s.one(visit); err != nil {
			return err
		}
	}
	if _, err := s.tokens.ReadToken(); err != nil {
		return malformed(err)
	}
	return nil
}

// next reads one value. Of several members with the id's name, the last counts.
func (s *splitter) next() (e rawEvent, err error) {
	if s.idField == "" || s.tokens.PeekKind() != '{' {
		e.text, err = s.value()
		return e, err
	}
	if _, err := s.tokens.ReadToken(); err != nil {
		return e, err
	}
	start := s.tokens.InputOffset() - 1
	for s.tokens.PeekKind() != '}' {
		name, err := s.value()
		if err != nil {
			return e, err
		}
		value, err := s.value()
		if err != nil {
			return e, err
		}
		if string(unquote(name)) == s.idField {
			e.id = value
		}
	}
	_, err = s.tokens.ReadToken()
	e.text = s.body[start:s.tokens.InputOffset()]
	return e, err
}

// value returns the next value from the body itself. The tokenizer's result is valid only until it is next used.
func (s *splitter) value() ([]byte, error) {
	value, err := s.tokens.ReadValue()
	end := int(s.tokens.InputOffset())
	return s.body[end-len(value) : end], err
}

// unquote returns the text of a valid JSON string. As in encoding/json, what is not Unicode becomes U+FFFD.
func unquote(quoted []byte) []byte {
	text := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(text, '\\') >= 0 || !utf8.Valid(text) {
		text, _ = jsontext.AppendUnquote(nil, quoted)
	}
	return text
}

func malformed(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && syntax.Err != nil {
		err = syntax.Err // The rest names the library, and a place that the event's number gives already.
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return syntaxError{err}
}
