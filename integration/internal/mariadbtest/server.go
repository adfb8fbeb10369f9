// Package mariadbtest runs a real MariaDB server on loopback, for tests.
package mariadbtest

import (
	"crypto/rand"
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	_ "github.com/go-sql-driver/mysql" // The driver "mysql".

	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/internal/servertest"
)

// Server is a mariadbd process with a directory and a port of its own. It has the database test.
type Server struct {
	// SQL is connected as an administrator, whom read_only does not stop. A call may have several statements.
	servertest.SQL

	dir, program, port string
	process            *servertest.Process
}

// Start runs a server for the length of a test. With no MariaDB the test is skipped,
// or fails if REQUIRE_SERVERS is set.
func Start(t testing.TB) *Server {
	t.Helper()
	program, err := exec.LookPath("mariadbd")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/mariadbd")
	}
	if err != nil && os.Getenv("REQUIRE_SERVERS") == "" {
		t.Skip("MariaDB is not installed; `make interop` installs it")
	}
	if err != nil {
		t.Fatal(err)
	}
	s, password := &Server{dir: t.TempDir(), program: program}, rand.Text()
	if out, err := exec.Command("mariadb-install-db", append(s.options(), "--skip-test-db")...).CombinedOutput(); err != nil {
		t.Fatalf("mariadb-install-db: %v: %s", err, out)
	}
	setUp := "CREATE DATABASE IF NOT EXISTS test;\n" +
		"GRANT ALL ON *.* TO admin@'127.0.0.1' IDENTIFIED BY '" + password + "' WITH GRANT OPTION;\n"
	if err := os.WriteFile(filepath.Join(s.dir, "init.sql"), []byte(setUp), 0o600); err != nil {
		t.Fatal(err)
	}
	for range 5 { // Another process may take the port first.
		s.port = redistest.FreePort()
		if err = s.Restart(); err == nil {
			break
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		s.Kill()
		s.process.LogDeath(t)
	})
	s.DB = s.Connect(t, "admin:"+password, "multiStatements=true")
	s.DB.SetMaxIdleConns(0) // A crash would leave these broken.
	return s
}

func (s *Server) options() []string {
	return []string{
		"--no-defaults", "--datadir=" + filepath.Join(s.dir, "data"), "--skip-name-resolve",
		"--innodb-log-file-size=4M", "--innodb-buffer-pool-size=16M",
	}
}

// Connect returns the database test for a login, USER:PASSWORD, with the driver's parameters.
func (s *Server) Connect(t testing.TB, login, parameters string) *sql.DB {
	t.Helper()
	db, err := sql.Open("mysql", login+"@tcp(127.0.0.1:"+s.port+")/test?"+parameters)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Restart starts a server that has been killed, with the files that it left.
func (s *Server) Restart() (err error) {
	// The path of a socket must be short, so it is relative to the data.
	args := append(s.options(),
		"--bind-address=127.0.0.1", "--port="+s.port, "--socket=socket", "--init-file="+filepath.Join(s.dir, "init.sql"))
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	s.process, err = servertest.Start(exec.Command(s.program, args...), filepath.Join(s.dir, "log"), "ready for connections")
	return err
}

// Kill ends the process at once.
func (s *Server) Kill() { s.process.Stop(os.Kill) }
