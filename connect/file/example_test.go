package file_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
)

// A second run on the same store reads only the line that was added.
func ExampleLines() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "orders")
	check(err)
	defer os.RemoveAll(dir)
	store, err := bolt.Open(filepath.Join(dir, "state"))
	check(err)
	defer store.Close()

	for _, content := range []string{"tea\ngin\n", "tea\ngin\ntea\n"} {
		check(os.WriteFile(filepath.Join(dir, "orders.txt"), []byte(content), 0o600))

		t := trident.New("orders")
		lines := trident.From(t, "lines", file.Lines(filepath.Join(dir, "*.txt")))
		counts := trident.PersistentAggregate(trident.GroupBy(lines, ops.Self), "counts", ops.Count[string]())
		h, err := trident.Start(ctx, t, store, trident.WithDrain())
		check(err)
		check(h.Wait())

		n, _, err := counts.Get(ctx, h, "tea")
		check(err)
		fmt.Println("tea:", n)
	}
	// Output:
	// tea: 1
	// tea: 2
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
