package storm

import (
	"context"

	"github.com/tine/tine/internal/tasks"
)

// Network opens links between processes. Package storm/grpc has one.
type Network interface {
	// Dial opens a link to the process at an address. It ends with ctx.
	Dial(ctx context.Context, address string) (Link, error)
	// Accept has each link that another process opens passed to serve, on a goroutine
	// of its own, and closed when that returns. ctx ends with the link. nil refuses links.
	Accept(serve func(ctx context.Context, link Link))
}

// Link carries messages of any size both ways, in order and at most once.
type Link = tasks.Link
