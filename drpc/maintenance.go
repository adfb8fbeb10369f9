package drpc

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"unicode/utf8"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc/drpcpb"
	"github.com/tine/tine/query"
)

// maintenanceCall is a method of [query.Maintenance].
type maintenanceCall[Request, Result any] func(query.Maintenance, context.Context, Request) (Result, error)

// errNoKey keeps a request that has left out its key from erasing the empty key.
var errNoKey = batch.Errorf(query.ErrArgument, `the request has no "key"`)

// maintain calls the topology once it has started. The work may take many commits, so it gets the longest timeout.
func maintain[Request, Result any](ctx context.Context, p *Ports, call maintenanceCall[Request, Result], r Request) (Result, error) {
	var none Result
	ctx, cancel := context.WithTimeout(ctx, maxTimeout)
	defer cancel()
	t, err := p.awaitControl(ctx)
	if err != nil {
		return none, err
	}
	m, ok := t.(query.Maintenance)
	if !ok {
		return none, batch.Errorf(query.ErrUnknown, "this server neither erases nor re-drives: its topology is no query.Maintenance")
	}
	return call(m, ctx, r)
}

func maintainOverHTTP[Request, Result any](
	p *Ports, path string, parse func([]byte) (Request, error), call maintenanceCall[Request, Result],
) {
	p.handleGuarded(path, func(out *response, r *http.Request) error {
		if err := p.admitControl(out, r, http.MethodPost, path); err != nil {
			return err
		}
		if r.URL.RawQuery != "" {
			return batch.Errorf(query.ErrArgument, "this path takes no parameters: put them in the body, as JSON")
		}
		return p.adminSlots.run(query.Request{}, func() error {
			body, err := readBody(out.ResponseWriter, r, MaxRequest)
			if err != nil {
				return err
			}
			request, err := parse(body)
			if err != nil {
				return err
			}
			result, err := maintain(r.Context(), p, call, request)
			if err != nil {
				return err
			}
			return send(out, result, out.line)
		})
	})
}

// parseObject is strict, since a request that is misread would delete what its sender did not mean.
func parseObject[T any](body []byte, into *T) error {
	if !utf8.Valid(body) || !json.Valid(body) || !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		return batch.Errorf(query.ErrArgument, "the body must be one JSON object, in UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	return batch.Mark(query.ErrArgument, decoder.Decode(into))
}

func parseErasure(body []byte) (query.Erasure, error) {
	var e struct {
		query.Erasure
		Key *string `json:"key"`
	}
	if err := parseObject(body, &e); err != nil {
		return query.Erasure{}, err
	}
	if e.Key == nil {
		return query.Erasure{}, errNoKey
	}
	e.Erasure.Key = *e.Key
	return e.Erasure, nil
}

func parseRedrive(body []byte) (r query.Redrive, _ error) {
	if err := parseObject(body, &r); err != nil {
		return r, err
	}
	if r.IDs != nil && len(r.IDs) == 0 {
		return r, batch.Errorf(query.ErrArgument, `"ids" is empty: to pick letters of any id, leave it out`)
	}
	return r, nil
}

func (l lifecycleService) Erase(ctx context.Context, r *drpcpb.EraseRequest) (*drpcpb.Reply, error) {
	if err := l.ports.access.checkControl(callerOf(ctx)); err != nil {
		return nil, toStatus(err)
	}
	if r.Key == nil {
		return nil, toStatus(errNoKey)
	}
	done, err := maintain(ctx, l.ports, query.Maintenance.Erase, query.Erasure{Table: r.GetTable(), Key: r.GetKey(), Prefix: r.GetPrefix()})
	return replyWith(done.TxID, done, err)
}

func (l lifecycleService) Redrive(ctx context.Context, r *drpcpb.RedriveRequest) (*drpcpb.Reply, error) {
	if err := l.ports.access.checkControl(callerOf(ctx)); err != nil {
		return nil, toStatus(err)
	}
	letters := query.Redrive{IDs: r.GetIds(), Step: r.GetStep(), Key: r.GetKey(), Into: r.GetInto(), Discard: r.GetDiscard()}
	done, err := maintain(ctx, l.ports, query.Maintenance.Redrive, letters)
	return replyWith(done.TxID, done, err)
}

// Erase implements [query.Maintenance].
func (c *Client) Erase(ctx context.Context, e query.Erasure) (query.Erased, error) {
	if err := checkRequest(query.Request{Name: e.Table, Args: e.Key}); err != nil {
		return query.Erased{}, err
	}
	request := &drpcpb.EraseRequest{Table: e.Table, Key: &e.Key, Prefix: e.Prefix}
	reply, err := decode[query.Erased](toAnswer(drpcpb.NewLifecycleClient(c.conn).Erase(ctx, request)))
	return reply.Result, err
}

// Redrive implements [query.Maintenance].
func (c *Client) Redrive(ctx context.Context, r query.Redrive) (query.Redriven, error) {
	if err := checkRequest(query.Request{Keys: append([]string{r.Step, r.Key, r.Into}, r.IDs...)}); err != nil {
		return query.Redriven{}, err
	}
	request := &drpcpb.RedriveRequest{Ids: r.IDs, Step: r.Step, Key: r.Key, Into: r.Into, Discard: r.Discard}
	reply, err := decode[query.Redriven](toAnswer(drpcpb.NewLifecycleClient(c.conn).Redrive(ctx, request)))
	return reply.Result, err
}
