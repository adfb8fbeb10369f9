package generate_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tine/tine/connect/generate"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
)

func ExampleRecords() {
	t := trident.New("demo")
	users := generate.Records(func(n int64) string { return fmt.Sprint("user", n%2) })
	visits := trident.From(t, "visits", users.PerSecond(100).UpTo(3))
	visits.ToFunc("print", func(_ context.Context, _, user string) error {
		_, err := fmt.Println(user)
		return err
	})

	dir, err := os.MkdirTemp("", "demo")
	check(err)
	defer os.RemoveAll(dir)
	store, err := bolt.Open(filepath.Join(dir, "state.db"))
	check(err)
	defer store.Close()
	h, err := trident.Start(context.Background(), t, store, trident.WithDrain())
	check(err)
	check(h.Wait())
	// Output:
	// user1
	// user0
	// user1
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
