package batch

import "fmt"

// Chunk is a run of records of one batch and one origin. Steps and tasks pass
// whole chunks, so that nothing is locked, sent or boxed for a single record.
type Chunk[T any] struct {
	Origin  Origin
	Records []T
	// Offsets holds, for each record, the number in its partition of the source
	// record that it came from: a line number, say.
	Offsets []int64
}

// Origin says which [Block] of which source a chunk came from. Records that a
// keyed step made from many others have the zero Origin.
type Origin struct {
	Source    string
	Partition string
	// Sequence counts a source's blocks within a batch, in source order.
	Sequence int
}

// Size returns the number of records.
func (c Chunk[T]) Size() int { return len(c.Records) }

// Place names where record i came from, such as "logs/app.log:12". It is empty
// for a record that has no single origin.
func (c Chunk[T]) Place(i int) string {
	if c.Origin.Source == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d", c.Origin.Partition, c.Offsets[i])
}

// Pair is a value with its key.
type Pair[K, V any] struct {
	Key   K `json:"key"`
	Value V `json:"value"`
}
