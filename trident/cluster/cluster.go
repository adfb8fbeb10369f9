package cluster

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strconv"
	"time"

	"google.golang.org/grpc"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/cluster/etcd"
	"github.com/tine/tine/internal/rpc"
	"github.com/tine/tine/internal/rpc/grpcnet"
	"github.com/tine/tine/trident"
)

// DefaultPatience is how long a worker may be silent, unless [Config] says otherwise.
const DefaultPatience = 5 * time.Second

// Config describes a worker. Only Etcd and Advertise are needed on one machine.
type Config struct {
	// Etcd is one or more URLs with commas between, such as http://etcd:2379. docs/cluster.md has the forms for TLS.
	Etcd string
	// Advertise is the HOST:PORT at which the others reach this worker's gRPC server.
	Advertise string
	// Access says which workers are admitted, by the rules of the query servers, and
	// Credentials is what this one shows them. Its token is by default that of Access.
	Access      drpc.Access
	Credentials drpc.Credentials
	// Build names the code. Workers share batches only if it and their plans are the same.
	// The default is [ExecutableBuild].
	Build string
	// Patience is how long a worker may be silent before the others go on without it.
	Patience time.Duration
	Logger   *slog.Logger
}

// Worker is one topology's place in a cluster.
type Worker struct {
	cluster trident.Cluster
	network *grpcnet.Network
}

// New checks the settings. Nothing is dialled until the topology starts.
func New(c Config) (w *Worker, err error) {
	c.Patience = cmp.Or(c.Patience, DefaultPatience)
	c.Credentials.Token = cmp.Or(c.Credentials.Token, c.Access.Token)
	registry, err := etcd.New(c.Etcd, c.Patience, c.Logger)
	if c.Patience < time.Second {
		err = errors.Join(err, errors.New("the patience must be at least 1s"))
	}
	address, unfit := dialable(c.Advertise)
	if err := errors.Join(err, unfit, c.Access.Check()); err != nil {
		return nil, batch.Mark(batch.ErrInvalid, err)
	}
	if c.Build == "" {
		if c.Build, err = ExecutableBuild(); err != nil {
			return nil, err
		}
	}
	network := grpcnet.New(grpcnet.Config{DialOptions: c.Credentials.DialOptions(), Admit: c.Access.AdmitGRPC, Patience: c.Patience})
	return &Worker{
		trident.Cluster{Registry: registry, Network: rpc.Peers{Transport: network}, Address: address, Build: c.Build, Patience: c.Patience},
		network,
	}, nil
}

func dialable(address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	if n, _ := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || host == "" || ip.IsUnspecified() {
		return "", fmt.Errorf("other workers cannot dial %q: advertise the HOST:PORT at which they reach this one (--advertise)", address)
	}
	return net.JoinHostPort(host, port), nil
}

// ExecutableBuild returns a hash of the running program's file, and of any settings that change what it computes.
func ExecutableBuild(settings ...string) (string, error) {
	f, err := os.Open("/proc/self/exe") // The file at the program's path may be the next build by now.
	if err != nil {
		var path string
		if path, err = os.Executable(); err == nil {
			f, err = os.Open(path)
		}
	}
	sum := sha256.New()
	if err == nil {
		defer f.Close()
		_, err = io.Copy(sum, f)
	}
	if err != nil {
		return "", fmt.Errorf("cannot tell which build this is, so name it (--build): %w", err)
	}
	_, _ = fmt.Fprintf(sum, "%q", settings)
	return fmt.Sprintf("%.6x", sum.Sum(nil)), nil
}

// Register adds the service that other workers dial to a gRPC server, which must be serving
// before the topology starts. It must let clients ping every 10 s.
func (w *Worker) Register(on grpc.ServiceRegistrar) { w.network.Register(on) }

// Option returns what to pass to [trident.Start], once. Close on that handle then leaves the cluster, and Stop ends
// it.
func (w *Worker) Option() trident.Option { return trident.WithCluster(w.cluster) }

// Close ends the connections to other workers. Close the topology first.
func (w *Worker) Close() { w.network.Close() }
