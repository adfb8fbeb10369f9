package ops

// Result is a window's value when it closes. If records come for it later, there is a
// revision: another Result, which says what it replaces.
type Result[A any] struct {
	Window Window
	Value  A
	// Replaces is empty the first time. It has several if sessions have grown together.
	Replaces []Replaced[A] `json:",omitempty"`
}

// Replaced is an earlier [Result] that no longer holds.
type Replaced[A any] struct {
	Window Window
	Value  A
}

// Net returns what a result adds to a sum over all results, so that a revision does not count twice.
func Net[A any, N Number](r Result[A], measure func(A) N) N {
	net := measure(r.Value)
	for _, old := range r.Replaces {
		net -= measure(old.Value)
	}
	return net
}

// Session is a key's records that follow each other within a gap. Its window ends a gap after the last.
type Session[A any] struct {
	Window Window
	Value  A
	// Closed says that Value has been emitted. Until then, Replaces is as in its next [Result].
	Closed   bool
	Replaces []Replaced[A] `json:",omitempty"`
	// Records is for the engine. In rows that the first release stored, it has the encoded records of an aggregator with no Merge.
	Records [][]byte `json:",omitempty"`
}

// Tally is a key's state for count-based windows.
type Tally[A any] struct {
	// Count is the number of the key's records so far.
	Count int64
	// Open has the oldest first. With an aggregator that has Merge, they are slices of windows.
	Open []A
}
