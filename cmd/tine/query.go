package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/certs"
	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/query"
)

// remoteFlags is the flags that reach a running topology.
type remoteFlags struct {
	GRPC    string `name:"grpc" env:"TINE_GRPC" placeholder:"ADDR" default:"${grpc}" help:"The topology's gRPC address. Default: ${grpc}."`
	Token   string `env:"TINE_TOKEN" placeholder:"SECRET" help:"The server's token. Other users can see flags, so use the variable."`
	TLS     bool   `help:"Connect by TLS. The flags below imply it."`
	TLSCA   string `name:"tls-ca" env:"TINE_TLS_CA" placeholder:"FILE" help:"${tls_ca_help}"`
	TLSName string `env:"TINE_TLS_NAME" placeholder:"HOST" help:"The name in that certificate. Default: that of the address."`
	TLSCert string `placeholder:"FILE" and:"pair" help:"A client certificate."`
	TLSKey  string `placeholder:"FILE" and:"pair" help:"Its key."`
}

// readFlags is the flags that query and watch share.
type readFlags struct {
	alwaysJSON
	remoteFlags
	After   string `placeholder:"RECEIPT" help:"Wait until the events of this receipt are committed."`
	AtLeast uint64 `placeholder:"TXID" help:"Wait until this txid is committed."`
}

func (r remoteFlags) credentials() (c drpc.Credentials, err error) {
	c.Token = strings.TrimSpace(r.Token)
	if r.TLS || r.TLSCA+r.TLSName+r.TLSCert != "" {
		c.TLS = &tls.Config{ServerName: r.TLSName}
	}
	if r.TLSCA != "" {
		c.TLS.RootCAs, err = certs.Pool(r.TLSCA)
	}
	if r.TLSCert != "" && err == nil {
		c.TLS.Certificates, err = certs.Pair(r.TLSCert, r.TLSKey)
	}
	return c, err
}

func (r remoteFlags) use(call func(*drpc.Client) error) error {
	if !utf8.ValidString(strings.Join(os.Args, " ")) { // The parser has replaced those bytes.
		return usageError{errors.New("gRPC carries only UTF-8 text: ask for other bytes over HTTP")}
	}
	if _, _, err := net.SplitHostPort(r.GRPC); err != nil || strings.Contains(r.GRPC, "/") {
		return usageError{fmt.Errorf("--grpc is %q, and must be HOST:PORT", r.GRPC)}
	}
	credentials, err := r.credentials()
	if err != nil {
		return usageError{err}
	}
	client, err := drpc.Dial(r.GRPC, credentials)
	if err != nil {
		return usageError{err}
	}
	switch err := errors.Join(call(client), client.Close()); {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "connection error"):
		return fmt.Errorf("cannot reach a topology at %s: check that it runs, that this is its gRPC port, and the --tls flags: %w",
			r.GRPC, err)
	default:
		return fmt.Errorf("%s: %w", r.GRPC, err)
	}
}

// call returns the request of the words NAME ARGS....
func (r readFlags) call(words []string) query.Request {
	return query.Request{
		Op:      query.Call,
		Name:    words[0],
		Args:    strings.Join(words[1:], " "),
		AtLeast: batch.TxID(r.AtLeast),
		After:   query.Receipt(r.After),
	}
}

func printAnswer(a query.Answer, err error) error {
	if err != nil {
		return err
	}
	line, err := text.JSON(a)
	if err == nil {
		_, err = fmt.Printf("%s\n", line)
	}
	return err
}

type queryCommand struct {
	Words   []string      `arg:"" optional:"" name:"name-and-args" help:"The query and its argument, or with --table the keys."`
	Table   string        `placeholder:"NAME" help:"Read the given keys of this table, or with none a page of it."`
	Prefix  string        `placeholder:"TEXT" help:"The start of the keys in the page."`
	Since   time.Time     `placeholder:"TIME" help:"Of the prefix's windows, those that start at this RFC 3339 time or later."`
	Until   time.Time     `placeholder:"TIME" help:"Those that start before this one."`
	From    string        `placeholder:"NEXT" help:"The next of the page before."`
	Limit   int           `placeholder:"N" help:"The most rows in the page. Default: 100."`
	Timeout time.Duration `default:"30s" help:"How long to wait for the answer."`
	readFlags
}

func (c queryCommand) Run(ctx context.Context) error {
	r := query.Request{
		Name:    c.Table,
		AtLeast: batch.TxID(c.AtLeast),
		After:   query.Receipt(c.After),
		Range:   query.Range[string]{Prefix: c.Prefix, Since: c.Since, Until: c.Until, From: c.From, Limit: c.Limit},
	}
	switch {
	case c.Table != "" && len(c.Words) == 0:
		r.Op = query.Scan
	case r.Range != query.Range[string]{}:
		return usageError{errors.New("--prefix, --since, --until, --from and --limit need a --table, and no keys")}
	case c.Table != "":
		r.Op = query.Get
		r.Keys = c.Words
	case len(c.Words) > 0:
		r = c.call(c.Words)
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	return c.use(func(client *drpc.Client) error { return printAnswer(client.Ask(ctx, r)) })
}

type watchCommand struct {
	Words []string `arg:"" optional:"" name:"name-and-args" help:"The query and its argument."`
	Table string   `placeholder:"NAME" help:"Watch this table in place of a query."`
	readFlags
}

func (c watchCommand) Run(ctx context.Context) error {
	r := query.Request{Op: query.Scan, Name: c.Table, AtLeast: batch.TxID(c.AtLeast), After: query.Receipt(c.After)}
	if (c.Table == "") == (len(c.Words) == 0) {
		return usageError{errors.New("name a query or a --table")}
	}
	if c.Table == "" {
		r = c.call(c.Words)
	}
	ctx, release := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer release()
	return c.use(func(client *drpc.Client) error {
		for answer, err := range client.Watch(ctx, r) {
			if err := printAnswer(answer, err); err != nil && ctx.Err() == nil {
				return err
			}
		}
		return nil
	})
}
