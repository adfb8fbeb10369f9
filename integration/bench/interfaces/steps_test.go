//go:build unix

package interfaces

import (
	"container/heap"
	"context"
	"strings"
	"testing"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/axiomhq/hyperloglog"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

// account is the state of a user.
type account struct {
	Events, Cents int64
	Seen          time.Time
	LastText      string
}

func (a account) with(e event) account {
	return account{a.Events + 1, a.Cents + e.Cents, e.time(), e.Text}
}

func (a account) digest(user string) digest {
	return digestOf(a.LastText, a.Events, a.Cents, a.Seen.UnixMilli(), int64(digestOf(user).Sum))
}

func accountDigest(user string, a account) digest { return a.digest(user) }

func structState(_ *testing.B, in *input) programs {
	return programs{
		tine: func(t *trial) digest {
			j := newJob(t)
			_, accounts := trident.EachWithState(trident.GroupBy(j.events(in), event.user), "accounts",
				func(_ context.Context, state trident.State[string, account], e event, _ func(struct{})) error {
					a, _ := state.Get()
					state.Set(a.with(e))
					return nil
				})
			j.timeDrain(t)
			return tableDigest(t, j, accounts, accountDigest)
		},
		plain: func(t *trial) (all digest) {
			accounts := map[string]account{}
			t.time(func() {
				for e := range in.events(t) {
					accounts[e.User] = accounts[e.User].with(e)
				}
			})
			for user, a := range accounts {
				all.add(a.digest(user))
			}
			return all
		},
	}
}

func timeSketches[A any](t *trial, in *input, agg ops.Aggregator[event, A], measure func(A) int64) digest {
	j := newJob(t)
	table := trident.PersistentAggregate(trident.GroupBy(j.events(in), event.group), "sketches", agg)
	j.timeDrain(t)
	return tableDigest(t, j, table, func(group string, sketch A) digest { return digestOf(group, measure(sketch)) })
}

func timePlainSketches[S any](t *trial, in *input, fresh func() *S, add func(*S, event), measure func(*S) int64) (all digest) {
	sketches := map[string]*S{}
	t.time(func() {
		for e := range in.events(t) {
			sketch := sketches[e.group()]
			if sketch == nil {
				sketch = fresh()
				sketches[strings.Clone(e.group())] = sketch
			}
			add(sketch, e)
		}
	})
	for group, sketch := range sketches {
		all.add(digestOf(group, measure(sketch)))
	}
	return all
}

func distinct(_ *testing.B, in *input) programs {
	return programs{
		tine: func(t *trial) digest {
			return timeSketches(t, in, ops.On(event.text, ops.ApproxDistinct[string]()),
				func(c ops.Cardinality) int64 { return int64(c.Estimate()) })
		},
		plain: func(t *trial) digest {
			return timePlainSketches(t, in, hyperloglog.New,
				func(s *hyperloglog.Sketch, e event) { s.Insert([]byte(e.Text)) },
				func(s *hyperloglog.Sketch) int64 { return int64(s.Estimate()) })
		},
	}
}

func quantiles(b *testing.B, in *input) programs {
	fresh := func() *ddsketch.DDSketch {
		s, err := ddsketch.NewDefaultDDSketch(0.01)
		must(b, err)
		return s
	}
	return programs{
		tine: func(t *trial) digest {
			return timeSketches(t, in, ops.On(event.cents, ops.Quantiles[int64]()),
				func(d ops.Distribution) int64 { return int64(d.Quantile(0.9)) })
		},
		plain: func(t *trial) digest {
			return timePlainSketches(t, in, fresh,
				func(s *ddsketch.DDSketch, e event) { must(t, s.Add(float64(e.Cents))) },
				func(s *ddsketch.DDSketch) int64 {
					value, err := s.GetValueAtQuantile(0.9)
					must(t, err)
					return int64(value)
				})
		},
	}
}

// sliding sums each group's cents over a minute, every ten seconds.
func sliding(_ *testing.B, in *input) programs {
	const slide, slices = 10 * time.Second, 6
	return programs{
		tine: func(t *trial) digest {
			j := newJob(t)
			sums := trident.Window(trident.GroupBy(j.events(in), event.group), "sums", trident.EventTime(event.time),
				ops.Sliding(slices*slide, slide), trident.KeepFor(0), ops.On(event.cents, ops.Sum[int64]()))
			return timeDigest(t, j, sums.Results, func(r trident.Pair[string, ops.Result[int64]]) digest {
				return digestOf(r.Key, r.Value.Window.End.Unix(), r.Value.Value)
			})
		},
		plain: func(t *trial) (all digest) {
			rings := map[string]*[slices]int64{}
			end, slice := event{}.time().Add(slide), 0
			closeWindows := func() {
				slice = (slice + 1) % slices
				for group, ring := range rings {
					var sum int64
					for _, cents := range ring {
						sum += cents
					}
					if sum > 0 {
						all.add(digestOf(group, end.Unix(), sum))
					}
					ring[slice] = 0
				}
				end = end.Add(slide)
			}
			t.time(func() {
				for e := range in.events(t) {
					for !e.time().Before(end) {
						closeWindows()
					}
					ring := rings[e.group()]
					if ring == nil {
						ring = new([slices]int64)
						rings[strings.Clone(e.group())] = ring
					}
					ring[slice] += e.Cents
				}
				for range slices {
					closeWindows()
				}
			})
			return all
		},
	}
}

// timers emits and forgets the account of a user who has been silent. About a third of the timers fire, and the rest are moved.
func timers(_ *testing.B, in *input) programs {
	silence := time.Duration(in.records/10) * time.Millisecond
	return programs{
		tine: func(t *trial) digest {
			j := newJob(t)
			silent, _ := trident.EachWithTimer(trident.GroupBy(j.events(in), event.user), "accounts", trident.EventTime(event.time),
				func(_ context.Context, state trident.TimedState[string, account], e event, _ func(account)) error {
					a, _ := state.Get()
					state.Set(a.with(e))
					state.SetTimer(e.time().Add(silence))
					return nil
				},
				func(_ context.Context, state trident.TimedState[string, account], emit func(account)) error {
					a, _ := state.Get()
					emit(a)
					state.Delete()
					return nil
				})
			return timeDigest(t, j, silent, func(p trident.Pair[string, account]) digest { return p.Value.digest(p.Key) })
		},
		plain: func(t *trial) (all digest) {
			users := map[string]*timer{}
			var queue timerQueue
			t.time(func() {
				for e := range in.events(t) {
					for len(queue) > 0 && !queue[0].due.After(e.time()) {
						first := heap.Pop(&queue).(*timer)
						all.add(first.digest(first.user))
						delete(users, first.user)
					}
					due := e.time().Add(silence)
					if u := users[e.User]; u != nil {
						u.account, u.due = u.with(e), due
						heap.Fix(&queue, u.index)
						continue
					}
					u := &timer{account: account{}.with(e), user: e.User, due: due}
					users[e.User] = u
					heap.Push(&queue, u)
				}
			})
			return all
		},
	}
}

type timer struct {
	account
	user  string
	due   time.Time
	index int
}

type timerQueue []*timer

func (q timerQueue) Len() int           { return len(q) }
func (q timerQueue) Less(i, j int) bool { return q[i].due.Before(q[j].due) }

func (q timerQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *timerQueue) Push(t any) {
	t.(*timer).index = len(*q)
	*q = append(*q, t.(*timer))
}

func (q *timerQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
