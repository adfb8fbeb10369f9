package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/retry"
)

const (
	// A worker that is left out is tried again after firstTrial, and after twice as long
	// for each recent fault, so that one that keeps failing does not keep the others from work.
	firstTrial, slowestTrial = 250 * time.Millisecond, 30 * time.Second
	forgiveAfter             = 2 * time.Minute
	// checkUp is how often the workers that are in are vetted again.
	checkUp = 15 * time.Second
)

// roster is the leader's knowledge of which workers can be given work. The registry only
// says that they are alive: each must also be in reach, and see the same store and input.
type roster struct {
	*Engine
	changed chan struct{}
	cutOff  chan error
	vetting sync.WaitGroup

	mu         sync.Mutex
	candidates []*candidate
}

type candidate struct {
	cluster.Worker
	forget  context.CancelFunc
	wake    chan struct{}
	vetted  chan struct{} // Closed after the first time.
	fit     bool
	leaving bool
	trouble error

	faults    int
	faultedAt time.Time
	notBefore time.Time
	accused   map[string]time.Time // When it last could not reach each other worker.
}

// update takes in the workers of a view.
func (r *roster) update(ctx context.Context, view cluster.View) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var listed []*candidate
	for _, w := range view.Workers {
		if c := r.find(w.ID); c != nil {
			listed = append(listed, c)
		} else if w.ID != r.self.ID {
			listed = append(listed, r.add(ctx, w))
		}
	}
	for _, c := range r.candidates {
		if !slices.Contains(listed, c) {
			c.forget()
		}
	}
	r.candidates = listed
	nudge(r.changed)
}

func (r *roster) add(ctx context.Context, w cluster.Worker) *candidate {
	c := &candidate{Worker: w, wake: make(chan struct{}, 1), vetted: make(chan struct{}), accused: map[string]time.Time{}}
	ctx, c.forget = context.WithCancel(ctx)
	vetted := sync.OnceFunc(func() { close(c.vetted) })
	r.vetting.Go(func() {
		defer vetted()
		for failures := 0; r.awaitTrial(ctx, c); vetted() {
			start := time.Now()
			err := r.vet(ctx, w)
			if failures++; err == nil {
				failures = 0
			}
			if ctx.Err() == nil {
				r.judge(c, start, failures, err)
			}
		}
	})
	return c
}

func (r *roster) awaitTrial(ctx context.Context, c *candidate) bool {
	for ctx.Err() == nil {
		r.mu.Lock()
		wait := time.Until(c.notBefore)
		r.mu.Unlock()
		if wait <= 0 {
			return true
		}
		select {
		case <-time.After(wait):
		case <-c.wake:
		case <-ctx.Done():
		}
	}
	return false
}

// judge takes a worker in, or says why not. One that is in stays in, since the batches
// show whether it can do its part, but input that only it sees must not go unmentioned.
func (r *roster) judge(c *candidate, began time.Time, failures int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.faultedAt.After(began) || c.leaving {
		return
	}
	switch c.notBefore = time.Now().Add((retry.Backoff{First: firstTrial, Most: 8 * firstTrial}).After(failures)); {
	case err == nil:
		c.fit, c.trouble, c.notBefore = true, nil, time.Now().Add(checkUp)
	case errors.Is(err, errCutOff):
		if failures > 1 {
			select {
			case r.cutOff <- err:
			default:
			}
		}
	case failures == 1: // A file may have been rotated just then.
	case failures == 2:
		r.cfg.Logger.Warn("a worker is not fit to share the work", "cause", err)
		fallthrough
	default:
		c.trouble = err
	}
	nudge(r.changed)
}

// awaitFirst waits until each worker has been vetted once.
func (r *roster) awaitFirst() {
	r.mu.Lock()
	all := r.candidates
	r.mu.Unlock()
	for _, c := range all {
		<-c.vetted
	}
}

func (r *roster) find(id string) *candidate {
	if i := slices.IndexFunc(r.candidates, func(c *candidate) bool { return c.ID == id }); i >= 0 {
		return r.candidates[i]
	}
	return nil
}

func (r *roster) change(id string, change func(*candidate)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.find(id); c != nil {
		change(c)
		nudge(c.wake)
		nudge(r.changed)
	}
}

// suspect leaves a worker out until it has been vetted again.
func (r *roster) suspect(id string, cause error) {
	r.change(id, func(c *candidate) {
		if !c.fit {
			return
		}
		if time.Since(c.faultedAt) > forgiveAfter {
			c.faults = 0
		}
		c.fit, c.trouble, c.faultedAt = false, cause, time.Now()
		c.notBefore, c.faults = c.faultedAt.Add(retry.Backoff{First: firstTrial, Most: slowestTrial}.After(c.faults+1)), c.faults+1
	})
}

// accusesMany notes that a worker cannot reach another, and reports whether it has lately
// said so of a second that is still listed.
func (r *roster) accusesMany(id, accused string) (many bool) {
	r.change(id, func(c *candidate) {
		c.accused[accused] = time.Now()
		maps.DeleteFunc(c.accused, func(other string, at time.Time) bool { return r.find(other) == nil || time.Since(at) > forgiveAfter })
		many = len(c.accused) > 1
	})
	return many
}

func (r *roster) leaves(id string) {
	r.change(id, func(c *candidate) {
		c.fit, c.leaving, c.trouble = false, true, errors.New("it is leaving")
		c.forget()
	})
}

// retry vets at once the workers that are left out, and waits for that.
func (r *roster) retry(ctx context.Context) {
	var all sync.WaitGroup
	for _, listed := range r.list() {
		if !listed.fit && !listed.leaving {
			all.Go(func() {
				start := time.Now()
				if r.vet(ctx, listed.Worker) == nil {
					r.mu.Lock()
					c := r.find(listed.ID)
					if r.mu.Unlock(); c != nil {
						r.judge(c, start, 0, nil)
					}
				}
			})
		}
	}
	all.Wait()
}

func (r *roster) list() (all []candidate) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.candidates {
		all = append(all, *c)
	}
	return all
}

// wanted returns the workers for a layout. tasks, if not zero, replaces their own.
func (r *roster) wanted(tasks int) []cluster.Worker {
	workers, standbys := []cluster.Worker{r.self}, []cluster.Worker(nil)
	for _, c := range r.list() {
		switch {
		case !c.fit:
		case c.Build == r.self.Build:
			workers = append(workers, c.Worker)
		default:
			c.Tasks = 0
			standbys = append(standbys, c.Worker)
		}
	}
	for i, w := range workers {
		workers[i].Tasks = cmp.Or(tasks, w.Tasks)
	}
	return append(workers, standbys...)
}

// leftOut says, by ID, why workers have no part.
func (r *roster) leftOut() (why map[string]string) {
	for _, c := range r.list() {
		if !c.fit && !c.leaving && c.trouble != nil {
			if why == nil {
				why = map[string]string{}
			}
			why[c.ID] = c.trouble.Error()
		}
	}
	return why
}
