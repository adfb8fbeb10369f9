package etcd

import (
	"context"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/wait"
)

// membership runs a loop that keeps this worker's key in etcd, and its assignment if it leads, and reads back the
// current view.
type membership struct {
	*client
	self     cluster.Member
	topology string
	cancel   context.CancelFunc
	wake     chan struct{}
	done     chan struct{}
	session  *concurrency.Session // Used only by the loop.

	mu       sync.Mutex
	view     cluster.View
	revision int64 // Of the read that the view is from.
	changed  chan struct{}
	assigned *cluster.Assignment
	resigned bool // The worker has resigned, so its key must be deleted and created anew.
	lastErr  error
}

func (m *membership) dir() string { return m.address.prefix + m.topology + "/" }
func (m *membership) key() string { return m.dir() + workersDir + m.self.ID }

func (m *membership) run(ctx context.Context) {
	defer close(m.done)
	var w *watch
	defer func() { w.close() }()
	for ctx.Err() == nil {
		watched := w.revision()
		revision, err := m.refresh(ctx)
		if ctx.Err() == nil {
			m.setError(err)
		}
		if err != nil {
			m.await(ctx, m.leaseTTL/10, nil)
			continue
		}
		// After a restore has moved the revision back, a watch gets no events. Only a read detects that, so the
		// wait below is bounded. A read is cheap: it needs no new login, and writes nothing.
		if w.ended() || revision < watched {
			w.close()
			w = m.watchAfter(ctx, m.dir(), revision)
		}
		m.await(ctx, m.leaseTTL/2, w.changes)
	}
}

func (m *membership) await(ctx context.Context, timeout time.Duration, events <-chan struct{}) {
	select {
	case <-events:
	case <-m.wake:
	case <-time.After(timeout):
	case <-ctx.Done():
	}
}

func (m *membership) setError(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil && m.lastErr == nil {
		m.logger.Warn("going on with the workers that are known", "topology", m.topology, "cause", err)
	} else if err == nil && m.lastErr != nil {
		m.logger.Info("etcd is back", "topology", m.topology)
	}
	m.lastErr = err
}

// refresh reads the view, after registering this worker if it is not registered.
func (m *membership) refresh(ctx context.Context) (revision int64, err error) {
	for {
		m.mu.Lock()
		resigned := m.resigned
		m.mu.Unlock()
		views, revision, err := m.views(ctx, m.dir())
		if err != nil {
			return 0, err
		}
		view := views[m.topology]
		if resigned || !slices.Contains(view.Workers, m.self) || !m.hasLease() {
			if err := m.register(ctx, resigned, view); err != nil {
				return 0, m.wrapError(err)
			}
			continue
		}
		if wanted := m.publish(view, revision); wanted != nil && encode(*wanted) != encode(view.Assignment) {
			return revision, m.wrapError(m.store(ctx, *wanted, revision))
		}
		return revision, nil
	}
}

func (m *membership) hasLease() bool {
	if m.session == nil {
		return false
	}
	select {
	case <-m.session.Done():
		return false
	default:
		return true
	}
}

// register puts this worker's key under a new lease. A key that still exists keeps its creation revision, and so
// its rank in the election.
func (m *membership) register(ctx context.Context, resigned bool, now cluster.View) error {
	// If etcd has lost its data, let the workers of the running build register first.
	if before, _ := m.View(); now.Assignment.Build == "" && before.Assignment.Build != "" && before.Assignment.Build != m.self.Build {
		m.await(ctx, m.leaseTTL, nil)
	}
	call, cancel := context.WithTimeout(ctx, m.leaseTTL)
	defer cancel()
	if resigned {
		if _, err := m.Delete(call, m.key()); err != nil {
			return err
		}
		m.mu.Lock()
		m.resigned = false
		m.mu.Unlock()
	}
	lease, err := m.Grant(call, int64(math.Ceil(m.leaseTTL.Seconds())))
	if err != nil {
		return err
	}
	if m.session != nil {
		m.session.Orphan()
	}
	if m.session, err = concurrency.NewSession(m.Client, concurrency.WithLease(lease.ID)); err != nil {
		return err
	}
	if _, err = m.Put(call, m.key(), encode(m.self), clientv3.WithLease(lease.ID)); err != nil {
		m.session.Orphan() // The key may be under the old lease.
	}
	return err
}

// publish makes a view current. If this worker leads, it returns the assignment that the worker wants stored.
func (m *membership) publish(view cluster.View, revision int64) *cluster.Assignment {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.resigned {
		return nil
	}
	if leader, _ := view.Leader(); leader != m.self {
		m.assigned = nil
	}
	m.set(view)
	m.revision = revision
	return m.assigned
}

func (m *membership) set(view cluster.View) {
	if !reflect.DeepEqual(view, m.view) {
		close(m.changed)
		m.view = view
		m.changed = make(chan struct{})
	}
}

// store writes an assignment, unless this worker's key is gone or another assignment was written after revision.
func (m *membership) store(ctx context.Context, a cluster.Assignment, revision int64) error {
	ctx, cancel := context.WithTimeout(ctx, m.leaseTTL)
	defer cancel()
	listed := clientv3.Compare(clientv3.CreateRevision(m.key()), ">", 0)
	unchanged := clientv3.Compare(clientv3.ModRevision(m.dir()+assignmentKey), "<", revision+1)
	_, err := m.Txn(ctx).If(listed, unchanged).Then(clientv3.OpPut(m.dir()+assignmentKey, encode(a))).Commit()
	return err
}

func (m *membership) wakeLoop() {
	wait.Nudge(m.wake)
}

func (m *membership) View() (cluster.View, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.view, m.changed
}

func (m *membership) Assign(a cluster.Assignment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a.LeftOut = maps.Clone(a.LeftOut)
	for id, why := range a.LeftOut { // Invalid UTF-8 would not survive JSON, so the loop would rewrite it forever.
		a.LeftOut[id] = strings.ToValidUTF8(why, "?")
	}
	if !reflect.DeepEqual(&a, m.assigned) {
		m.assigned = &a
		m.wakeLoop()
	}
}

func (m *membership) Resign() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.resigned = true
	m.assigned = nil
	others := slices.DeleteFunc(slices.Clone(m.view.Workers), func(w cluster.Member) bool { return w == m.self })
	m.set(cluster.View{Assignment: m.view.Assignment, Workers: others})
	m.wakeLoop()
}

// Evict deletes the worker's key. Its lease then holds nothing, and is left to run out.
func (m *membership) Evict(ctx context.Context, w cluster.Member) (evicted bool, _ error) {
	m.mu.Lock()
	revision := m.revision
	m.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, m.leaseTTL)
	defer cancel()
	key := m.dir() + workersDir + w.ID
	unchanged := clientv3.Compare(clientv3.ModRevision(key), "<", revision+1)
	reply, err := m.Txn(ctx).If(unchanged).Then(clientv3.OpDelete(key)).Commit()
	if err != nil {
		return false, m.wrapError(err)
	}
	return reply.Succeeded && reply.Responses[0].GetResponseDeleteRange().GetDeleted() > 0, nil
}

func (m *membership) Trouble() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lastErr
}

func (m *membership) Leave() (last bool) {
	m.cancel()
	<-m.done
	if m.session != nil {
		ctx, cancel := context.WithTimeout(context.Background(), m.leaseTTL/5)
		defer cancel()
		others := clientv3.OpGet(m.dir()+workersDir, clientv3.WithPrefix(), clientv3.WithCountOnly())
		reply, err := m.Txn(ctx).Then(clientv3.OpDelete(m.key()), others).Commit() // If this fails, the lease expires.
		last = err == nil && reply.Responses[1].GetResponseRange().GetCount() == 0
		m.session = nil
	}
	_ = m.Close() // Its only error is the cancellation.
	m.mu.Lock()
	defer m.mu.Unlock()
	m.set(cluster.View{})
	return last
}
