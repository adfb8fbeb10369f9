package format

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"github.com/tine/tine/batch"
)

// parser fills a zero record from the text at an index of a block. It is used by one goroutine.
type parser[T any] func(index int, text string, into *T) error

// errNoRecord is a parser's answer to a blank line, a header and the like.
var errNoRecord = errors.New("no record")

// stop is a parser's answer to text that casts doubt on the records after it.
type stop struct{ error }

// source is what the formats have in common.
type source[T any] struct {
	texts batch.Source[string]
	// invalid is a mistake in the type or the options.
	invalid error
	// prepare, if set, sees each reader before its first Read.
	prepare func(*reader[T]) error
	parser  func(cut) parser[T]
}

// cut is what a block of a CSV file needs, beside its lines, to be decoded. It is zero for other blocks.
type cut struct {
	Header *header `json:",omitempty"`
	First  int64   `json:",omitempty"`
	Spans  []span  `json:",omitempty"`
	Fault  *fault  `json:",omitempty"`
}

// ref is a [batch.Block.Ref] or a sample.
type ref struct {
	Inner []byte
	Cut   cut
	// Sample marks bytes that are only compared. They may end within a record.
	Sample bool `json:",omitempty"`
}

func (r ref) encode() []byte {
	encoded, _ := json.Marshal(r) // Numbers, strings and bytes always encode.
	return encoded
}

func (s *source[T]) Open(ctx context.Context, from batch.Resume) (batch.Reader[T], error) {
	if s.invalid != nil {
		return nil, batch.Mark(batch.ErrInvalid, s.invalid)
	}
	texts, err := s.texts.Open(ctx, from)
	if err != nil {
		return nil, err
	}
	r := &reader[T]{Reader: texts, source: s}
	if s.prepare != nil {
		if err := s.prepare(r); err != nil {
			return nil, errors.Join(err, texts.Close())
		}
	}
	return r, nil
}

// Sharing passes on that of the source within.
func (s *source[T]) Sharing() batch.Sharing[T] {
	inner := batch.SharingOf(s.texts)
	sharing := batch.Sharing[T]{Divides: inner.Divides}
	if inner.Fetch != nil {
		sharing.Fetch = func(ctx context.Context, encoded []byte, into []T) ([]T, error) {
			var r ref
			if err := errors.Join(s.invalid, json.Unmarshal(encoded, &r)); err != nil {
				return nil, batch.Mark(batch.ErrInvalid, err)
			}
			if r.Sample {
				_, err := inner.Fetch(ctx, r.Inner, nil)
				return into, err
			}
			return s.decode(func(texts []string) ([]string, error) { return inner.Fetch(ctx, r.Inner, texts) }, r.Cut, into)
		}
	}
	if inner.Samples != nil {
		sharing.Samples = func(ctx context.Context) (refs [][]byte, err error) {
			samples, err := inner.Samples(ctx)
			for _, sample := range samples {
				refs = append(refs, ref{Inner: sample, Sample: true}.encode())
			}
			return refs, err
		}
	}
	return sharing
}

type reader[T any] struct {
	batch.Reader[string]
	source *source[T]
	// next is left by a file's layout, for the block that follows.
	next cut
}

func (r *reader[T]) Read(ctx context.Context, limit batch.Limit, emit func(batch.Block[T]) error) (batch.Cut, error) {
	return r.Reader.Read(ctx, limit, func(texts batch.Block[string]) error {
		c := r.next
		r.next = cut{}
		b := batch.Block[T]{Partition: texts.Partition, First: texts.First, Len: texts.Len, Numbers: texts.Numbers}
		if len(c.Spans) > 0 {
			b.Numbers = startingLines(c.Spans, texts.First, texts.Len)
			b.Len = len(b.Numbers)
		}
		if texts.Decode != nil {
			b.Decode = func(into []T) ([]T, error) { return r.source.decode(texts.Decode, c, into) }
		}
		if texts.Ref != nil {
			b.Ref = ref{Inner: texts.Ref, Cut: c}.encode()
		}
		return emit(b)
	})
}

// spareTexts saves growing a slice for each block.
var spareTexts = sync.Pool{New: func() any { return new([]string) }}

func (s *source[T]) decode(read func([]string) ([]string, error), c cut, into []T) ([]T, error) {
	spare := spareTexts.Get().(*[]string)
	texts, err := read(*spare)
	defer func() {
		clear(texts)
		*spare = texts[:0]
		spareTexts.Put(spare)
	}()
	var inner, rejects batch.Rejects
	if err != nil && !errors.As(err, &inner) {
		return nil, err
	}
	joined, parse := join(texts, c.Spans), s.parser(c)
	into = slices.Grow(into, len(joined))
	records := into[len(into):][:len(joined)]
	clear(records)
	for i, text := range joined {
		if len(inner) > 0 && inner[0].Index == i {
			rejects, inner = append(rejects, inner[0]), inner[1:]
			continue
		}
		switch err := parse(i, text, &records[i]); {
		case err == nil:
		case errors.Is(err, errNoRecord):
			rejects = append(rejects, batch.Reject{Index: i})
		case errors.As(err, new(stop)):
			return nil, batch.Mark(batch.ErrInvalid, err)
		default:
			clear(records[i : i+1])
			rejects = append(rejects, batch.Reject{Index: i, Record: text, Err: err})
		}
	}
	into = into[:len(into)+len(records)]
	if rejects != nil {
		return into, rejects
	}
	return into, nil
}
