package redis

import (
	"slices"
	"testing"

	"github.com/tine/tine/internal/redistest"
)

func TestGroupsSpreadEvenlyOverEqualRangesOfSlots(t *testing.T) {
	node := redistest.Start(t, "--cluster-enabled", "yes", "--cluster-port", redistest.FreePort())
	for _, topology := range []string{"a", "wordcount", "orders-2026.v2"} {
		for _, groups := range []int{2, 3, 4, 7, 12, 16, 64, 256} {
			held := [][]int{make([]int, 2), make([]int, 3), make([]int, 4)}
			for group := range groups {
				tag := groupTag(topology, group, groups)
				slot, err := node.Client.ClusterKeySlot(t.Context(), prefixOf(tag)+"head").Result()
				if err != nil || int(slot) != slotOf(tag) {
					t.Fatalf("Redis puts %s in slot %d, and slotOf in %d: %v", tag, slot, slotOf(tag), err)
				}
				for _, primaries := range held {
					primaries[int(slot)*len(primaries)/slots]++
				}
			}
			for _, primaries := range held {
				if slices.Max(primaries)-slices.Min(primaries) > 1 {
					t.Errorf("the primaries have %v of the %d groups of %s", primaries, groups, topology)
				}
			}
		}
	}
}

// Stored topologies are found by their tags.
func TestTagsOfGroupsNeverChange(t *testing.T) {
	got := []string{groupTag("wordcount", 0, 2), groupTag("wordcount", 5, 16), groupTag("wordcount", 255, 256)}
	if want := []string{"wordcount/0-3", "wordcount/5-228", "wordcount/255-290"}; !slices.Equal(got, want) {
		t.Errorf("the tags are %q, want %q", got, want)
	}
}
