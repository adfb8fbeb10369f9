package tasks

import (
	"context"
	"sync"

	"github.com/tine/tine/internal/wait"
)

// Link carries frames to one component of another worker, in order and at most once, with flow control of its own.
type Link interface {
	// Send waits while the other end is behind, and takes the frame over. It is safe for concurrent use.
	Send(frame []byte) error
	// Wait returns why the link has ended, once it has. It ends with the context that it was opened under.
	Wait() error
}

// Mesh is a [Transport] over links: one to each component of each process, opened when
// it is first needed. One link for all would let a full queue hold up the frames that
// could empty it.
type Mesh struct {
	ctx  context.Context
	dial func(ctx context.Context, home int, component string) (Link, error)

	mu    sync.Mutex
	links map[route]*dialled
	fail  context.CancelCauseFunc
}

type route struct {
	home      int
	component string
}

type dialled struct {
	once wait.Once
	link Link
	err  error
}

// LinkError is a link that could not be opened, or has broken. Frames may have been lost.
type LinkError struct {
	Home int
	Err  error
}

// Error returns the message of the cause.
func (e *LinkError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *LinkError) Unwrap() error { return e.Err }

// NewMesh returns a mesh that lasts until ctx ends, or a link breaks. The other end
// of what dial opens must pass each message to [Graph.Receive].
func NewMesh(ctx context.Context, dial func(ctx context.Context, home int, component string) (Link, error)) *Mesh {
	m := &Mesh{dial: dial, links: map[route]*dialled{}}
	m.ctx, m.fail = context.WithCancelCause(ctx)
	return m
}

// Context ends with the mesh, and has a [LinkError] for its cause if a link broke. Run
// the graph under it, since a sender may have nothing more to send when frames are lost.
func (m *Mesh) Context() context.Context { return m.ctx }

// Send implements [Transport].
func (m *Mesh) Send(_ context.Context, home int, component string, frame []byte) error {
	link, err := m.link(home, component)
	if err != nil {
		m.fail(&LinkError{home, err})
	} else if link.Send(frame) == nil {
		return nil
	}
	<-m.ctx.Done() // The link's Wait has the cause.
	return context.Cause(m.ctx)
}

func (m *Mesh) link(home int, component string) (Link, error) {
	m.mu.Lock()
	d := m.links[route{home, component}]
	if d == nil {
		d = &dialled{}
		m.links[route{home, component}] = d
	}
	m.mu.Unlock()
	d.once.Do(func() {
		if d.link, d.err = m.dial(m.ctx, home, component); d.err == nil {
			go func() { m.fail(&LinkError{home, d.link.Wait()}) }()
		}
	})
	return d.link, d.err
}
