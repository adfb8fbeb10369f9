package drpc_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// A service opens a gRPC port for its topology, and a client reads a table through it.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	ports, err := drpc.Listen("", "127.0.0.1:0", drpc.Access{})
	check(err)
	defer ports.Close()
	ports.Open(slog.New(slog.DiscardHandler))

	t := trident.New("wordcount")
	words := trident.From(t, "words", tridenttest.NewFeed("be", "or", "be"))
	trident.PersistentAggregate(trident.GroupBy(words, ops.Self), "counts", ops.Count[string]())
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	store, err := bolt.Open(filepath.Join(dir, "state.db"))
	check(err)
	defer store.Close()
	h, err := trident.Start(context.Background(), t, store)
	check(err)
	defer h.Close()
	ports.Serve(h)

	client, err := drpc.Dial(ports.GRPC, drpc.Credentials{})
	check(err)
	defer client.Close()
	fmt.Println(drpc.NewTable[string, int64](client, "counts").AtLeast(1).Get(context.Background(), "be"))
	// Output: 2 true <nil>
}
