package wait

import "sync"

// Lock is a mutex that may be held while waiting for a store, a worker or the time. A goroutine
// that waits for a [sync.Mutex] stops the clock of package testing/synctest, which the simulation runs on.
type Lock struct {
	mu   sync.Mutex
	free sync.Cond
	held bool
}

// Lock takes the lock, and waits if it is held.
func (l *Lock) Lock() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.held {
		if l.free.L == nil {
			l.free.L = &l.mu
		}
		l.free.Wait()
	}
	l.held = true
}

// Unlock releases the lock.
func (l *Lock) Unlock() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held = false
	l.free.Signal()
}

// Once is [sync.Once] on a [Lock].
type Once struct {
	lock Lock
	done bool
}

// Do runs call if this is the first Do. In any case it returns only once that first call has.
func (o *Once) Do(call func()) {
	o.lock.Lock()
	defer o.lock.Unlock()
	if !o.done {
		o.done = true
		call()
	}
}
