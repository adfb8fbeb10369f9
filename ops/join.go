package ops

// Joined is a row of a join. A side that found no partner is zero.
type Joined[L, R any] struct {
	Left     L    `json:"left"`
	Right    R    `json:"right"`
	HasLeft  bool `json:"has_left"`
	HasRight bool `json:"has_right"`
}

// Groups is the records of two streams that share a key within a batch.
type Groups[L, R any] struct {
	Left  []L `json:"left"`
	Right []R `json:"right"`
}

// JoinKind says which rows of a join need no partner.
type JoinKind struct {
	KeepLeft, KeepRight bool
}

// Rows passes each row of the groups' join to yield, until it returns false.
func (g Groups[L, R]) Rows(kind JoinKind, yield func(Joined[L, R]) bool) {
	for _, left := range g.Left {
		if len(g.Right) == 0 && kind.KeepLeft && !yield(Joined[L, R]{Left: left, HasLeft: true}) {
			return
		}
		for _, right := range g.Right {
			if !yield(Joined[L, R]{Left: left, Right: right, HasLeft: true, HasRight: true}) {
				return
			}
		}
	}
	if len(g.Left) > 0 || !kind.KeepRight {
		return
	}
	for _, right := range g.Right {
		if !yield(Joined[L, R]{Right: right, HasRight: true}) {
			return
		}
	}
}

// Found is a record with what a table has for its key.
type Found[T, V any] struct {
	Record T `json:"record"`
	// Value is zero unless OK.
	Value V    `json:"value"`
	OK    bool `json:"ok"`
}
