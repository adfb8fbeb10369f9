package ops

// Change is what a batch has made of one row of a table. A value that is absent is zero.
type Change[V any] struct {
	Old    V    `json:"old,omitzero"`
	New    V    `json:"new,omitzero"`
	HasOld bool `json:"has_old"`
	HasNew bool `json:"has_new"`
}

// Upsert returns the change that gives a row a value, whatever it had.
func Upsert[V any](value V) Change[V] { return Change[V]{New: value, HasNew: true} }

// Deletion returns the change that removes a row, if there is one.
func Deletion[V any]() Change[V] { return Change[V]{} }
