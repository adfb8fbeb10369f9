package batch

// DeadLetter is a record that was set aside, because a step could not take it.
type DeadLetter struct {
	// Step names the step that failed, as the plan does.
	Step string `json:"step"`
	// Place says where the record came from, such as "orders.csv:12". It is empty
	// for a record that was made from many, and for one that a sink refused.
	Place string `json:"place"`
	// Record is the input of the call that failed. A string or a []byte is as it
	// was. Other types are JSON, or as %+v prints them where JSON would lose something.
	Record string `json:"record"`
	// Key is the record's key, in the same form, if the step works by key.
	Key string `json:"key"`
	// Error is the error's text, up to 4 KiB of it.
	Error string `json:"error"`
}
