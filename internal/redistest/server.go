// Package redistest runs real Redis servers on loopback, for tests and benchmarks.
package redistest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/tine/tine/internal/servertest"
)

// Server is a redis-server process with a directory and a port of its own.
type Server struct {
	Dir, Port string
	// Client is connected as the default user, with no password.
	Client *redis.Client

	args    []string
	process *servertest.Process
}

// FreePort returns a port that was free a moment ago. It is below those that the system gives to outgoing
// connections and to listeners on port 0, so none of these can take it before the caller listens.
func FreePort() string {
	const first, end = 15000, 32768
	var err error
	for range 100 {
		port := strconv.Itoa(first + rand.IntN(end-first))
		var l net.Listener
		if l, err = net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			_ = l.Close()
			return port
		}
	}
	panic(err)
}

// Launch starts a server that saves nothing, unless its arguments say otherwise.
func Launch(dir string, args ...string) (s *Server, err error) {
	logging.Disable()
	for range 5 { // Another process may take the port first.
		s = &Server{Dir: dir, Port: FreePort(), args: args}
		if err = s.Restart(); err == nil {
			s.Client = redis.NewClient(&redis.Options{Addr: s.Addr()})
			return s, nil
		}
	}
	return nil, err
}

// Start is [Launch] for the length of a test. With no redis-server the test is
// skipped, or fails if REQUIRE_SERVERS is set.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	requireServer(t)
	s, err := Launch(t.TempDir(), args...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		s.Close()
		s.process.LogDeath(t)
	})
	return s
}

func requireServer(t testing.TB) {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil && os.Getenv("REQUIRE_SERVERS") == "" {
		t.Skip("redis-server is not installed; `make test` installs it")
	}
}

// Addr returns the host and port.
func (s *Server) Addr() string { return "127.0.0.1:" + s.Port }

// URL returns the URL of database 0.
func (s *Server) URL() string { return "redis://" + s.Addr() }

// LossyURL is [Server.URL] for a store on a server that saves nothing, which is otherwise refused.
func (s *Server) LossyURL() string { return s.URL() + "?loss=ok" }

// Restart starts a server that has been killed, with the files that it left.
func (s *Server) Restart() (err error) {
	config := filepath.Join(s.Dir, "redis.conf")
	if err := os.WriteFile(config, nil, 0o600); err != nil {
		return err
	}
	args := append([]string{config, "--bind", "127.0.0.1", "--port", s.Port, "--dir", s.Dir, "--save", ""}, s.args...)
	cmd := exec.Command("redis-server", args...)
	s.process, err = servertest.Start(cmd, filepath.Join(s.Dir, "log"), "Ready to accept", "Sentinel ID is")
	return err
}

// Signal sends the process a signal.
func (s *Server) Signal(signal os.Signal) error { return s.process.Signal(signal) }

// Kill ends the process at once.
func (s *Server) Kill() { s.process.Stop(os.Kill) }

// Close kills the server for good.
func (s *Server) Close() {
	_ = s.Client.Close()
	s.Kill()
}

// Do runs a command, and ends the test if that fails.
func (s *Server) Do(t testing.TB, args ...any) string {
	t.Helper()
	reply, err := s.Client.Do(context.Background(), args...).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		t.Fatalf("%v: %v", args, err)
	}
	return fmt.Sprint(reply)
}

// Await waits until the reply to a command has some text in it.
func (s *Server) Await(t testing.TB, text string, args ...any) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(10 * time.Millisecond) {
		reply := s.Client.Do(context.Background(), args...)
		if strings.Contains(fmt.Sprint(reply.Val()), text) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("no %q came from %v", text, reply)
		}
	}
}
