package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Record is a Kafka record.
type Record struct {
	// Key and Value are nil where Kafka has a null, and only there: a tombstone has a nil
	// Value, and an empty value is not nil. A decoder may keep them, but then keeps alive
	// the memory of all that was fetched with them.
	Key, Value []byte
	Headers    []Header
	// Time is the timestamp. For a sink, zero means the time of delivery.
	Time time.Time
	// Topic, Partition and Offset say where a source found the record. A sink ignores them.
	Topic     string
	Partition int32
	Offset    int64
}

// Header is one of a record's headers. Several may have the same key.
type Header struct {
	Key   string
	Value []byte
}

func recordOf(topic string, r *kgo.Record) Record {
	record := Record{Key: r.Key, Value: r.Value, Time: r.Timestamp, Topic: topic, Partition: r.Partition, Offset: r.Offset}
	if len(r.Headers) > 0 {
		record.Headers = make([]Header, len(r.Headers))
		for i, h := range r.Headers {
			record.Headers[i] = Header(h)
		}
	}
	return record
}

// fill sets the fields of a zero record.
func (r Record) fill(record *kgo.Record, topic string) {
	record.Topic, record.Key, record.Value, record.Timestamp = topic, r.Key, r.Value, r.Time
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader(h))
	}
}
