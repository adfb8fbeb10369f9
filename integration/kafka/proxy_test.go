package kafka_test

import (
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tine/tine/integration/internal/kafkatest"
)

// proxy stands between a connector and a broker, real or not, and misbehaves as a network may.
type proxy struct {
	listener net.Listener
	broker   string

	mu     sync.Mutex
	faults faults
	seen   map[kmsg.Key]int

	fetchedBytes atomic.Int64
}

// faults may block. If one returns true, the connection is cut.
type faults struct {
	request, response func(kmsg.Key) (cut bool)
	listing           func(*kmsg.MetadataResponse)
	// throttle is the pause that each answer to a Produce asks for.
	throttle time.Duration
}

func newProxy(t *testing.T, b *kafkatest.Broker) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p := &proxy{listener: listener, broker: b.Addr, seen: map[kmsg.Key]int{}}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.serve(client)
		}
	}()
	return p
}

func (p *proxy) url(topic *kafkatest.Topic) string {
	return strings.Replace(topic.URL, p.broker, p.listener.Addr().String(), 1)
}

func (p *proxy) set(f faults) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = f
}

func (p *proxy) count(key kmsg.Key) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.seen[key]
}

func (p *proxy) serve(client net.Conn) {
	defer client.Close()
	broker, err := net.Dial("tcp", p.broker)
	if err != nil {
		return
	}
	defer broker.Close()
	for request := readFrame(client); request != nil; request = readFrame(client) {
		key, version := kmsg.Key(binary.BigEndian.Uint16(request)), int16(binary.BigEndian.Uint16(request[2:]))
		p.mu.Lock()
		f := p.faults
		p.seen[key]++
		p.mu.Unlock()
		if f.request != nil && f.request(key) {
			return
		}
		writeFrame(broker, request)
		response := readFrame(broker)
		if response == nil || f.response != nil && f.response(key) {
			return
		}
		if key == kmsg.Fetch {
			p.fetchedBytes.Add(int64(len(response)))
		}
		if key == kmsg.Metadata || key == kmsg.FindCoordinator || key == kmsg.Produce && f.throttle > 0 {
			response = p.rewrite(key, version, response, f)
		}
		writeFrame(client, response)
	}
}

// rewrite puts the proxy's port in place of the broker's, and adds any throttle.
func (p *proxy) rewrite(key kmsg.Key, version int16, frame []byte, f faults) []byte {
	const header = 5 // The request's number, and no tags.
	response, port := key.Response(), int32(p.listener.Addr().(*net.TCPAddr).Port)
	response.SetVersion(version)
	if response.ReadFrom(frame[header:]) != nil {
		return frame
	}
	switch r := response.(type) {
	case *kmsg.MetadataResponse:
		for i := range r.Brokers {
			r.Brokers[i].Port = port
		}
		if f.listing != nil {
			f.listing(r)
		}
	case *kmsg.ProduceResponse:
		r.ThrottleMillis = int32(f.throttle.Milliseconds())
	case *kmsg.FindCoordinatorResponse:
		for i := range r.Coordinators {
			r.Coordinators[i].Port = port
		}
	}
	return response.AppendTo(frame[:header:header])
}

func readFrame(from io.Reader) []byte {
	var size uint32
	if binary.Read(from, binary.BigEndian, &size) != nil {
		return nil
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(from, frame); err != nil {
		return nil
	}
	return frame
}

func writeFrame(to io.Writer, frame []byte) {
	_, _ = to.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)) // The next read fails.
}
