package redisconn

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"
)

// Needs is what a [Client] is used for.
type Needs struct {
	// Rules are the ACL rules to suggest to a user who is refused a command.
	Rules string
	// Durable says to refuse a server that may lose a write which it has acknowledged, unless the URL has loss=ok.
	Durable bool
	// Blocked is how many connections may wait in blocking commands at once.
	Blocked int
	// Nodes is what earlier clients of the same URL have learnt. It may be nil.
	Nodes *Nodes
}

// Client reaches one server, the primary of a Sentinel, or a Cluster. It is safe for concurrent use.
type Client struct {
	address *Address
	needs   Needs
	// lateSyncs is how many more writes must be synced at once before the server counts as prompt again.
	lateSyncs atomic.Int32

	mu     sync.Mutex
	client goredis.UniversalClient
	// discovered says that the client fits the kind of server.
	discovered, closed bool
}

// New returns a client that connects when it is first used, and again as needed.
func New(a *Address, needs Needs) (*Client, error) {
	client, err := a.client(needs.Blocked)
	if err != nil && a.url.Query().Has("password") {
		err = errors.New("a parameter is unknown or malformed: percent-encode any & in the password") // The cause may quote a part of it.
	}
	if err != nil {
		return nil, invalid(err)
	}
	if needs.Nodes == nil {
		needs.Nodes = &Nodes{}
	}
	return &Client{address: a, needs: needs, client: client}, nil
}

func (c *Client) String() string { return c.address.String() }

// Close ends the connections, and so the calls that wait on them.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	return c.client.Close()
}

// On makes a call to the primary that has a key, and gives its error a kind.
func (c *Client) On(ctx context.Context, key string, call func(*goredis.Client) error) error {
	client, err := c.connect(ctx)
	if err != nil {
		return c.explain(err)
	}
	cluster, ok := client.(*goredis.ClusterClient)
	if !ok {
		server := client.(*goredis.Client)
		err := call(server)
		if goredis.HasErrorPrefix(err, "MOVED") { // The server has become a node of a Cluster.
			c.needs.Nodes.add(server)
			c.mu.Lock()
			c.discovered = false
			c.mu.Unlock()
		}
		return c.explain(err)
	}
	server, err := cluster.MasterForKey(ctx, key)
	if err != nil {
		cluster.ReloadState(ctx)
		return c.explain(err)
	}
	if err := call(server); err != nil {
		cluster.ReloadState(ctx)
		return c.explainAt(fmt.Sprintf("node %s of %s", server.Options().Addr, c), err)
	}
	return nil
}

// connect returns the client that fits the server. It holds no lock while it asks, so
// several first calls may each ask, and the first answer counts.
func (c *Client) connect(ctx context.Context) (goredis.UniversalClient, error) {
	c.mu.Lock()
	first, discovered := c.client, c.discovered
	c.mu.Unlock()
	if discovered {
		return first, nil
	}
	found, err := c.discover(ctx, first)

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.discovered || c.closed:
		if err == nil && found != first {
			_ = found.Close() // It has not been used.
		}
	case err != nil:
		return nil, err
	default:
		if found != first {
			_ = first.Close() // It has no more use.
		}
		c.client, c.discovered = found, true
	}
	return c.client, nil
}
