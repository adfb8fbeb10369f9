package trident_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func ExampleCall() {
	// This stands for a web service.
	locate := func(_ context.Context, city string) (string, error) {
		country, ok := map[string]string{"Oslo": "Norway", "Lima": "Peru"}[city]
		if !ok {
			return "", errors.New("the service answered 500")
		}
		return country, nil
	}

	t := trident.New("places")
	cities := trident.From(t, "cities", tridenttest.NewFeed("Oslo", "Atlantis", "Lima"))
	countries := trident.Call(cities, trident.Calls{InFlight: 50, Timeout: 2 * time.Second}, locate)
	countries.ToFunc("print", show)
	letters := tridenttest.NewSink[trident.DeadLetter]()
	t.DeadLetters().To("letters", letters)

	run(t)
	for _, letter := range letters.Records() {
		fmt.Printf("%s: %s\n", letter.Record, letter.Error)
	}
	// Output:
	// Norway
	// Peru
	// Atlantis: attempt 4 of 4 failed: the service answered 500
}

func ExampleStream_ToFunc_limits() {
	// This stands for a webhook.
	post := func(_ context.Context, _ string, order string) error {
		if order == "gin" {
			return trident.BadRecord(errors.New("the webhook answered 400"))
		}
		return nil
	}

	t := trident.New("orders")
	orders := trident.From(t, "orders", tridenttest.NewFeed("tea", "gin", "jam"))
	orders.ToFunc("webhook", post, trident.Calls{InFlight: 50})
	t.DeadLetters().ToFunc("print", func(_ context.Context, _ string, letter trident.DeadLetter) error {
		fmt.Printf("%s: %s\n", letter.Record, letter.Error)
		return nil
	})

	run(t)
	// Output: gin: the webhook answered 400
}
