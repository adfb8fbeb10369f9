package simulation

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

const partitions, accounts = 3, 24

// order is a source record: number N of its partition, from 1.
type order struct{ Partition, N int }

// transfer is what an order becomes. Its accounts and amount are others at each attempt.
type transfer struct {
	order
	From, To, Cents int
}

// sequence is how far a partition's orders have come, and how many came out of turn.
type sequence struct{ Last, OutOfTurn int }

// books sums up the tables at one txid.
type books struct{ Cents, Digest, Orders, Windowed int }

func (b books) plus(o books) books {
	return books{b.Cents + o.Cents, b.Digest + o.Digest, b.Orders + o.Orders, b.Windowed + o.Windowed}
}

func ofAccount(account, cents int) books {
	return books{Cents: cents, Digest: (account + 1) * (account + 1) * cents}
}

// bank is the topology under test.
type bank struct {
	topology *trident.Topology
	balances trident.Table[int, int]
	inbox    trident.Inbox[int]
	audit    trident.Query[int, books]
	cards    cardTables
	screened trident.Table[int, int]
}

func numbers(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < n && yield(i); i++ {
		}
	}
}

func newBank(p *process) *bank {
	t := trident.New("bank")
	b := &bank{topology: t}
	orders := trident.From(t, "orders", orderSource{p})
	byPartition := trident.GroupBy(orders, func(o order) int { return o.Partition })
	_, sequences := trident.EachWithState(byPartition, "sequences", func(_ context.Context, s trident.State[int, sequence], o order, _ func(int)) error {
		now, _ := s.Get()
		if o.N != now.Last+1 {
			now.OutOfTurn++
		}
		s.Set(sequence{o.N, now.OutOfTurn})
		return nil
	})
	clock := trident.EventTime(func(o order) time.Time { return time.Unix(int64(o.N), 0) }).Idle(time.Second)
	windows := trident.Window(byPartition, "windows", clock, ops.Tumbling(10*time.Second), trident.KeepForever(), ops.Count[order]())
	trident.PersistentAggregate(trident.MapValues(windows.Results, func(r ops.Result[int64]) int64 { return ops.Net(r, ops.Self) }), "closed", ops.Sum[int64]())

	transfers := trident.Each(orders.Shuffle(), func(_ context.Context, o order, emit func(transfer)) error {
		if p.happens(p.name+" step", "a step that fails for longer than it is retried", p.failRate/10) {
			p.stepDown.cast(2 * time.Second)
		}
		if p.stepDown.left() > 0 {
			return errOutage
		}
		emit(transfer{o, p.roll(p.name+" from", accounts), p.roll(p.name+" to", accounts), 1 + p.roll(p.name+" cents", 999)})
		if p.flaky > 0 && p.roll(p.name+" flaky", p.flaky) == 0 {
			p.count("a call of a step that fails")
			return errOutage
		}
		return nil
	})
	if p.hasSink {
		transfers.To("transfers", remoteSink{p: p})
	}
	postings := trident.FlatMap(transfers, func(t transfer) iter.Seq[trident.Pair[int, int]] {
		return slices.Values([]trident.Pair[int, int]{{Key: t.From, Value: -t.Cents}, {Key: t.To, Value: t.Cents}})
	})
	b.balances = trident.PersistentAggregate(postings, "balances", ops.Sum[int]())

	b.inbox = trident.NewInbox[int](t, "events")
	if p.shortInbox {
		b.inbox.Keep(keep).Remember(remember)
	}
	trident.PersistentAggregate(trident.GroupBy(b.inbox.Events(), ops.Self), "tally", ops.Count[int]())

	if p.hasCards() {
		b.cards = newCardTables(t, orders, p.version)
	}
	if p.redrives {
		b.screened = addScreens(p, t, orders)
	}

	b.audit = trident.NewQuery(t, "audit", func(arg trident.Stream[int]) trident.Stream[books] {
		keys := trident.GroupBy(trident.FlatMap(arg, numbers), ops.Self)
		money := trident.Map(trident.Values(trident.StateQuery(keys, b.balances)), func(f ops.Found[int, int]) books { return ofAccount(f.Record, f.Value) })
		counts := trident.Map(trident.FoundValues(trident.StateQuery(keys, sequences)), func(s sequence) books { return books{Orders: s.Last, Windowed: s.Last} })
		return trident.Aggregate(trident.Merge(money, counts), ops.Aggregator[books, books]{
			Init:  func(b books) (books, error) { return b, nil },
			Merge: func(a, b books) (books, error) { return a.plus(b), nil },
		})
	})
	return b
}

// orderSource reads the orders that the world has so far.
type orderSource struct{ p *process }

func (s orderSource) Sharing() batch.Sharing[order] {
	return batch.Sharing[order]{Divides: s.p.divides}
}

type orderReader struct {
	p    *process
	from batch.Resume
	read [partitions]int
}

func (s orderSource) Open(ctx context.Context, from batch.Resume) (batch.Reader[order], error) {
	r := &orderReader{p: s.p, from: from}
	for i := range r.read {
		r.read[i], _ = strconv.Atoi(string(from.Positions[fmt.Sprint(i)])) // None is zero.
	}
	go func() {
		for woken := -1; sleep(ctx, 20*time.Millisecond) == nil; {
			if now := s.p.ordered(); now != woken {
				woken = now
				from.Wake()
			}
		}
	}()
	return r, nil
}

func (r *orderReader) Read(ctx context.Context, limit batch.Limit, emit func(batch.Block[order]) error) (batch.Cut, error) {
	cut := batch.Cut{Positions: map[string][]byte{}, Unread: map[string]bool{}}
	have, err := call(ctx, r.p, " source", &spell{}, func() (int, error) { return r.p.ordered(), nil })
	for turn, first := 0, r.p.roll(r.p.name+" partition", partitions); turn < partitions && err == nil; turn++ {
		i := (first + turn) % partitions
		name, from, n := fmt.Sprint(i), r.read[i], min(have-r.read[i], limit.Records)
		if !r.from.Owns(i) {
			continue
		}
		r.read[i], limit.Records = from+n, limit.Records-n
		if cut.Unread[name], cut.More = from+n < have, cut.More || from+n < have; n > 0 {
			cut.Positions[name] = fmt.Append(nil, from+n)
			err = emit(batch.Block[order]{Partition: name, First: int64(from + 1), Len: n, Decode: func(into []order) ([]order, error) {
				for j := range n {
					into = append(into, order{i, from + j + 1})
				}
				return into, nil
			}})
		}
	}
	return cut, err
}

func (*orderReader) Close() error { return nil }

// remoteSink is the world's sink, as one process reaches it.
type remoteSink struct {
	p *process
	batch.Writer[transfer]
}

func (s remoteSink) Open(ctx context.Context, at batch.Outlet) (batch.Writer[transfer], batch.Commit, error) {
	opened, err := call(ctx, s.p, " sink", &s.p.sinkDown, func() (o batch.Pair[batch.Commit, batch.Writer[transfer]], err error) {
		o.Value, o.Key, err = s.p.sink.Open(forever, at)
		return o, err
	})
	return remoteSink{s.p, opened.Value}, opened.Key, err
}

func (s remoteSink) Write(ctx context.Context, out batch.Output[transfer]) error {
	out.Records = slices.Clone(out.Records) // The request may outlive its caller.
	_, err := call(ctx, s.p, " sink", &s.p.sinkDown, func() (none struct{}, err error) {
		s.p.serial.Lock()
		defer s.p.serial.Unlock()
		if err = s.Writer.Write(forever, out); err == nil {
			s.p.checkDelivery(out)
		}
		return none, err
	})
	return err
}
