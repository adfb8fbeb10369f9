package drpc

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc/drpcpb"
	"github.com/tine/tine/query"
)

// MaxPost is the most bytes, unpacked, in an HTTP request that appends events. Over gRPC it is [MaxRequest].
const MaxPost = 16 << 20

func (s *Server) append(ctx context.Context, read func() (query.Post, error)) (posted query.Posted, err error) {
	err = s.posts.run(query.Request{}, func() error {
		p, err := read()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
		defer cancel()
		posted, err = s.service.Append(ctx, p)
		return err
	})
	return posted, err
}

func (s *Server) appendOverHTTP(out *response, r *http.Request, inbox string) error {
	if r.Method != http.MethodPost {
		out.Header().Set("Allow", http.MethodPost)
		return batch.Errorf(errMethod, "this path takes only POST")
	}
	params, err := url.ParseQuery(r.URL.RawQuery)
	p := query.Post{Inbox: inbox, ID: r.Header.Get("Idempotency-Key"), IDField: params.Get("id")}
	params.Del("id")
	if err != nil || len(params) > 0 {
		return batch.Errorf(query.ErrArgument, "the only parameter here is id=MEMBER")
	}
	// The size of a compressed or chunked body is unknown until it has been read, so reserve the maximum.
	encoding := r.Header.Get("Content-Encoding")
	maxSize := min(r.ContentLength, MaxPost)
	if maxSize < 0 || encoding != "" {
		maxSize = MaxPost
	}
	held, err := s.postBytes.reserve(r.Context(), postCost(maxSize))
	if err != nil {
		return err
	}
	defer held.release()
	_ = out.control.SetReadDeadline(time.Now().Add(clientTimeout))
	posted, err := s.append(r.Context(), func() (_ query.Post, err error) {
		if encoding == "gzip" {
			r.Body, err = gzip.NewReader(r.Body)
		}
		if err != nil || encoding != "gzip" && encoding != "" && encoding != "identity" {
			return p, batch.Errorf(query.ErrArgument, "the body must be plain or gzip, as its Content-Encoding says")
		}
		p.Body, err = readBody(out.ResponseWriter, r, MaxPost)
		held.shrinkTo(postCost(int64(len(p.Body))))
		return p, err
	})
	if err != nil {
		return err
	}
	return send(out, posted, out.line)
}

func (g grpcService) Append(ctx context.Context, r *drpcpb.AppendRequest) (*drpcpb.Reply, error) {
	markRequestRead(ctx)
	if err := g.server.access.AdmitGRPC(ctx); err != nil {
		return nil, err
	}
	held, err := g.server.postBytes.tryReserve(postCost(int64(len(r.GetBody()))))
	if err != nil {
		return nil, toStatus(err)
	}
	defer held.release()
	posted, err := g.server.append(ctx, func() (query.Post, error) {
		return query.Post{Inbox: r.GetInbox(), Body: r.GetBody(), ID: r.GetId(), IDField: r.GetIdField()}, checkPost(r.GetBody())
	})
	if err != nil {
		return nil, toStatus(err)
	}
	result, err := json.Marshal(posted)
	return toReply(query.Answer{Result: result}), toStatus(err)
}

func checkPost(body []byte) error {
	if len(body) > MaxRequest {
		return oversized(MaxRequest)
	}
	return nil
}

// Append implements [query.Service].
func (c *Client) Append(ctx context.Context, p query.Post) (query.Posted, error) {
	if err := checkPost(p.Body); err != nil {
		return query.Posted{}, err
	}
	request := &drpcpb.AppendRequest{Inbox: p.Inbox, Body: p.Body, Id: p.ID, IdField: p.IDField}
	reply, err := decode[query.Posted](toAnswer(c.stub.Append(ctx, request)))
	return reply.Result, err
}
