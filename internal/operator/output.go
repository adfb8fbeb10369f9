package operator

import (
	"cmp"
	"slices"

	"github.com/tine/tine/state"
)

// InSourceOrder returns the changes of all a batch's tasks, with each sink's
// output in the order of the source records that it came from.
func InSourceOrder(all []Change) []state.Change {
	changes := make([]state.Change, 0, len(all))
	var output []Change
	for _, c := range all {
		if c.Table.Kind == state.Output {
			output = append(output, c)
		} else {
			changes = append(changes, c.Change)
		}
	}
	byBlock := func(a, b Change) int {
		return cmp.Or(cmp.Compare(a.Table.Name, b.Table.Name), compareOrigins(a.Origin, b.Origin))
	}
	slices.SortStableFunc(output, func(a, b Change) int { return cmp.Or(byBlock(a, b), cmp.Compare(a.Offsets[0], b.Offsets[0])) })
	for len(output) > 0 {
		n := 1
		last := slices.Max(output[0].Offsets)
		for ; n < len(output) && byBlock(output[0], output[n]) == 0 && output[n].Offsets[0] < last; n++ {
			last = max(last, slices.Max(output[n].Offsets))
		}
		changes = append(changes, interleave(output[:n]))
		output = output[n:]
	}
	return changes
}

// interleave joins chunks whose offsets overlap, as they do after a move by key.
func interleave(chunks []Change) state.Change {
	if len(chunks) == 1 {
		return chunks[0].Change
	}
	var total int
	for _, c := range chunks {
		total += len(c.Rows)
	}
	joined := state.Change{Table: chunks[0].Table, Rows: make(state.Rows, 0, total)}
	var rows []state.Rows
	var offsets []int64
	for _, c := range chunks {
		offsets = append(offsets, c.Offsets...)
		for rest := c.Rows; len(rest) > 0; {
			_, _, size := rest.First()
			rows = append(rows, rest[:size])
			rest = rest[size:]
		}
	}
	for _, i := range orderOf(offsets) {
		joined.Rows = append(joined.Rows, rows[i]...)
	}
	return joined
}
