package kafkatest

import (
	"context"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// patience ends a wait for what will never come.
const patience = 2 * time.Minute

// Broker is a cluster of one broker, which keeps its port and its data when it is restarted.
type Broker struct {
	// Addr is the host and port of a listener with no TLS and no login.
	Addr  string
	Admin *kadm.Client
	// Cluster is nil for a real broker. It changes at each restart.
	Cluster *kfake.Cluster
	// Secure is a real broker's other listener, which wants TLS and a login.
	Secure Secure
	// Dir holds a real broker's logs, a directory for each partition.
	Dir string

	client *kgo.Client
	topics atomic.Int64
	start  func() error
	kill   func()
}

// Fake starts kfake for the length of a test.
func Fake(t testing.TB, options ...kfake.Opt) *Broker {
	t.Helper()
	b, dir, port := &Broker{}, t.TempDir(), 0
	b.start = func() (err error) {
		if b.Cluster, err = kfake.NewCluster(append([]kfake.Opt{kfake.Ports(port), kfake.DataDir(dir)}, options...)...); err != nil {
			return err
		}
		cluster := b.Cluster
		b.kill = cluster.Close
		_, digits, _ := net.SplitHostPort(cluster.ListenAddrs()[0])
		port, err = strconv.Atoi(digits)
		return err
	}
	must(t, b.start())
	b.Addr = b.Cluster.ListenAddrs()[0]
	b.attach(t)
	return b
}

func (b *Broker) attach(t testing.TB) {
	t.Cleanup(b.Kill)
	b.client = b.Client(t)
	b.Admin = kadm.NewClient(b.client)
}

// Client returns a new client, for the length of a test. It produces to the partition that a record names.
func (b *Broker) Client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(b.Addr), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(10 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
	}, options...)...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// Kill ends the broker at once, if it is running.
func (b *Broker) Kill() {
	if b.kill != nil {
		b.kill()
		b.kill = nil
	}
}

// Restart starts a broker that has been killed.
func (b *Broker) Restart(t testing.TB) {
	t.Helper()
	must(t, b.start())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually calls a function until it returns nil, and ends the test if it never does.
func Eventually(t testing.TB, try func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for err := try(ctx); err != nil; err = try(ctx) {
		if ctx.Err() != nil {
			t.Fatalf("after %s: %v", patience, err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}
