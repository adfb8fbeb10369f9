package kafka

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
)

// ChangeSink is a [Sink] for the changes of a table. A row with a new value becomes a record of
// its key and that value. A row that is removed becomes a tombstone: its key, and a null value.
//
// An encoder that returns nil has written zero bytes, so only a removal makes a tombstone.
func ChangeSink[K, V any](
	url string, key func(K) ([]byte, error), value func(V) ([]byte, error), options ...kgo.Opt,
) batch.Sink[batch.Pair[K, ops.Change[V]]] {
	if key == nil || value == nil {
		return Sink[batch.Pair[K, ops.Change[V]]](url, nil) // It says so when it is opened.
	}
	return Sink(url, func(row batch.Pair[K, ops.Change[V]]) (r Record, err error) {
		r.Key, err = encodePart("key", key, row.Key)
		if err == nil && row.Value.HasNew {
			r.Value, err = encodePart("value", value, row.Value.New)
		}
		return r, err
	}, options...)
}

// encodePart never returns a null: as a value that would remove the row, and as a key it would pick any partition.
func encodePart[T any](part string, encode func(T) ([]byte, error), from T) ([]byte, error) {
	data, err := encode(from)
	if err != nil {
		return nil, fmt.Errorf("its %s: %w", part, err)
	}
	if data == nil {
		data = []byte{}
	}
	return data, nil
}
