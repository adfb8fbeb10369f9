package trident_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// A backup can be restored into any store, under any name.
func ExampleHandle_Backup() {
	t := trident.New("wordcount")
	words := trident.From(t, "words", tridenttest.NewFeed("to", "be"))
	trident.PersistentAggregate(trident.GroupBy(words, ops.Self), "counts", ops.Count[string]())

	ctx := context.Background()
	var backup bytes.Buffer
	run(t, func(h *trident.Handle) {
		_, err := h.Backup(ctx, &backup)
		check(err)
	})

	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	store, err := bolt.Open(filepath.Join(dir, "restored.db"))
	check(err)
	defer store.Close()
	info, err := state.Restore(ctx, store, "copy", bytes.NewReader(backup.Bytes()), state.RestoreOptions{Recall: file.Recall})
	fmt.Println(info.Topology, info.Commit.TxID, err)
	// Output: wordcount 1 <nil>
}
