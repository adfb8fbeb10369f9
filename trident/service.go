package trident

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/query"
)

// servable is a query or a table, with its types behind text and JSON.
type servable interface {
	// form is the [text.Form] of its argument or its keys.
	form() string
	windowed() bool
	ask(ctx context.Context, h *Handle, r query.Request) (query.Answer, error)
	follow(ctx context.Context, h *Handle, r query.Request, yield func(query.Answer) bool) error
}

// postable is an inbox.
type postable interface {
	post(ctx context.Context, h *Handle, p query.Post) (query.Posted, error)
}

type served struct {
	queries, tables map[string]servable
	inboxes         map[string]postable
}

// Service returns the topology's queries and tables by name, for package drpc to serve.
func (h *Handle) Service() query.Service { return service{h} }

type service struct{ *Handle }

func sortedNames[V any](all map[string]V) []string {
	names := slices.AppendSeq([]string{}, maps.Keys(all))
	slices.Sort(names)
	return names
}

func (s served) names() query.Names {
	names := query.Names{
		Queries: sortedNames(s.queries), Tables: sortedNames(s.tables), Inboxes: sortedNames(s.inboxes),
		Arguments: forms(s.queries), Keys: forms(s.tables),
	}
	names.Windowed = slices.DeleteFunc(sortedNames(s.tables), func(name string) bool { return !s.tables[name].windowed() })
	return names
}

func forms(all map[string]servable) map[string]string {
	byName := map[string]string{}
	for name, one := range all {
		if form := one.form(); form != "" {
			byName[name] = form
		}
	}
	return byName
}

func (Query[A, R]) form() string { return text.Form[A]() }

func (Table[K, V]) form() string { return text.Form[K]() }

func (Query[A, R]) windowed() bool { return false }

func (t Table[K, V]) windowed() bool { return text.HasWindow(t.stored.Keys.Schema()) }

func (s service) find(r query.Request) (servable, error) {
	what, among := "table", s.served.tables
	if r.Op == query.Call {
		what, among = "query", s.served.queries
	}
	if found, ok := among[r.Name]; ok {
		return found, nil
	}
	return nil, batch.Errorf(query.ErrUnknown, "there is no %s %.100q: the queries are %q, and the tables %q", what, r.Name, sortedNames(s.served.queries), sortedNames(s.served.tables))
}

func (s service) Ask(ctx context.Context, r query.Request) (query.Answer, error) {
	if r.Op == query.List {
		if err := s.awaitRequest(ctx, r); err != nil {
			return query.Answer{}, err
		}
		txid, err := s.engine.LastCommit.Await(ctx, 0)
		return answer(txid, s.served.names(), err)
	}
	found, err := s.find(r)
	if err != nil {
		return query.Answer{}, err
	}
	return found.ask(ctx, s.Handle, r)
}

func (h *Handle) awaitRequest(ctx context.Context, r query.Request) error {
	if err := h.Await(ctx, r.AtLeast); err != nil || r.After == "" {
		return err
	}
	return h.AwaitReceipt(ctx, r.After)
}

func (s service) Append(ctx context.Context, p query.Post) (query.Posted, error) {
	if inbox, ok := s.served.inboxes[p.Inbox]; ok {
		return inbox.post(ctx, s.Handle, p)
	}
	return query.Posted{}, batch.Errorf(query.ErrUnknown, "there is no inbox %.100q, only %q", p.Inbox, sortedNames(s.served.inboxes))
}

func (s service) Backup(ctx context.Context, w io.Writer) error {
	_, err := s.Handle.Backup(ctx, w)
	return err
}

func (s service) Watch(ctx context.Context, r query.Request) iter.Seq2[query.Answer, error] {
	return func(yield func(query.Answer, error) bool) {
		found, err := s.find(r)
		if err = cmp.Or(r.CheckWatch(), err); err == nil {
			err = found.follow(ctx, s.Handle, r, func(a query.Answer) bool { return yield(a, nil) })
		}
		if err != nil {
			yield(query.Answer{}, err)
		}
	}
}

func answer[R any](txid batch.TxID, result R, err error) (query.Answer, error) {
	if err != nil {
		return query.Answer{}, err
	}
	encoded, err := text.JSON(result)
	if err != nil {
		return query.Answer{}, fmt.Errorf("the result cannot be sent as JSON: %w", err)
	}
	return query.Answer{TxID: txid, Result: encoded}, nil
}

// mostReply is the most bytes in a list of rows or values.
const mostReply = batch.MaxValueSize

// answerRows is answer for a list whose size only its JSON will show.
func answerRows[R any](txid batch.TxID, rows []R, err error) (query.Answer, error) {
	list := []byte{'['}
	for i := 0; i < len(rows) && err == nil; i++ {
		var row query.Answer
		if row, err = answer(txid, rows[i], nil); i > 0 {
			list = append(list, ',')
		}
		if list = append(list, row.Result...); len(list) > mostReply {
			err = batch.Errorf(batch.ErrTooLarge, "the result is over the limit of %d MiB: have the query aggregate, or ask for less", mostReply>>20)
		}
	}
	if err != nil {
		return query.Answer{}, err
	}
	return query.Answer{TxID: txid, Result: append(list, ']')}, nil
}

func (q Query[A, R]) admit(ctx context.Context, h *Handle, r query.Request) (A, error) {
	arg, err := text.Parse[A](r.Args)
	if err != nil {
		return arg, err
	}
	return arg, h.awaitRequest(ctx, r)
}

func (q Query[A, R]) answer(reply query.Reply[[]R], err error) (query.Answer, error) {
	switch {
	case !q.single:
		return answerRows(reply.TxID, reply.Result, err)
	case len(reply.Result) == 0:
		return answer[*R](reply.TxID, nil, err)
	}
	return answer(reply.TxID, reply.Result[0], err)
}

func (q Query[A, R]) ask(ctx context.Context, h *Handle, r query.Request) (query.Answer, error) {
	arg, err := q.admit(ctx, h, r)
	if err != nil {
		return query.Answer{}, err
	}
	return q.answer(q.Call(ctx, h, arg))
}

func (q Query[A, R]) follow(ctx context.Context, h *Handle, r query.Request, yield func(query.Answer) bool) error {
	arg, err := q.admit(ctx, h, r)
	if err != nil {
		return err
	}
	for reply, err := range q.Watch(ctx, h, arg) {
		if a, err := q.answer(reply, err); err != nil || !yield(a) {
			return err
		}
	}
	return nil
}

func (t Table[K, V]) ask(ctx context.Context, h *Handle, r query.Request) (query.Answer, error) {
	if r.Op == query.Get {
		return t.askKeys(ctx, h, r)
	}
	return t.askPage(ctx, h, r)
}

func (t Table[K, V]) askKeys(ctx context.Context, h *Handle, r query.Request) (_ query.Answer, err error) {
	if len(r.Keys) > query.MaxLimit {
		return query.Answer{}, batch.Errorf(batch.ErrTooLarge, "%d keys are over the limit of %d for one request", len(r.Keys), query.MaxLimit)
	}
	keys := make([]K, len(r.Keys))
	for i, key := range r.Keys {
		if keys[i], err = text.Parse[K](key); err != nil {
			return query.Answer{}, err
		}
	}
	if err := h.awaitRequest(ctx, r); err != nil {
		return query.Answer{}, err
	}
	txid, stored, err := t.get(ctx, h, keys, mostReply)
	values := make([]*V, len(keys))
	for i := 0; i < len(stored) && err == nil; i++ {
		if stored[i] != nil {
			values[i] = new(V)
			err = t.stored.Values.Decode(stored[i], values[i])
		}
	}
	return answer(txid, values, err)
}

func (t Table[K, V]) askPage(ctx context.Context, h *Handle, r query.Request) (_ query.Answer, err error) {
	typed := query.Range[K]{Fields: r.Range.Fields, From: r.Range.From, Limit: r.Range.Limit}
	typed.Since, typed.Until = r.Range.Since, r.Range.Until
	if prefix := r.Range.Prefix; prefix != "" {
		if typed.Prefix, err = text.Parse[K](prefix); err != nil {
			return query.Answer{}, err
		}
		if typed.Fields == 0 {
			typed.Fields = text.Fields(prefix, t.stored.Keys.Schema())
		}
	}
	if err := h.awaitRequest(ctx, r); err != nil {
		return query.Answer{}, err
	}
	page, err := t.Page(ctx, h, typed)
	rows := make([]text.Row[K, V], len(page.Rows))
	for i, row := range page.Rows {
		rows[i] = text.NewRow(t.stored.Keys, query.Change[K, V]{Key: row.Key, Value: row.Value})
	}
	a, err := answer(page.TxID, rows, err)
	a.Next = page.Next
	return a, err
}

func (t Table[K, V]) follow(ctx context.Context, h *Handle, r query.Request, yield func(query.Answer) bool) error {
	if err := h.awaitRequest(ctx, r); err != nil {
		return err
	}
	for changes, err := range t.Watch(ctx, h) {
		rows := make([]text.Row[K, V], len(changes.Rows))
		for i, change := range changes.Rows {
			rows[i] = text.NewRow(t.stored.Keys, change)
		}
		a, err := answer(changes.TxID, rows, err)
		if a.More = changes.More; err != nil || !yield(a) {
			return err
		}
	}
	return nil
}
