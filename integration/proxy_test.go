//go:build unix

package integration

import (
	"net"
	"sync"
	"testing"
)

// proxy stands in front of a port on loopback, and can cut it off.
type proxy struct {
	address  string
	listener net.Listener

	mu     sync.Mutex
	target string
	mode   proxyMode
	conns  []net.Conn
}

type proxyMode int

const (
	passing proxyMode = iota
	resetting
	swallowing // As a network that has lost its route: nothing arrives, and nothing says so.
)

func newProxy(t *testing.T) *proxy {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &proxy{address: l.Addr().String(), listener: l}
	t.Cleanup(p.refuse)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go p.serve(conn)
		}
	}()
	return p
}

func (p *proxy) leadTo(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// refuse ends all connections, and closes the port for good.
func (p *proxy) refuse() {
	_ = p.listener.Close() // It fails only if it is closed.
	p.set(resetting)
}

// set ends all connections, unless they are to be swallowed.
func (p *proxy) set(mode proxyMode) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mode = mode; mode != swallowing {
		for _, conn := range p.conns {
			_ = conn.Close()
		}
		p.conns = nil
	}
}

func (p *proxy) serve(in net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	out, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = in.Close()
		return
	}
	p.conns = append(p.conns, in, out)
	go p.pass(in, out)
	go p.pass(out, in)
}

func (p *proxy) pass(from, to net.Conn) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		p.mu.Lock()
		mode := p.mode
		p.mu.Unlock()
		if mode == passing && err == nil {
			_, err = to.Write(buffer[:n])
		}
		if mode == swallowing && err != nil {
			return
		}
		if mode == resetting || err != nil {
			_, _ = from.Close(), to.Close()
			return
		}
	}
}
