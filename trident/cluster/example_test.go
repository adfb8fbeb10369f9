package cluster_test

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/cluster"
)

// A worker on a service's own gRPC server.
func Example() {
	_ = func(ctx context.Context, t *trident.Topology, store state.Store, listener net.Listener, token string) error {
		worker, err := cluster.New(cluster.Config{
			Etcd:      "http://etcd:2379",
			Advertise: "10.0.0.7:9000",
			Access:    drpc.Access{Token: token},
		})
		if err != nil {
			return err
		}
		defer worker.Close()

		server := grpc.NewServer(grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 10 * time.Second}))
		worker.Register(server)
		go server.Serve(listener) //nolint:errcheck // It ends with Stop.
		defer server.Stop()

		h, err := trident.Start(ctx, t, store, worker.Option())
		if err != nil {
			return err
		}
		return h.Wait()
	}
}
