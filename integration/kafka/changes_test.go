package kafka_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

type change = batch.Pair[string, ops.Change[string]]

func upsert(key, value string) change { return change{Key: key, Value: ops.Upsert(value)} }

// encodeText returns nil for the empty string, as some encoders do.
func encodeText(text string) ([]byte, error) {
	switch text {
	case "bad":
		return nil, errors.New("no good")
	case "later":
		return nil, trident.Transient(errors.New("not now"))
	}
	return append([]byte(nil), text...), nil
}

func writesUpsertsAndTombstones(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 1, "cleanup.policy=compact")
	sink := kafka.ChangeSink(topic.URL, encodeText, encodeText)
	w := open(t, sink, "out", 0)
	removed := change{Key: "a", Value: ops.Change[string]{Old: "bad", HasOld: true}}
	must(t, write(t, w, 1, upsert("a", "1"), upsert("b", ""), upsert("", "2"), removed))

	refusals, _ := errors.AsType[batch.Refusals](write(t, w, 2, upsert("bad", "1"), upsert("c", "3"), upsert("d", "bad")))
	same(t, slices.Sorted(maps.Keys(refusals)), 0, 2)
	wantError(t, write(t, w, 2, upsert("c", "later")), batch.ErrTransient, "its value")

	// The mark and the fence are those of any sink.
	next := open(t, sink, "out", 1)
	wantError(t, write(t, w, 2, upsert("stale", "1")), nil, "another writer")
	must(t, write(t, next, 2, change{Key: "c", Value: ops.Deletion[string]()}))
	topic.Records() // Wait for the markers.

	r := decodingWith(t, topic.URL, func(r kafka.Record) (string, error) {
		if r.Value == nil {
			return fmt.Sprintf("%s is gone", r.Key), nil
		}
		return fmt.Sprintf("%s=%s", r.Key, r.Value), nil
	})
	must(t, r.drain())
	same(t, r.got.Records(), "a=1", "b=", "=2", "a is gone", "c is gone")

	_, _, err := kafka.ChangeSink[string, string](topic.URL, encodeText, nil).Open(t.Context(), batch.Outlet{})
	wantError(t, err, batch.ErrInvalid, "needs an encoder")
}
