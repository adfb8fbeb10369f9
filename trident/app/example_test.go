package app_test

import (
	"context"
	"fmt"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

// This is a whole main function. Run with --input FILE --drain, it prints how many lines that file has had.
func ExampleMain() {
	t := trident.New("lines")
	lines := trident.From(t, "lines", app.Input())
	total := trident.PersistentAggregate(trident.GroupAll(lines), "total", ops.Count[string]())

	app.Main(t, func(ctx context.Context, h *trident.Handle) error {
		n, _, err := total.Get(ctx, h, trident.All{})
		fmt.Println(n)
		return err
	})
}
