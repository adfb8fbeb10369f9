package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"

	"github.com/tine/tine/integration/bench/payments/job"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
)

const payingUsers = 10_000

// payment is an event with a random id of 128 bits.
type payment struct {
	id          [16]byte
	user, cents int64
}

// paymentAt makes a payment from its number alone, so that any can be sent again.
func paymentAt(number int) (p payment) {
	var random rand.PCG
	random.Seed(uint64(number), uint64(number))
	binary.BigEndian.PutUint64(p.id[:], random.Uint64())
	binary.BigEndian.PutUint64(p.id[8:], random.Uint64())
	p.user = int64(random.Uint64() % payingUsers)
	p.cents = int64(random.Uint64() % 100_000)
	return p
}

func (p payment) appendUser(to []byte) []byte {
	return strconv.AppendInt(append(to, "user-"...), p.user, 10)
}

func (p payment) appendJSON(to []byte) []byte {
	to = hex.AppendEncode(append(to, `{"id":"`...), p.id[:])
	to = p.appendUser(append(to, `","user":"`...))
	to = strconv.AppendInt(append(to, `","cents":`...), p.cents, 10)
	return append(to, "}\n"...)
}

// inboxClient sends one post at a time.
type inboxClient interface {
	post([]payment) (query.Posted, error)
	io.Closer
}

// httpPoster has one connection, and writes its requests itself. An [http.Client] would take about as much of the
// shared cores as the server does.
type httpPoster struct {
	net.Conn
	replies       *bufio.Reader
	request, body []byte
}

func dialInbox(address string) (inboxClient, error) {
	conn, err := net.Dial("tcp", address)
	return &httpPoster{Conn: conn, replies: bufio.NewReader(conn)}, err
}

func (c *httpPoster) post(payments []payment) (posted query.Posted, _ error) {
	c.body = c.body[:0]
	for _, p := range payments {
		c.body = p.appendJSON(c.body)
	}
	const format = "POST /inbox/payments?id=id HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s"
	c.request = fmt.Appendf(c.request[:0], format, len(c.body), c.body)
	if _, err := c.Write(c.request); err != nil {
		return posted, err
	}
	reply, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		return posted, err
	}
	text, err := io.ReadAll(reply.Body)
	if err := errors.Join(err, reply.Body.Close()); err != nil {
		return posted, err
	}
	if reply.StatusCode != http.StatusOK {
		return posted, fmt.Errorf("%s: %s", reply.Status, text)
	}
	err = json.Unmarshal(text, &posted)
	return posted, err
}

// goPoster calls AppendAll on a topology in this process.
type goPoster struct {
	inbox  trident.Inbox[job.Payment]
	handle *trident.Handle
}

func (c goPoster) post(payments []payment) (query.Posted, error) {
	events := make([]trident.Pair[string, job.Payment], len(payments))
	for i, p := range payments {
		events[i].Key = hex.EncodeToString(p.id[:])
		events[i].Value = job.Payment{User: string(p.appendUser(make([]byte, 0, 16))), Cents: p.cents}
	}
	return c.inbox.AppendAll(context.Background(), c.handle, events)
}

func (goPoster) Close() error { return nil }
