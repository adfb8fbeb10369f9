package pgtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/internal/servertest"
)

const bouncerConfig = `[databases]
postgres = host=127.0.0.1 port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
%s
`

// Bouncer runs PgBouncer in front of the server for the length of a test, with any more
// settings as "NAME = VALUE", and returns what [Server.URL] is through it. With no PgBouncer
// the test is skipped, or fails if REQUIRE_SERVERS is set.
func (s *Server) Bouncer(t testing.TB, settings ...string) (url string) {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil && os.Getenv("REQUIRE_SERVERS") == "" {
		t.Skip("PgBouncer is not installed; `make interop` installs it")
	}
	if err != nil {
		t.Fatal(err)
	}
	// From 1.21 on it can keep track of prepared statements, and older ones refuse the setting.
	if version, _ := exec.Command(program, "--version").Output(); !regexp.MustCompile(`^PgBouncer 1\.(1\d|20)\.`).Match(version) {
		settings = append([]string{"max_prepared_statements = 0"}, settings...)
	}
	for range 5 { // Another process may take the port first.
		port := redistest.FreePort()
		config := fmt.Sprintf(bouncerConfig, s.Port, port, strings.Join(settings, "\n"))
		users := fmt.Sprintf("%q %q\n", "postgres", s.Password)
		if err := errors.Join(s.writeFile("pgbouncer.ini", config), s.writeFile("users", users)); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command(program, "pgbouncer.ini")
		cmd.Dir, cmd.SysProcAttr = s.dir, unprivileged()
		var process *servertest.Process
		process, err = servertest.Start(cmd, filepath.Join(t.TempDir(), "log"), "process up")
		if err == nil {
			t.Cleanup(func() {
				process.Stop(os.Kill)
				process.LogDeath(t)
			})
			return strings.Replace(s.URL(), s.Addr(), "127.0.0.1:"+port, 1)
		}
	}
	t.Fatal(err)
	return ""
}
