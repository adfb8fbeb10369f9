package main

import (
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/query"
)

// What is wrong is printed even while the diagnosis is about something else.
func Example_statusOfAPausedTopology() {
	_ = printStatus(query.Status{
		Topology: "spend", State: query.Paused, TxID: 3,
		Diagnosis:       query.Diagnosis{Level: query.Halted, Text: "paused"},
		Loss:            &query.Loss{At: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), Text: "the store has lost commits"},
		Sources:         []query.SourceStatus{{Name: "in", Waiting: "no file matches typo.csv"}},
		DeadLetters:     []query.SetAside{{DeadLetter: batch.DeadLetter{Error: "bad\x1b"}}},
		DeadLetterCount: 500,
	}, false)
	// Output:
	// topology spend is paused, at txid 3
	// halted: paused
	// 2026-03-01T12:00:00Z: the store has lost commits
	// source in: no file matches typo.csv
	// dead letters: 500, the newest because: "bad\x1b"
	// WORKER  ADDRESS  ROLE  TASKS  SHARDS  BUILD
}

// An owner's size is the sum of its groups', and its lag is the longest.
func Example_statusWithGroups() {
	_ = printStatus(query.Status{
		Topology: "spend", State: query.Running, TxID: 9,
		Diagnosis: query.Diagnosis{Level: query.Healthy, Text: "keeping up"},
		Workers: []query.WorkerStatus{
			{ID: "a", Role: query.Leader, Tasks: 2, Shards: 171},
			{ID: "b", Role: query.Follower, Tasks: 1, Shards: 85, Trouble: "etcd is down"},
		},
		Groups: []query.GroupStatus{
			{Number: 0, Owner: "a", Bytes: 1 << 20, Behind: 2},
			{Number: 1, Owner: "a", Bytes: 2 << 20, Behind: 3},
			{Number: 2, Owner: "a"},
			{Number: 3, Owner: "b", Behind: 1},
			{Number: 4, Owner: "a", Bytes: 1 << 19},
			{Number: 5, Owner: "b"},
		},
	}, false)
	// Output:
	// topology spend is running, at txid 9
	// healthy: keeping up
	// WORKER  ADDRESS  ROLE      TASKS  SHARDS  BUILD
	// a       -        leader    2      171     -
	// b       -        follower  1      85      -
	// b: etcd is down
	// OWNER  SIZE     FOLD LAG   GROUPS
	// a      3.5 MiB  3 commits  0-2,4
	// b      -        1 commit   3,5
}
