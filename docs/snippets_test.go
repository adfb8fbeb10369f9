package docs_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/grpc"

	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/drpc"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

// The manual quotes these, so that its code compiles.
var _ = []any{main, service, client, mount}

func main() {
	t := trident.New("wordcount")
	lines := trident.From(t, "lines", file.Lines("logs/*.txt"))
	words := trident.FlatMap(lines, strings.FieldsSeq)
	trident.PersistentAggregate(trident.GroupBy(words, ops.Self), "counts", ops.Count[string]())
	app.Main(t)
}

func service(ctx context.Context, t *trident.Topology, totals trident.Table[string, int64]) error {
	store, err := bolt.Open("payments.db")
	if err != nil {
		return err
	}
	defer store.Close()

	h, err := trident.Start(ctx, t, store)
	if err != nil {
		return err
	}
	defer h.Close()

	if err := h.CatchUp(ctx); err != nil {
		return err
	}
	cents, found, err := totals.Get(ctx, h, "ada")
	fmt.Println(cents, found)
	return err
}

func client(ctx context.Context) error {
	client, err := drpc.Dial("localhost:3772", drpc.Credentials{})
	if err != nil {
		return err
	}
	defer client.Close()

	reply, err := drpc.NewQuery[string, int64](client, "words").Call(ctx, "the whale")
	fmt.Println(reply)
	return err
}

func mount(h *trident.Handle, token string, mux *http.ServeMux, grpcServer *grpc.Server) error {
	server, err := drpc.NewServer(h.Service(), drpc.Access{Token: token})
	if err != nil {
		return err
	}
	mux.Handle("/tine/", http.StripPrefix("/tine", server))
	server.Register(grpcServer)
	return nil
}
