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

	"github.com/tine/tine/coordinator"
)

// membership is a loop that makes etcd say what this worker wants it to, and reads what it says.
type membership struct {
	*client
	self     coordinator.Worker
	topology string
	cancel   context.CancelFunc
	wake     chan struct{}
	done     chan struct{}
	session  *concurrency.Session // The loop's.

	mu       sync.Mutex
	view     coordinator.View
	changed  chan struct{}
	assigned *coordinator.Assignment
	resigned bool // The key that etcd has, if any, is of the place that was given up.
	trouble  error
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
			m.note(err)
		}
		if err != nil {
			m.await(ctx, m.patience/10, nil)
			continue
		}
		// A watch sees nothing once a restore has taken the revision back. Only a read shows
		// that, so the wait is bounded. A read needs no login, and is no write.
		if w.ended() || revision < watched {
			w.close()
			w = m.watchAfter(ctx, m.dir(), revision)
		}
		m.await(ctx, m.patience/2, w.changes)
	}
}

func (m *membership) await(ctx context.Context, most time.Duration, events <-chan struct{}) {
	select {
	case <-events:
	case <-m.wake:
	case <-time.After(most):
	case <-ctx.Done():
	}
}

func (m *membership) note(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil && m.trouble == nil {
		m.logger.Warn("going on with the workers that are known", "topology", m.topology, "cause", err)
	} else if err == nil && m.trouble != nil {
		m.logger.Info("etcd is back", "topology", m.topology)
	}
	m.trouble = err
}

// refresh reads the view, and first lists this worker if need be.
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
		if resigned || !slices.Contains(view.Workers, m.self) || !m.alive() {
			if err := m.list(ctx, resigned, view); err != nil {
				return 0, m.explain(err)
			}
			continue
		}
		if wanted := m.show(view); wanted != nil && encode(*wanted) != encode(view.Assignment) {
			return revision, m.explain(m.store(ctx, *wanted, revision))
		}
		return revision, nil
	}
}

func (m *membership) alive() bool {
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

// list puts this worker's key under a new lease. A key that is still there keeps its age.
func (m *membership) list(ctx context.Context, resigned bool, now coordinator.View) error {
	// If etcd has lost all, the build that runs must be the first to come back.
	if before, _ := m.View(); now.Assignment.Build == "" && before.Assignment.Build != "" && before.Assignment.Build != m.self.Build {
		m.await(ctx, m.patience, nil)
	}
	call, cancel := context.WithTimeout(ctx, m.patience)
	defer cancel()
	if resigned {
		if _, err := m.Delete(call, m.key()); err != nil {
			return err
		}
		m.mu.Lock()
		m.resigned = false
		m.mu.Unlock()
	}
	lease, err := m.Grant(call, int64(math.Ceil(m.patience.Seconds())))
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

// show passes on a view, and returns the assignment that this worker wants if it leads.
func (m *membership) show(view coordinator.View) *coordinator.Assignment {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.resigned {
		return nil
	}
	if leader, _ := view.Leader(); leader != m.self {
		m.assigned = nil
	}
	m.set(view)
	return m.assigned
}

func (m *membership) set(view coordinator.View) {
	if !reflect.DeepEqual(view, m.view) {
		close(m.changed)
		m.view = view
		m.changed = make(chan struct{})
	}
}

// store writes an assignment, unless this worker's key has gone or another has been written since a revision.
func (m *membership) store(ctx context.Context, a coordinator.Assignment, revision int64) error {
	ctx, cancel := context.WithTimeout(ctx, m.patience)
	defer cancel()
	listed := clientv3.Compare(clientv3.CreateRevision(m.key()), ">", 0)
	unchanged := clientv3.Compare(clientv3.ModRevision(m.dir()+assignmentKey), "<", revision+1)
	_, err := m.Txn(ctx).If(listed, unchanged).Then(clientv3.OpPut(m.dir()+assignmentKey, encode(a))).Commit()
	return err
}

func (m *membership) nudge() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *membership) View() (coordinator.View, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.view, m.changed
}

func (m *membership) Assign(a coordinator.Assignment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a.LeftOut = maps.Clone(a.LeftOut)
	for id, why := range a.LeftOut { // JSON would give other bytes back, and they would be written for ever.
		a.LeftOut[id] = strings.ToValidUTF8(why, "?")
	}
	if !reflect.DeepEqual(&a, m.assigned) {
		m.assigned = &a
		m.nudge()
	}
}

func (m *membership) Resign() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.resigned = true
	m.assigned = nil
	m.set(coordinator.View{Assignment: m.view.Assignment, Workers: slices.DeleteFunc(slices.Clone(m.view.Workers), func(w coordinator.Worker) bool { return w == m.self })})
	m.nudge()
}

func (m *membership) Trouble() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.trouble
}

func (m *membership) Leave() (last bool) {
	m.cancel()
	<-m.done
	if m.session != nil {
		ctx, cancel := context.WithTimeout(context.Background(), m.patience/5)
		defer cancel()
		others := clientv3.OpGet(m.dir()+workersDir, clientv3.WithPrefix(), clientv3.WithCountOnly())
		reply, err := m.Txn(ctx).Then(clientv3.OpDelete(m.key()), others).Commit() // Else its lease runs out.
		last = err == nil && reply.Responses[1].GetResponseRange().GetCount() == 0
		m.session = nil
	}
	_ = m.Close() // It only says that it was cancelled.
	m.mu.Lock()
	defer m.mu.Unlock()
	m.set(coordinator.View{})
	return last
}
