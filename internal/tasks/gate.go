package tasks

import (
	"sync"
)

// Mode is what the leader wants of the continuous tasks.
type Mode int

// The modes. Once Ending, spouts wait for their pending messages, and never emit again in the epoch.
const (
	Held Mode = iota
	Active
	Ending
)

// Gate passes the mode on to a worker's spouts. The zero Gate is Held.
type Gate struct {
	mu      sync.Mutex
	mode    Mode
	changed chan struct{}
}

// Set changes the mode.
func (g *Gate) Set(mode Mode) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.mode != mode && g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
	g.mode = mode
}

// Mode returns the mode, and a channel that is closed when the mode changes.
func (g *Gate) Mode() (Mode, <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.changed == nil {
		g.changed = make(chan struct{})
	}
	return g.mode, g.changed
}
