package registry

import (
	"context"
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tine/tine/batch"
)

// AvroDecoder returns a function that reads a message into a T, by the schema that it was written with.
//
// Fields are matched by name, or by a tag such as `avro:"order_id"`. One that T lacks is skipped, and
// one that the schema lacks stays zero. A nullable field takes a pointer. The types are those of hamba/avro.
func AvroDecoder[T any](c *Client) func(message []byte) (T, error) {
	return decoder(c, sr.TypeAvro, func(ctx context.Context, text sr.Schema) (decodeFunc[T], error) {
		schema, err := c.parseAvro(ctx, text, &avro.SchemaCache{}, map[sr.SchemaReference]bool{})
		if err != nil {
			return nil, err
		}
		if err := (fit{}).check(schema, reflect.TypeFor[T]()); err != nil {
			return nil, err
		}
		codec := newCodec()
		return func(data []byte) (value T, err error) {
			if isRaw(schema) {
				data = append(binary.AppendVarint(nil, int64(len(data))), data...)
			}
			if err = checkAvro(schema, data); err == nil {
				err = codec.Unmarshal(schema, data, &value)
			}
			return value, err
		}, nil
	})
}

// AvroEncoder returns a function that writes a T by a schema, which is JSON and refers to no other. The first call
// looks the schema up in a subject, usually TOPIC-value or TOPIC-key, and registers it if it is not there.
func AvroEncoder[T any](c *Client, subject, schema string) (func(T) ([]byte, error), error) {
	parsed, err := avro.ParseWithCache(schema, "", &avro.SchemaCache{})
	if err != nil {
		return nil, batch.Errorf(batch.ErrInvalid, "the Avro schema for subject %s is wrong: %w", subject, err)
	}
	register := func(ctx context.Context, subject string) (sr.SubjectSchema, error) {
		return c.register(ctx, subject, sr.Schema{Schema: schema, Type: sr.TypeAvro})
	}
	codec := newCodec()
	return encoder(subject, nil, register, func(value T) ([]byte, error) {
		data, err := codec.Marshal(parsed, value)
		if err == nil && isRaw(parsed) {
			_, length := binary.Varint(data)
			data = data[length:]
		}
		return data, err
	}), nil
}

// newCodec returns one for a single schema. The library's shared one never forgets a
// schema, and refuses a string over 1 MiB.
func newCodec() avro.API { return avro.Config{MaxByteSliceSize: -1}.Freeze() }

// isRaw reports whether a message has no length before its data, as the wire format has it for plain bytes.
func isRaw(schema avro.Schema) bool { return schema.Type() == avro.Bytes }

// parseAvro first parses the schemas that one refers to, which puts their types in names.
func (c *Client) parseAvro(
	ctx context.Context, schema sr.Schema, names *avro.SchemaCache, seen map[sr.SchemaReference]bool,
) (avro.Schema, error) {
	for _, ref := range schema.References {
		if seen[ref] {
			continue
		}
		seen[ref] = true
		other, err := c.api.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), ref.Subject, ref.Version)
		if err != nil {
			return nil, c.outage(fmt.Sprintf("reading version %d of subject %s", ref.Version, ref.Subject), err)
		}
		if _, err := c.parseAvro(ctx, other.Schema, names, seen); err != nil {
			return nil, err
		}
	}
	return avro.ParseWithCache(schema.Schema, "", names)
}
