//go:build unix

package bolt_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
)

// A file that no topology has open is compacted, and then checked: first its pages, and then its data.
func ExampleCompact() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "example")
	must(err)
	defer os.RemoveAll(dir)
	ctx := context.Background()
	path := filepath.Join(dir, "orders.db")
	store, err := bolt.Open(path)
	must(err)
	must(state.Reset(ctx, store, "orders"))
	must(store.Close())

	before, after, err := bolt.Compact(ctx, path)
	must(err)
	store, layout, err := bolt.OpenChecked(ctx, path)
	must(err)
	defer store.Close()
	report, err := state.Check(ctx, store, "orders", state.CheckOptions{})
	must(err)
	fmt.Println("smaller:", after < before, "flaws:", len(layout.Flaws), "damage:", len(report.Damage))
	// Output: smaller: true flaws: 0 damage: 0
}
