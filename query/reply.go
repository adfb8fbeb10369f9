package query

import (
	"time"

	"github.com/tine/tine/batch"
)

// Reply is a result, computed from all tables as of one committed txid.
type Reply[R any] struct {
	TxID   batch.TxID
	Result R
}

// The number of rows in a [Page], by default and at most.
const (
	DefaultLimit = 100
	MaxLimit     = 10_000
)

// Range asks for a page of a table. The zero Range is the first page of all rows.
type Range[K comparable] struct {
	// Prefix, for a string key, is the text that keys must begin with. For a struct
	// or array key, keys must share its first Fields fields, and its others must be zero.
	// The fields of a nested struct or array count singly. A window is one field, and needs
	// no End. Any other key is one field too, so its prefix is the whole of it.
	Prefix K
	Fields int
	// Since and Until, where set, keep the windows that start from Since on and before Until.
	// The prefix must then give just the fields before the window.
	Since, Until time.Time
	// From is the Next of the page before, or empty for the first.
	From string
	// Limit is the most rows in the page. Zero means [DefaultLimit].
	Limit int
}

// Page is rows of a table as of one txid, in the order of their encoded keys. A
// later page may be of a later txid.
type Page[K comparable, V any] struct {
	TxID batch.TxID
	Rows []batch.Pair[K, V]
	// Next asks for the page that follows. Only an empty Next is the end: a page
	// may be short, or have no rows, without being the last.
	Next string
}

// Changes is what one commit did to a table, or a part of that.
type Changes[K comparable, V any] struct {
	TxID batch.TxID
	Rows []Change[K, V]
	// More says that the next Changes are of the same commit.
	More bool
}

// Change is a key's new value, or its deletion.
type Change[K comparable, V any] struct {
	Key     K
	Value   V
	Deleted bool
}

// Entries asks for a page of one key's map or list. The zero Entries is the first page.
type Entries[E comparable] struct {
	// Since and Until, where set, keep the entries whose keys are from Since on and before Until.
	Since *E `json:"since,omitempty"`
	Until *E `json:"until,omitempty"`
	// Backward begins with the last entry.
	Backward bool `json:"backward,omitempty"`
	// From is the Next of the page before, or empty for the first.
	From string `json:"from,omitempty"`
	// Limit is the most entries in the page. Zero means [DefaultLimit].
	Limit int `json:"limit,omitempty"`
}

// EntryPage is entries of one key's map or list as of one txid, in order. A later page may be of a later txid.
type EntryPage[E comparable, V any] struct {
	TxID batch.TxID `json:"txid"`
	// Len counts all the key's entries.
	Len  int64              `json:"len"`
	Rows []batch.Pair[E, V] `json:"rows"`
	// Next asks for the page that follows. It is empty at the end.
	Next string `json:"next,omitempty"`
}

// EntryKey is the key of a row, where servers show a table of maps or lists: they have a row for each entry.
type EntryKey[K, E comparable] struct {
	Key   K
	Entry E
}
