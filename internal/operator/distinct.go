package operator

import "context"

// Distinct returns the function of a keyed step that keeps the different members of a key's records in a collection,
// and their number as the key's value.
func Distinct[K, M comparable, T any](members *Collection, of func(T) M) func(context.Context, *Cell[K, int64], T, func(struct{})) error {
	return func(_ context.Context, cell *Cell[K, int64], record T, _ func(struct{})) error {
		set := cell.Of(members)
		*(*M)(set.Key) = of(record)
		set.addKey()
		cell.Value = int64(set.Len())
		cell.Exists, cell.Set = true, true
		return nil
	}
}

// member is the value of each entry of a set: an empty string.
var member = []byte{}

// addKey adds Key to a set. One that is there already changes no page.
func (e *Entries) addKey() { e.set(e.EncodeKey(), member) }
