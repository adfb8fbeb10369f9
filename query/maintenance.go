package query

import (
	"context"

	"github.com/tine/tine/batch"
)

// Maintenance changes what a running topology has stored. In a cluster any worker will do, and a pause does not hold it up.
// Each method returns once its work is committed. After an error it may or may not have been done, so call it again.
type Maintenance interface {
	// Erase deletes keys from a table, with their windows, timers, maps and lists. Derived tables follow in the same commit.
	Erase(ctx context.Context, e Erasure) (Erased, error)
	// Redrive gives kept dead letters to the steps that failed on them, each exactly once, or discards them.
	Redrive(ctx context.Context, r Redrive) (Redriven, error)
}

// Erasure names keys of a table.
type Erasure struct {
	Table string `json:"table"`
	// Key is as `tine state dump` shows it, but a string has no quotes. In a table of windows, leave the window out to name all.
	Key string `json:"key"`
	// Prefix makes Key the start of a string, or the first fields of a struct.
	Prefix bool `json:"prefix,omitempty"`
}

// Erased says what an erasure has done.
type Erased struct {
	TxID batch.TxID `json:"txid"`
	// Rows counts those that are deleted from the table and its maps and lists, and Timers the rest.
	Rows   int64 `json:"rows"`
	Timers int64 `json:"timers"`
}

// LettersTable is the name of the table of kept dead letters. Its keys are their ids, and its values are [batch.KeptLetter].
const LettersTable = "dead_letters"

// Redrive picks the kept dead letters that meet all its conditions. The zero Redrive picks all.
type Redrive struct {
	IDs []string `json:"ids,omitempty"`
	// Step is compared with that of a letter. Key is as in an [Erasure], and picks letters of steps by key, and of pairs.
	Step string `json:"step,omitempty"`
	Key  string `json:"key,omitempty"`
	// Into names the step that is to get the letters of Step, if that has another name by now.
	Into string `json:"into,omitempty"`
	// Discard deletes the letters instead.
	Discard bool `json:"discard,omitempty"`
}

// Redriven says what has become of the letters that were picked. One that fails again is a new letter, with a new id.
type Redriven struct {
	TxID batch.TxID `json:"txid"`
	// Letters counts those that were re-driven or discarded.
	Letters int64 `json:"letters"`
	// Left counts those that cannot be re-driven, and stay. Why has the reason for the first.
	Left int64  `json:"left"`
	Why  string `json:"why,omitempty"`
}
