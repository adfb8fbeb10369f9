package cluster

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tine/tine/internal/retry"
	"github.com/tine/tine/internal/wait"
)

const (
	// A worker that is left out is tried again after firstTrial, and after twice as long
	// for each recent fault, so that one that keeps failing does not keep the others from work.
	firstTrial   = 250 * time.Millisecond
	slowestTrial = 30 * time.Second
	forgiveAfter = 2 * time.Minute
	// checkUp is how often a worker that has passed is vetted again.
	checkUp = 15 * time.Second
)

// Roster is the leader's list of the other workers, and of which can be given work. It vets
// each of them again and again in the background. It is safe for concurrent use.
type Roster struct {
	self    Member
	vet     func(context.Context, Member) error
	logger  *slog.Logger
	changed chan struct{}
	cutOff  chan error
	vetting sync.WaitGroup

	mu         sync.Mutex
	candidates []*candidate
}

// NewRoster returns an empty roster. vet says why a worker cannot be given work, as [Vetter.Check] does.
func NewRoster(self Member, vet func(context.Context, Member) error, logger *slog.Logger) *Roster {
	return &Roster{self: self, vet: vet, logger: logger, changed: make(chan struct{}, 1), cutOff: make(chan error, 1)}
}

// Changed signals that [Roster.Wanted] may have another answer.
func (r *Roster) Changed() <-chan struct{} { return r.changed }

// CutOff yields an [ErrCutOff] when this worker cannot read the store and another can, so that the other should
// lead.
func (r *Roster) CutOff() <-chan error { return r.cutOff }

// Wait returns once all vetting has ended. Cancel the context given to [Roster.Update] first.
func (r *Roster) Wait() { r.vetting.Wait() }

// Listed is a worker on the roster, with what is wrong with it, if anything.
type Listed struct {
	Member
	Trouble error
}

// List returns this worker, and then the others.
func (r *Roster) List() []Listed {
	all := []Listed{{Member: r.self}}
	for _, c := range r.list() {
		all = append(all, Listed{c.Member, c.trouble})
	}
	return all
}

type candidate struct {
	Member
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

// Update starts vetting the workers that are new in a view, and forgets those that have gone.
func (r *Roster) Update(ctx context.Context, view View) {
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
	wait.Nudge(r.changed)
}

func (r *Roster) add(ctx context.Context, w Member) *candidate {
	c := &candidate{Member: w, wake: make(chan struct{}, 1), vetted: make(chan struct{}), accused: map[string]time.Time{}}
	ctx, c.forget = context.WithCancel(ctx)
	vetted := sync.OnceFunc(func() { close(c.vetted) })
	r.vetting.Go(func() {
		defer vetted()
		failures := 0
		for r.awaitTrial(ctx, c) {
			err := r.vet(ctx, w)
			failures++
			if err == nil {
				failures = 0
			}
			if ctx.Err() == nil {
				r.judge(c, failures, err)
			}
			vetted()
		}
	})
	return c
}

func (r *Roster) awaitTrial(ctx context.Context, c *candidate) bool {
	for ctx.Err() == nil {
		r.mu.Lock()
		pause := time.Until(c.notBefore)
		r.mu.Unlock()
		if pause <= 0 {
			return true
		}
		select {
		case <-time.After(pause):
		case <-c.wake:
		case <-ctx.Done():
		}
	}
	return false
}

// judge records the result of a vetting. A worker that has passed once stays fit, since the
// batches show whether it can do its part. Later failures are still reported, because it may see other input.
func (r *Roster) judge(c *candidate, failures int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.leaving {
		return
	}
	c.notBefore = time.Now().Add(retry.Backoff{First: firstTrial, Most: 8 * firstTrial}.After(failures))
	switch {
	case err == nil:
		c.fit = true
		c.trouble = nil
		c.notBefore = time.Now().Add(checkUp)
	case errors.Is(err, ErrCutOff):
		if failures > 1 {
			wait.Offer(r.cutOff, err)
		}
	case failures == 1: // A file may have been rotated just then.
	case failures == 2:
		r.logger.Warn("a worker is not fit to share the work", "cause", err)
		fallthrough
	default:
		c.trouble = err
	}
	wait.Nudge(r.changed)
}

// AwaitFirst waits until each worker has been vetted once.
func (r *Roster) AwaitFirst() {
	r.mu.Lock()
	all := r.candidates
	r.mu.Unlock()
	for _, c := range all {
		<-c.vetted
	}
}

func (r *Roster) find(id string) *candidate {
	if i := slices.IndexFunc(r.candidates, func(c *candidate) bool { return c.ID == id }); i >= 0 {
		return r.candidates[i]
	}
	return nil
}

func (r *Roster) change(id string, change func(*candidate)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.find(id); c != nil {
		change(c)
		wait.Nudge(c.wake)
		wait.Nudge(r.changed)
	}
}

// Suspect leaves a worker out until it has been vetted again.
func (r *Roster) Suspect(id string, cause error) {
	r.change(id, func(c *candidate) {
		if !c.fit {
			return
		}
		if time.Since(c.faultedAt) > forgiveAfter {
			c.faults = 0
		}
		c.fit = false
		c.trouble = cause
		c.faultedAt = time.Now()
		c.faults++
		c.notBefore = c.faultedAt.Add(retry.Backoff{First: firstTrial, Most: slowestTrial}.After(c.faults))
	})
}

// AccusesMany notes that a worker cannot reach another, and reports whether it has lately
// said so of a second that is still listed.
func (r *Roster) AccusesMany(id, accused string) (many bool) {
	r.change(id, func(c *candidate) {
		c.accused[accused] = time.Now()
		maps.DeleteFunc(c.accused, func(other string, at time.Time) bool { return r.find(other) == nil || time.Since(at) > forgiveAfter })
		many = len(c.accused) > 1
	})
	return many
}

// Leaves removes a worker that has said that it is leaving. It is not vetted again.
func (r *Roster) Leaves(id string) {
	r.change(id, func(c *candidate) {
		c.fit = false
		c.leaving = true
		c.trouble = errors.New("it is leaving")
		c.forget()
	})
}

// Retry vets at once the workers that are left out, and waits for that.
func (r *Roster) Retry(ctx context.Context) {
	var all sync.WaitGroup
	for _, listed := range r.list() {
		if !listed.fit && !listed.leaving {
			all.Go(func() {
				if r.vet(ctx, listed.Member) == nil {
					r.mu.Lock()
					c := r.find(listed.ID)
					r.mu.Unlock()
					if c != nil {
						r.judge(c, 0, nil)
					}
				}
			})
		}
	}
	all.Wait()
}

func (r *Roster) list() (all []candidate) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.candidates {
		all = append(all, *c)
	}
	return all
}

// Wanted returns the workers for the next layout: this one, the fit ones of its build, and then the standbys. If
// tasks is not zero, it replaces each worker's own parallelism.
func (r *Roster) Wanted(tasks int) []Member {
	workers := []Member{r.self}
	var standbys []Member
	for _, c := range r.list() {
		switch {
		case !c.fit:
		case c.Build == r.self.Build:
			workers = append(workers, c.Member)
		default:
			c.Tasks = 0
			standbys = append(standbys, c.Member)
		}
	}
	for i, w := range workers {
		workers[i].Tasks = cmp.Or(tasks, w.Tasks)
	}
	return append(workers, standbys...)
}

// LeftOut says, by ID, why workers have no part.
func (r *Roster) LeftOut() (why map[string]string) {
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
