package query

import "time"

// Component is a node of a running plan. Its counts are since each worker started, and
// include work that was retried.
type Component struct {
	// Kind is "source", "stage", "sink", "spout" or "bolt". A stage's Name is its number.
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Tasks  int    `json:"tasks"`
	Inputs []Edge `json:"inputs,omitempty"`
	// Steps has those of a stage, in the order of the plan.
	Steps []Step `json:"steps,omitempty"`

	// Records counts what a source or spout has emitted, or what any other has taken in.
	Records Flow `json:"records"`
	// Acked and Failed count a spout's messages or a bolt's tuples, and Pending is a spout's messages that are neither.
	Acked   Flow  `json:"acked,omitzero"`
	Failed  Flow  `json:"failed,omitzero"`
	Pending int64 `json:"pending,omitempty"`
	// Busy is the fraction of the last few seconds, from 0 to 1, in which its tasks waited neither for input nor
	// for room to send. BusySeconds is the total of that time.
	Busy        float64 `json:"busy"`
	BusySeconds float64 `json:"busy_seconds"`
	// Busiest marks the one with the highest Busy, unless all are nearly idle.
	Busiest bool `json:"busiest,omitempty"`
}

// Title is its kind and its name.
func (c Component) Title() string { return c.Kind + " " + c.Name }

// Edge is an input of a [Component].
type Edge struct {
	// From is the index of the component that sends.
	From int `json:"from"`
	// Route says how records are dealt to the tasks, and is empty if there is nothing to say.
	Route string `json:"route,omitempty"`
}

// Step is a step of a stage, with the records that it has taken in. After a step that
// combines, those are partial results.
type Step struct {
	Name    string `json:"name"`
	Records Flow   `json:"records"`
}

// Flow is a counter, with its recent rate per second.
type Flow struct {
	Total int64   `json:"total"`
	Rate  float64 `json:"rate"`
}

// Sample is one second of a topology's life.
type Sample struct {
	At time.Time `json:"at"`
	// Rate is the source records that were committed in a second, or the messages of spouts that were acked.
	Rate float64 `json:"rate"`
	// Latency is the mean seconds from a batch's cut to its commit, or from a message's
	// emit to its ack. It is zero if there was none.
	Latency float64 `json:"latency"`
	// BytesBehind and RecordsBehind add up those of the sources.
	BytesBehind   int64 `json:"bytes_behind"`
	RecordsBehind int64 `json:"records_behind"`
	// Watermark is the lowest watermark among the clocks that have one, or zero.
	Watermark time.Time `json:"watermark,omitzero"`
}

// Metrics is what one process has done since it started.
type Metrics struct {
	Topology string
	// Components has only the work of its own tasks.
	Components []Component
	// Leader is nil unless this process leads. The counts below rise only while it does.
	Leader                                 *Status
	Commits, Records, DeadLetters, Retries int64
	// CommitSeconds is the sum of the times from cut to commit. CommitsWithin is their cumulative histogram, keyed
	// by the upper bound in seconds.
	CommitSeconds float64
	CommitsWithin map[float64]uint64
}
