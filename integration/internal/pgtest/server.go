package pgtest

import (
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // The driver "pgx".

	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/internal/servertest"
)

// Server is a PostgreSQL cluster with a directory and a port of its own.
type Server struct {
	Port string
	// Password is that of the superuser, postgres.
	Password string
	// SQL is connected to [Server.URL].
	servertest.SQL

	dir, programs string
	process       *servertest.Process
}

// Start runs a server for the length of a test. With no PostgreSQL the test is
// skipped, or fails if REQUIRE_SERVERS is set.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{Password: rand.Text()}
	t.Cleanup(func() { s.close(t) })
	if err := s.launch(); errors.Is(err, errMissing) && os.Getenv("REQUIRE_SERVERS") == "" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *Server) launch() (err error) {
	// Only its owner can enter a test's own directory.
	if s.dir, err = os.MkdirTemp("", "pgtest"); err != nil {
		return err
	}
	if err := giveAway(s.dir); err != nil {
		return err
	}
	if err := s.findPrograms(); err != nil {
		return err
	}
	if err := s.writeFile("password", s.Password); err != nil {
		return err
	}
	initdb := s.command("initdb", "-D", "data", "-U", "postgres", "-A", "scram-sha-256",
		"--pwfile", "password", "-E", "UTF8", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w: %s", err, out)
	}
	for range 5 { // Another process may take the port first.
		s.Port = redistest.FreePort()
		if err = s.Restart(); err == nil {
			s.DB, err = sql.Open("pgx", s.URL())
			break
		}
	}
	return err
}

// writeFile puts a file in the server's directory, for the server's user.
func (s *Server) writeFile(name, content string) error {
	path := filepath.Join(s.dir, name)
	return errors.Join(os.WriteFile(path, []byte(content), 0o600), giveAway(path))
}

// Addr returns the host and port.
func (s *Server) Addr() string { return "127.0.0.1:" + s.Port }

// URL returns the URL of the database postgres, for the superuser.
func (s *Server) URL() string {
	return "postgres://postgres:" + s.Password + "@" + s.Addr() + "/postgres?sslmode=disable"
}

// Restart starts a server that has been killed, with the files that it left.
func (s *Server) Restart() (err error) {
	// What is written outlasts the process without fsync, and no test cuts the power.
	cmd := s.command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", s.Port, "-k", "", "-c", "fsync=off", "-c", "shared_buffers=16MB")
	s.process, err = servertest.Start(cmd, filepath.Join(s.dir, "log"), "ready to accept connections")
	return err
}

// Kill ends all of the server's processes with no checkpoint, so that it must recover as after a crash.
func (s *Server) Kill() { s.process.Stop(syscall.SIGQUIT) }

func (s *Server) close(t testing.TB) {
	s.Kill()
	s.process.LogDeath(t)
	if s.DB != nil {
		_ = s.DB.Close()
	}
	_ = os.RemoveAll(s.dir)
}
