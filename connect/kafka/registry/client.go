package registry

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tine/tine/batch"
)

// patience bounds the requests for one schema, even if the user's HTTP client has no timeout.
const patience = 30 * time.Second

// Client is a connection to a schema registry. Decoders and encoders may share one.
type Client struct {
	api    *sr.Client
	public string // The URL with no login.
}

// New returns a client of the registry at http://HOST:PORT or https://HOST:PORT. A USER:PASSWORD@ before
// the host is a basic login. options are franz-go's, for a token, TLS or more URLs. It sends no request.
func New(address string, options ...sr.ClientOpt) (*Client, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, batch.Errorf(batch.ErrInvalid, "the schema registry's URL is not of the form https://USER:PASSWORD@HOST:PORT, "+
			"with any / ? # @ or %% in the password percent-encoded")
	}
	var own []sr.ClientOpt
	if u.User != nil {
		password, _ := u.User.Password()
		own = append(own, sr.BasicAuth(u.User.Username(), password))
		u.User = nil
	}
	api, err := sr.NewClient(slices.Concat(own, []sr.ClientOpt{sr.URLs(u.String())}, options)...)
	if err != nil {
		return nil, batch.Errorf(batch.ErrInvalid, "the schema registry's options are wrong: %w", err)
	}
	return &Client{api, u.String()}, nil
}

// outage is for every failure but an unknown ID. Even a refused login or schema says nothing
// against the record at hand, and somebody may put it right while the topology waits.
func (c *Client) outage(doing string, err error) error {
	if response, ok := errors.AsType[*sr.ResponseError](err); ok {
		err = fmt.Errorf("HTTP %d: %.300s", response.StatusCode, response.Error())
	}
	return batch.Errorf(batch.ErrTransient, "schema registry %s: %s: %w", c.public, doing, err)
}

// lacks reports whether the registry itself says that it has no such thing. A bare 404 may come from a proxy or a wrong URL.
func lacks(err error, what *sr.Error) bool {
	response, ok := errors.AsType[*sr.ResponseError](err)
	return ok && response.StatusCode == http.StatusNotFound && response.SchemaError() == what
}

func (c *Client) schemaByID(ctx context.Context, id int) (sr.Schema, error) {
	schema, err := c.api.SchemaByID(ctx, id)
	if err == nil && schema.Schema == "" {
		err = errors.New("the answer has no schema")
	}
	switch {
	case lacks(err, sr.ErrSchemaNotFound):
		return schema, badRecord("schema registry %s has no schema %d", c.public, id)
	case err != nil:
		return schema, c.outage(fmt.Sprintf("reading schema %d", id), err)
	}
	return schema, nil
}

// register adds a schema to a subject, unless it is there. So a login that may only read will do for one that is.
func (c *Client) register(ctx context.Context, subject string, schema sr.Schema) (sr.SubjectSchema, error) {
	found, err := c.api.LookupSchema(ctx, subject, schema)
	if lacks(err, sr.ErrSubjectNotFound) || lacks(err, sr.ErrSchemaNotFound) {
		const next = -1 // The registry picks the ID and the version.
		if _, err = c.api.RegisterSchema(ctx, subject, schema, next, next); err == nil {
			found, err = c.api.LookupSchema(ctx, subject, schema)
		}
	}
	if err == nil && found.ID <= 0 {
		err = errors.New("the answer has no ID")
	}
	if err != nil {
		return found, c.outage("registering a schema for subject "+subject, err)
	}
	return found, nil
}

// decodeFunc reads what follows a message's schema ID.
type decodeFunc[T any] = func(data []byte) (T, error)

// decoder reads the framing, and leaves the rest to what compile has made of the message's schema. What
// compile has against a schema holds for good, unless it is an outage.
func decoder[T any](c *Client, format sr.SchemaType, compile func(context.Context, sr.Schema) (decodeFunc[T], error)) decodeFunc[T] {
	type compiled struct {
		decode decodeFunc[T]
		err    error
	}
	schemas := newCache(func(ctx context.Context, id int) (result compiled, _ error) {
		schema, err := c.schemaByID(ctx, id)
		if err != nil {
			return result, err
		}
		if schema.Type != format {
			return compiled{err: fmt.Errorf("it is %s, and not %s", schema.Type, format)}, nil
		}
		result.decode, result.err = compile(ctx, schema)
		if errors.Is(result.err, batch.ErrTransient) {
			return result, result.err
		}
		return result, nil
	})
	return func(message []byte) (value T, _ error) {
		if message == nil {
			return value, badRecord("it is null, as a tombstone is: check for nil before decoding")
		}
		id, data, err := new(sr.ConfluentHeader).DecodeID(message)
		if err != nil || id < 0 || id > math.MaxInt32 { // A registry's IDs are Java ints.
			return value, badRecord("it does not start with a zero byte and a schema ID")
		}
		schema, err := schemas.get(id)
		if err != nil {
			return value, err
		}
		if err = schema.err; err == nil {
			value, err = schema.decode(data)
		}
		if err != nil {
			return value, badRecord("schema %d: %w", id, err)
		}
		return value, nil
	}
}

// encoder calls register when the first value is written, and again only if that has failed. index is for Protobuf.
func encoder[T any](
	subject string, index []int,
	register func(ctx context.Context, subject string) (sr.SubjectSchema, error), marshal func(T) ([]byte, error),
) func(T) ([]byte, error) {
	headers := newCache(func(ctx context.Context, subject string) ([]byte, error) {
		schema, err := register(ctx, subject)
		if err != nil {
			return nil, err
		}
		return new(sr.ConfluentHeader).AppendEncode(nil, schema.ID, index)
	})
	return func(value T) ([]byte, error) {
		data, err := marshal(value)
		if err != nil {
			return nil, batch.Mark(batch.ErrBadRecord, err)
		}
		header, err := headers.get(subject)
		if err != nil {
			return nil, err
		}
		return slices.Concat(header, data), nil
	}
}

func badRecord(format string, args ...any) error {
	return batch.Errorf(batch.ErrBadRecord, format, args...)
}
