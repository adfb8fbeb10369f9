package tasks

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
