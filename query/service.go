package query

import (
	"context"
	"encoding/json"
	"io"
	"iter"

	"github.com/tine/tine/batch"
)

// Service is a topology's queries and tables by name, as servers and scripts see
// them. Arguments and keys are text, and results are JSON. It is safe for
// concurrent use.
//
// The text of a string is the string itself, and so is that of a type with
// UnmarshalText. The text of any other type is its JSON.
type Service interface {
	// Ask answers a request once.
	Ask(ctx context.Context, r Request) (Answer, error)
	// Watch answers a [Call] now and whenever its result changes, or yields the
	// changes of a [Scan]'s table. It ends only with an error.
	Watch(ctx context.Context, r Request) iter.Seq2[Answer, error]
	// Append returns once the events of a post are durable in their inbox.
	Append(ctx context.Context, p Post) (Posted, error)
	// Backup writes a backup of the topology.
	Backup(ctx context.Context, w io.Writer) error
}

// Op is what a [Request] asks for.
type Op int

// The operations, each with its result.
const (
	// List gives {"queries":[...],"tables":[...]}.
	List Op = iota
	// Call gives a query's value or null, or its list of rows.
	Call
	// Get gives a list with the value or null of each key.
	Get
	// Scan gives a list of {"key":...,"value":...}. A deletion has "deleted":true in place of the value.
	Scan
)

// Request is a read of a topology.
type Request struct {
	Op Op
	// Name is that of the query or the table.
	Name string
	// AtLeast is a txid to wait for first, and After, if set, a receipt.
	AtLeast batch.TxID
	After   Receipt

	// Args is the argument of a Call.
	Args string
	// Keys are those of a Get.
	Keys []string
	// Range selects the rows of a Scan. If the prefix is a JSON object or array, Fields may be zero, and the
	// server counts them.
	Range Range[string]
}

// CheckWatch says why a request cannot be watched.
func (r Request) CheckWatch() error {
	if r.Op == Call || r.Op == Scan && r.Range == (Range[string]{}) {
		return nil
	}
	return batch.Errorf(ErrArgument, "only a query or a whole table can be watched: to watch some keys, write a query")
}

// Answer is a [Reply], [Page] or [Changes], as it is sent.
type Answer struct {
	TxID   batch.TxID      `json:"txid"`
	Result json.RawMessage `json:"result"`
	Next   string          `json:"next,omitempty"`
	More   bool            `json:"more,omitempty"`
}

// Names is the result of a [List].
type Names struct {
	Queries []string `json:"queries"`
	Tables  []string `json:"tables"`
	Inboxes []string `json:"inboxes,omitempty"`
	// Arguments describes the form of each query's argument, and Keys the form of each table's keys, as in "a
	// whole number". They leave out strings, which are written as they are.
	Arguments map[string]string `json:"arguments,omitempty"`
	Keys      map[string]string `json:"keys,omitempty"`
	// Windowed has the tables whose keys have a window, or end in the time of an entry, which a [Range] can narrow by time.
	Windowed []string `json:"windowed,omitempty"`
}
