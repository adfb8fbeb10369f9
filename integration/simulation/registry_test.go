package simulation

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/tine/tine/internal/cluster"
)

// registry stands for etcd.
type registry struct {
	mu     sync.Mutex
	view   cluster.View
	leases map[cluster.Member]time.Time
}

func (r *registry) drop(gone func(cluster.Member) bool) {
	r.view.Workers = slices.DeleteFunc(slices.Clone(r.view.Workers), gone)
}

// renew lists a worker, and stores its assignment if it leads.
func (r *registry) renew(w cluster.Member, resigned bool, a *cluster.Assignment) cluster.View {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drop(func(other cluster.Member) bool {
		return time.Now().After(r.leases[other]) || resigned && other == w
	})
	if r.leases[w] = time.Now().Add(patience); !slices.Contains(r.view.Workers, w) {
		r.view.Workers = append(r.view.Workers, w)
	}
	if leader, _ := r.view.Leader(); leader == w && a != nil {
		r.view.Assignment = *a
	}
	return r.view
}

func (r *registry) leave(w cluster.Member) (last bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drop(func(other cluster.Member) bool { return other == w })
	return len(r.view.Workers) == 0
}

// evict is harsher than etcd: a call that is late also drops a worker that has listed itself again.
func (r *registry) evict(w cluster.Member) (listed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	listed = slices.Contains(r.view.Workers, w)
	r.drop(func(other cluster.Member) bool { return other == w })
	return listed
}

func (r *registry) wipe() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.view = cluster.View{}
}

// member polls the registry, so its view is always a little old.
type member struct {
	p    *process
	self cluster.Member
	stop context.CancelFunc
	done chan struct{}

	mu       sync.Mutex
	view     cluster.View
	changed  chan struct{}
	assigned *cluster.Assignment
	resigned bool
	trouble  error
}

func (p *process) Join(ctx context.Context, _ string, self cluster.Member) (cluster.Membership, error) {
	m := &member{p: p, self: self, changed: make(chan struct{}), done: make(chan struct{})}
	if ctx, m.stop = context.WithCancel(ctx); m.refresh(ctx) != nil {
		m.stop()
		return nil, errOutage
	}
	go func() {
		defer close(m.done)
		for sleep(ctx, patience/10) == nil {
			_ = m.refresh(ctx) // Trouble has it.
		}
	}()
	return m, nil
}

func (m *member) refresh(ctx context.Context) error {
	m.mu.Lock()
	resigned, assigned := m.resigned, m.assigned
	m.mu.Unlock()
	view, err := call(ctx, m.p, " registry", &m.p.unlisted, func() (cluster.View, error) { return m.p.registry.renew(m.self, resigned, assigned), nil })
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.trouble = err; err == nil && m.resigned == resigned {
		if leader, _ := view.Leader(); leader != m.self {
			m.assigned = nil
		}
		m.resigned = false
		m.show(view)
	}
	return err
}

func (m *member) show(view cluster.View) {
	if !reflect.DeepEqual(view, m.view) {
		close(m.changed)
		m.view, m.changed = view, make(chan struct{})
	}
}

func (m *member) View() (cluster.View, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.view, m.changed
}

func (m *member) Assign(a cluster.Assignment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a.LeftOut = maps.Clone(a.LeftOut)
	m.assigned = &a
}

func (m *member) Resign() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.resigned, m.assigned = true, nil
	m.show(cluster.View{Assignment: m.view.Assignment, Workers: slices.DeleteFunc(slices.Clone(m.view.Workers), func(w cluster.Member) bool { return w == m.self })})
}

func (m *member) Evict(ctx context.Context, w cluster.Member) (bool, error) {
	dead := m.p.find(w.Address).ctx.Err() != nil
	m.p.demand(dead || m.p.refuses, "%s evicts %s, which is at most slow", m.p.name, w.Address)
	return call(ctx, m.p, " evict", &m.p.unlisted, func() (bool, error) {
		m.p.count(map[bool]string{true: "an eviction of a dead worker", false: "an eviction of a living worker"}[dead])
		return m.p.registry.evict(w), nil
	})
}

func (m *member) Trouble() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.trouble
}

func (m *member) Leave() bool {
	m.stop()
	<-m.done
	last, _ := call(m.p.ctx, m.p, " registry", &m.p.unlisted, func() (bool, error) { return m.p.registry.leave(m.self), nil })
	m.mu.Lock()
	defer m.mu.Unlock()
	m.show(cluster.View{})
	return last
}
