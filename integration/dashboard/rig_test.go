//go:build interop

package dashboard_test

import (
	"log/slog"
	"testing"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/dashboard"
)

const token = "a-token-for-the-tests"

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// listen serves the dashboard, as yet with no topology.
func listen(t *testing.T, address string, access drpc.Access) *drpc.Ports {
	t.Helper()
	ports := must(drpc.Listen(address, "", access))
	dashboard.Mount(ports)
	ports.Open(quiet)
	t.Cleanup(ports.Close)
	return ports
}
