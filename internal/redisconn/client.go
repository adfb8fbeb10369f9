package redisconn

import (
	"context"
	"errors"
	"sync"

	goredis "github.com/redis/go-redis/v9"
)

// Needs is what a [Client] is used for.
type Needs struct {
	// Rules are the ACL rules to suggest to a user who is refused a command.
	Rules string
	// Blocked is how many connections may wait in blocking commands at once.
	Blocked int
}

// Client reaches one server, the primary of a Sentinel, or a Cluster. It is safe for concurrent use.
type Client struct {
	address *Address
	needs   Needs

	mu     sync.Mutex
	client goredis.UniversalClient
}

// New returns a client that connects when it is first used, and again as needed.
func New(a *Address, needs Needs) (*Client, error) {
	client, err := a.client(nil, needs.Blocked)
	if err != nil && a.url.Query().Has("password") {
		err = errors.New("a parameter is unknown or malformed: percent-encode any & in the password") // The cause may quote a part of it.
	}
	if err != nil {
		return nil, invalid(err)
	}
	return &Client{address: a, needs: needs, client: client}, nil
}

func (c *Client) String() string { return c.address.String() }

// Close ends the connections, and so the calls that wait on them.
func (c *Client) Close() error { return c.current().Close() }

func (c *Client) current() goredis.UniversalClient {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.client
}

// On makes a call to the primary that has a key, and gives its error a kind.
func (c *Client) On(ctx context.Context, key string, call func(*goredis.Client) error) error {
	switch client := c.current().(type) {
	case *goredis.Client:
		err := call(client)
		if !goredis.HasErrorPrefix(err, "MOVED") || c.address.sentinel() {
			return c.explain(err)
		}
		if err := c.useCluster(ctx, client); err != nil {
			return err
		}
		return c.On(ctx, key, call)
	case *goredis.ClusterClient:
		server, err := client.MasterForKey(ctx, key)
		if err == nil {
			err = call(server)
		}
		if err != nil {
			client.ReloadState(ctx)
		}
		return c.explain(err)
	}
	panic("redisconn: a client of no known type")
}

// useCluster replaces the client of a server that has turned out to be a node of a Cluster.
func (c *Client) useCluster(ctx context.Context, single *goredis.Client) error {
	// The client asks only the nodes that it is given where the slots are, and this one may die.
	var nodes []string
	slots, err := single.ClusterSlots(ctx).Result() //nolint:staticcheck // The client itself asks so, and gets the same addresses.
	for _, slot := range slots {
		for _, node := range slot.Nodes {
			nodes = append(nodes, node.Addr)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client != single {
		return nil
	}
	if err != nil {
		return c.explain(err)
	}
	cluster, err := c.address.client(nodes, c.needs.Blocked)
	if err != nil {
		return invalid(err)
	}
	c.client = cluster
	return single.Close()
}
