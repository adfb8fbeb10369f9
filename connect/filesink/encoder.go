package filesink

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// encoder appends a record to a slice. It is used by one goroutine.
type encoder[T any] func(to []byte, record T) ([]byte, error)

// newJSONEncoder returns an encoder that allocates nothing for a record.
func newJSONEncoder[T any](options json.Options) encoder[T] {
	var (
		lines  appender
		out    *jsontext.Encoder
		record T
		ready  bool // False after an error or a panic, which may have left out within a value.
	)
	return func(to []byte, next T) ([]byte, error) {
		if !ready {
			out = jsontext.NewEncoder(&lines, options)
		}
		lines, record, ready = to, next, false
		err := json.MarshalEncode(out, &record) // It ends the value with a line feed.
		ready = err == nil
		return lines, err
	}
}

type appender []byte

func (a *appender) Write(data []byte) (int, error) {
	*a = append(*a, data...)
	return len(data), nil
}
