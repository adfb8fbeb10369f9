package trident

import (
	"cmp"
	"context"
	"io"
	"iter"
	"maps"
	"slices"

	"github.com/tine/tine/batch"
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

func (s service) find(r query.Request) (servable, error) {
	what, among := "table", s.served.tables
	if r.Op == query.Call {
		what, among = "query", s.served.queries
	}
	if found, ok := among[r.Name]; ok {
		return found, nil
	}
	return nil, batch.Errorf(query.ErrUnknown, "there is no %s %.100q: the queries are %q, and the tables %q",
		what, r.Name, sortedNames(s.served.queries), sortedNames(s.served.tables))
}

func (s service) Ask(ctx context.Context, r query.Request) (query.Answer, error) {
	if r.Op == query.List {
		if err := s.awaitRequest(ctx, r); err != nil {
			return query.Answer{}, err
		}
		txid, err := s.engine.LastCommit.Await(ctx, 0)
		if err != nil {
			return query.Answer{}, err
		}
		return answer(txid, s.served.names())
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
