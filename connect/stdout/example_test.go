package stdout_test

import (
	"context"
	"log"
	"os"
	"path/filepath"

	"github.com/tine/tine/connect/stdout"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func ExampleJSONLines() {
	type Order struct {
		User  string `json:"user"`
		Cents int    `json:"cents"`
	}
	t := trident.New("orders")
	orders := trident.From(t, "orders", tridenttest.NewFeed(Order{"ada", 250}))
	orders.To("print", stdout.JSONLines[Order]())

	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	store, err := bolt.Open(filepath.Join(dir, "state.db"))
	check(err)
	defer store.Close()
	h, err := trident.Start(context.Background(), t, store, trident.WithDrain())
	check(err)
	check(h.Wait())
	// Output: {"user":"ada","cents":250}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
