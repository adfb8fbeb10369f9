package batch

import "time"

// DeadLetter is a record that was set aside, because a step could not take it.
type DeadLetter struct {
	// Step names the step that failed, as the plan does.
	Step string `json:"step"`
	// Place says where the record came from, such as "orders.csv:12". It is empty
	// for a record that was made from many, and for one that a sink refused.
	Place string `json:"place"`
	// Record is the input of the call that failed. A string or a []byte is as it
	// was. Other types are JSON, or in Go's syntax where JSON would lose something.
	Record string `json:"record"`
	// Key is the record's key, in the same form, if the step works by key.
	Key string `json:"key"`
	// Error is the error's text, up to 4 KiB of it.
	Error string `json:"error"`
	// RecordBase64 and KeyBase64 are set if Record or Key is not UTF-8, which JSON cannot carry.
	RecordBase64 string `json:"record_base64,omitempty"`
	KeyBase64    string `json:"key_base64,omitempty"`
}

// KeptLetter is a dead letter in the store.
type KeptLetter struct {
	DeadLetter
	// Time is when it was set aside.
	Time time.Time `json:"time"`
	// Input is the record in its stored form. A letter without it cannot be re-driven.
	Input []byte `json:"input,omitempty"`
}
