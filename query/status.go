package query

import (
	"time"

	"github.com/tine/tine/batch"
)

// Status is a topology as its leader sees it.
type Status struct {
	Topology string `json:"topology"`
	// Storm is true for a topology of spouts and bolts, whose txids only number their sources' checkpoints.
	Storm     bool       `json:"storm,omitempty"`
	State     State      `json:"state"`
	TxID      batch.TxID `json:"txid"`
	Diagnosis Diagnosis  `json:"diagnosis"`
	// Loss is the last time that the leader's process found the store to have gone back, or nil.
	Loss *Loss `json:"loss,omitempty"`
	// Now is the newest sample, and zero in the leader's first second.
	Now Sample `json:"now,omitzero"`
	// Store names the store. JournalBytes is what its journal holds, and at JournalLimit the sources wait.
	Store        string `json:"store,omitempty"`
	JournalBytes int    `json:"journal_bytes"`
	JournalLimit int    `json:"journal_limit"`
	// Epoch is the last that the leader has begun, and zero before its first. The head of its store has one of the same leader.
	Epoch batch.Epoch `json:"epoch,omitzero"`
	// FileID tells a state file from every other, whatever its path. It is empty for other stores.
	FileID string `json:"file_id,omitempty"`
	// Groups has the store's groups of shards, if it has more than one.
	Groups []GroupStatus `json:"groups,omitempty"`

	Sources []SourceStatus `json:"sources"`
	Sinks   []SinkStatus   `json:"sinks,omitempty"`
	Clocks  []ClockStatus  `json:"clocks,omitempty"`
	// Batches has those in flight, the oldest first.
	Batches []BatchStatus `json:"batches,omitempty"`
	// Components is in topological order, with counts summed over the workers.
	Components []Component `json:"components,omitempty"`
	// Workers has the leader first.
	Workers []WorkerStatus `json:"workers"`
	// Errors and DeadLetters have the last 20 that the leader's process knows of, the newest first.
	Errors      []Incident `json:"errors,omitempty"`
	DeadLetters []SetAside `json:"dead_letters,omitempty"`
	// ErrorCount and DeadLetterCount count all that it knows of.
	ErrorCount      int64 `json:"error_count,omitempty"`
	DeadLetterCount int64 `json:"dead_letter_count,omitempty"`
}

// GroupStatus is a group of shards, which one worker writes to the store.
type GroupStatus struct {
	Number int `json:"number"`
	// Owner is the ID of that worker.
	Owner string `json:"owner"`
	// Bytes is about what its tables took in the store after its last fold, or zero if the store does not tell.
	Bytes int64 `json:"bytes"`
	// Behind counts the commits that wait for its next fold.
	Behind int `json:"behind"`
}

// State says what a topology is doing.
type State string

// The states.
const (
	Running    State = "running"
	Recovering State = "recovering"
	Paused     State = "paused"
	Stopped    State = "stopped"
)

// Diagnosis says in a sentence how a topology is doing, and what holds it back.
type Diagnosis struct {
	Level Level  `json:"level"`
	Text  string `json:"text"`
}

// Level says how much a [Diagnosis] matters.
type Level string

// The levels.
const (
	// Healthy keeps up with its input.
	Healthy Level = "healthy"
	// Behind works through a backlog.
	Behind Level = "behind"
	// Halted has been paused or stopped.
	Halted Level = "halted"
	// Degraded has a fault or has just had one, and goes on or is about to.
	Degraded Level = "degraded"
	// Stuck has for some seconds been unable to commit, or to deliver to a sink.
	Stuck Level = "stuck"
)

// Loss is a store that has lost commits: it had reached the txid From, and came back at To.
type Loss struct {
	At   time.Time  `json:"at"`
	From batch.TxID `json:"from"`
	To   batch.TxID `json:"to"`
	// Text says so in a sentence.
	Text string `json:"text"`
}

// SourceStatus estimates what a source had yet to read when it last read, as far as it can tell.
type SourceStatus struct {
	Name    string `json:"name"`
	Bytes   int64  `json:"bytes_behind"`
	Records int64  `json:"records_behind"`
	// Waiting is its [batch.Cut.Waiting].
	Waiting string `json:"waiting,omitempty"`
}

// SinkStatus says how far a sink is behind the commits.
type SinkStatus struct {
	Name string `json:"name"`
	// Behind is the number of commits from the first one whose output the sink has not received.
	Behind  int    `json:"commits_behind"`
	Trouble string `json:"trouble,omitempty"`
}

// ClockStatus is the event time of the step that keeps a table.
type ClockStatus struct {
	Table string `json:"table"`
	// Watermark is zero until it has first moved.
	Watermark time.Time `json:"watermark,omitzero"`
	// Late counts the records that ever came too late.
	Late int64 `json:"late"`
}

// BatchStatus is a batch in flight.
type BatchStatus struct {
	TxID batch.TxID `json:"txid"`
	// Attempt is 1, and one more for each failure since the last commit.
	Attempt int `json:"attempt"`
	// Phase is "cutting", "processing", "prepared" or "committing".
	Phase   string `json:"phase"`
	Records int    `json:"records"`
	// Seconds is the time since its cut began.
	Seconds float64 `json:"seconds"`
}

// WorkerStatus is a process, with its part of the work.
type WorkerStatus struct {
	ID      string `json:"id"`
	Address string `json:"address,omitempty"`
	Build   string `json:"build,omitempty"`
	Role    Role   `json:"role"`
	Tasks   int    `json:"tasks"`
	Shards  int    `json:"shards"`
	// Busy is that of its busiest [Component].
	Busy float64 `json:"busy"`
	// Trouble says why it is left out, or what else is amiss with it.
	Trouble string `json:"trouble,omitempty"`
}

// Role is a worker's part in a cluster.
type Role string

// The roles. A standby is of another build: it answers queries, and runs no batch.
const (
	Leader   Role = "leader"
	Follower Role = "follower"
	Standby  Role = "standby"
	LeftOut  Role = "left out"
)

// Incident is an error that was retried, or a tuple that failed.
type Incident struct {
	// At is when it last happened, and Times how often it has happened in a row.
	At    time.Time `json:"at"`
	Times int       `json:"times"`
	Text  string    `json:"text"`
}

// SetAside is a dead letter that has been committed. Each of its texts is cut off at 1 KiB.
type SetAside struct {
	At   time.Time  `json:"at"`
	TxID batch.TxID `json:"txid"`
	batch.DeadLetter
}
