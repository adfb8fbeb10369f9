package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tine/tine/query"
)

// groupRows is a table of the store's groups. There may be 256, so each row has all those of one owner.
func groupRows(groups []query.GroupStatus) [][]string {
	var owners []string
	owned := map[string][]query.GroupStatus{}
	for _, g := range groups {
		if owned[g.Owner] == nil {
			owners = append(owners, g.Owner)
		}
		owned[g.Owner] = append(owned[g.Owner], g)
	}
	rows := [][]string{{"OWNER", "SIZE", "FOLD LAG", "GROUPS"}}
	for _, owner := range owners {
		var bytes int64
		var behind int
		for _, g := range owned[owner] {
			bytes += g.Bytes
			behind = max(behind, g.Behind)
		}
		total := "" // Zero means that the store has not told.
		if bytes > 0 {
			total = size(bytes)
		}
		rows = append(rows, []string{owner, total, count(int64(behind), "commit", "commits"), groupRanges(owned[owner])})
	}
	return rows
}

// groupRanges writes ascending numbers as "0-3,7".
func groupRanges(groups []query.GroupStatus) string {
	var ranges []string
	for len(groups) > 0 {
		first := groups[0].Number
		n := 1
		for n < len(groups) && groups[n].Number == first+n {
			n++
		}
		if n == 1 {
			ranges = append(ranges, strconv.Itoa(first))
		} else {
			ranges = append(ranges, fmt.Sprintf("%d-%d", first, first+n-1))
		}
		groups = groups[n:]
	}
	return strings.Join(ranges, ",")
}
