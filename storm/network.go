package storm

import "context"

// Network opens links between processes. Package storm/grpc has one.
type Network interface {
	// Dial opens a link to the process at an address. It ends with ctx.
	Dial(ctx context.Context, address string) (Link, error)
	// Accept has each link that another process opens passed to serve, on a goroutine
	// of its own, and closed when that returns. ctx ends with the link. nil refuses links.
	Accept(serve func(ctx context.Context, link Link))
}

// Link carries messages of any size both ways, in order and at most once. Each link has
// flow control of its own. One goroutine may receive while any number send.
type Link interface {
	// Send waits while the other end is behind, and takes the message over.
	Send(message []byte) error
	// Recv fails once the link is closed or broken. A process that is frozen or cut off
	// breaks its links within seconds, however quiet they are.
	Recv() ([]byte, error)
	// Close ends the link, and any call that waits on it. What the end that dialled has
	// just sent may be lost.
	Close()
}
