package registry

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hamba/avro/v2"
)

// hamba/avro trusts what it is given. It takes some messages that are cut short for whole, allocates whatever a
// length says, and on some pairs of a schema and a type it overwrites memory or overflows the stack, which no
// recover survives. The checks in this file make bad records of all those.

const (
	deepest = 10_000
	// spareItems is how many more items than bytes a message may have. A null takes no byte.
	spareItems = 1 << 16
)

var errMalformed = errors.New("the data is cut short, or was not written with this schema")

// checkAvro demands that data is exactly one value of a schema.
func checkAvro(schema avro.Schema, data []byte) error {
	s := scan{rest: data, items: int64(len(data)) + spareItems}
	if !s.value(schema, 0) || len(s.rest) > 0 {
		return errMalformed
	}
	return nil
}

// scan walks over Avro data. Each method reports whether it found what it expects.
type scan struct {
	rest  []byte
	items int64 // How many more the arrays and maps may have.
}

func (s *scan) value(schema avro.Schema, depth int) bool {
	if depth > deepest {
		return false
	}
	switch schema := resolve(schema).(type) {
	case *avro.RecordSchema:
		for _, field := range schema.Fields() {
			if !s.value(field.Type(), depth+1) {
				return false
			}
		}
		return true
	case *avro.UnionSchema:
		i, ok := s.long()
		return ok && i >= 0 && i < int64(len(schema.Types())) && s.value(schema.Types()[i], depth+1)
	case *avro.ArraySchema:
		return s.blocks(func() bool { return s.value(schema.Items(), depth+1) })
	case *avro.MapSchema:
		return s.blocks(func() bool { return s.bytes() && s.value(schema.Values(), depth+1) })
	case *avro.FixedSchema:
		return s.skip(int64(schema.Size()))
	default:
		return s.scalar(schema.Type())
	}
}

func (s *scan) scalar(kind avro.Type) bool {
	switch kind {
	case avro.Null:
		return true
	case avro.Boolean:
		return s.skip(1)
	case avro.Float:
		return s.skip(4)
	case avro.Double:
		return s.skip(8)
	case avro.String, avro.Bytes:
		return s.bytes()
	}
	before := len(s.rest)
	n, ok := s.long()
	return ok && (kind == avro.Long || n == int64(int32(n)) && before-len(s.rest) <= binary.MaxVarintLen32)
}

func (s *scan) blocks(item func() bool) bool {
	for {
		count, ok := s.long()
		if !ok || count == 0 {
			return ok
		}
		sized, size := count < 0, int64(0) // A negative count is followed by the block's size.
		if sized {
			count = -count
			size, ok = s.long()
		}
		if !ok || count < 0 || count > s.items {
			return false
		}
		s.items -= count
		before := len(s.rest)
		for range count {
			if !item() {
				return false
			}
		}
		if sized && size != int64(before-len(s.rest)) {
			return false
		}
	}
}

func (s *scan) long() (int64, bool) {
	n, length := binary.Varint(s.rest)
	return n, length > 0 && s.skip(int64(length))
}

func (s *scan) bytes() bool {
	length, ok := s.long()
	return ok && s.skip(length)
}

func (s *scan) skip(n int64) bool {
	if n < 0 || n > int64(len(s.rest)) {
		return false
	}
	s.rest = s.rest[n:]
	return true
}

func resolve(schema avro.Schema) avro.Schema {
	if ref, ok := schema.(*avro.RefSchema); ok {
		return ref.Schema()
	}
	return schema
}

// parts returns the schemas directly within one.
func parts(schema avro.Schema) (all []avro.Schema) {
	switch schema := schema.(type) {
	case *avro.RecordSchema:
		for _, field := range schema.Fields() {
			all = append(all, field.Type())
		}
	case *avro.UnionSchema:
		all = schema.Types()
	case *avro.ArraySchema:
		all = append(all, schema.Items())
	case *avro.MapSchema:
		all = append(all, schema.Values())
	}
	return all
}

// fit holds the pairs of a schema and a type that have been checked. A nil type stands for a value that is skipped.
type fit map[pair]bool

type pair struct {
	schema avro.Schema
	into   reflect.Type
}

// check refuses only what is unsafe. The library itself refuses other types that do not fit.
func (f fit) check(schema avro.Schema, into reflect.Type) error {
	schema = resolve(schema)
	if f[pair{schema, into}] {
		return nil
	}
	f[pair{schema, into}] = true
	inner := into
	switch record, isRecord := schema.(*avro.RecordSchema); {
	case into == nil:
		if isRecord && holds(record, record, map[avro.Schema]bool{}) {
			return fmt.Errorf("the record %s contains itself, and cannot be skipped: give the Go type a field for it", record.FullName())
		}
	case into.Kind() == reflect.Struct && schema.Type() == avro.Union:
		return fmt.Errorf("it may be null, or is another union, so it needs a pointer to %s", into)
	case into.Kind() == reflect.Struct && isRecord:
		for _, field := range record.Fields() {
			if err := f.check(field.Type(), fieldType(into, field)); err != nil {
				return fmt.Errorf("field %s: %w", field.Name(), err)
			}
		}
		return nil
	case into.Kind() == reflect.Pointer && schema.Type() != avro.Union:
		return f.check(schema, into.Elem())
	case into.Kind() == reflect.Slice && schema.Type() == avro.Union: // A nil slice is the null.
	case into.Kind() == reflect.Pointer, into.Kind() == reflect.Slice, into.Kind() == reflect.Map:
		inner = into.Elem()
	default:
		return nil
	}
	for _, part := range parts(schema) {
		if err := f.check(part, inner); err != nil {
			return err
		}
	}
	return nil
}

// holds reports whether a record is within a schema with no union between, as in a tree with an array of children.
func holds(schema avro.Schema, record *avro.RecordSchema, seen map[avro.Schema]bool) bool {
	if seen[schema] || schema.Type() == avro.Union {
		return false
	}
	seen[schema] = true
	return slices.ContainsFunc(parts(schema), func(part avro.Schema) bool {
		return resolve(part) == record || holds(resolve(part), record, seen)
	})
}

// fieldType returns the type of the Go field that the library fills from an Avro field, or nil.
func fieldType(of reflect.Type, field *avro.Field) reflect.Type {
	fields := reflect.VisibleFields(of)
	slices.SortStableFunc(fields, func(a, b reflect.StructField) int { return len(a.Index) - len(b.Index) })
	for _, wanted := range append([]string{field.Name()}, field.Aliases()...) {
		for _, f := range fields {
			name := f.Name
			if tag, ok := f.Tag.Lookup("avro"); ok {
				name, _, _ = strings.Cut(tag, ",")
			}
			if name == wanted && f.IsExported() && !f.Anonymous {
				return f.Type
			}
		}
	}
	return nil
}
