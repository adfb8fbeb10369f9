package filesink_test

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/tine/tine/connect/filesink"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

type Order struct {
	User  string `json:"user"`
	Cents int    `json:"cents"`
}

func ExampleJSONLines() {
	showFiles(func(orders trident.Stream[Order], dir string) {
		orders.To("archive", filesink.JSONLines[Order](dir))
	})
	// Output:
	// {"user":"ada","cents":250}
	// {"user":"Hopper, Grace","cents":900}
}

func ExampleEncoded() {
	showFiles(func(orders trident.Stream[Order], dir string) {
		rows := filesink.Encoded(dir, ".csv", func(to []byte, o Order) ([]byte, error) {
			buffer := bytes.NewBuffer(to)
			err := csv.NewWriter(buffer).WriteAll([][]string{{o.User, strconv.Itoa(o.Cents)}})
			return buffer.Bytes(), err
		})
		orders.To("report", rows.Header("user,cents\n").MaxAge(5*time.Minute))
	})
	// Output:
	// user,cents
	// ada,250
	// "Hopper, Grace",900
}

func showFiles(send func(orders trident.Stream[Order], dir string)) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	store, err := bolt.Open(filepath.Join(dir, "state.db"))
	check(err)
	defer store.Close()

	t := trident.New("orders")
	send(trident.From(t, "orders", tridenttest.NewFeed(Order{"ada", 250}, Order{"Hopper, Grace", 900})), filepath.Join(dir, "out"))
	h, err := trident.Start(context.Background(), t, store, trident.WithDrain())
	check(err)
	check(h.Wait())

	paths, _ := filepath.Glob(filepath.Join(dir, "out", "[0-9]*"))
	for _, path := range paths {
		text, err := os.ReadFile(path)
		check(err)
		fmt.Print(string(text))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
