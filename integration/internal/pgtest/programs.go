package pgtest

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

var errMissing = errors.New("there is no PostgreSQL that a user other than root can run; `make interop` installs it")

// findPrograms looks under the repository's bin, on PATH, and where Debian has them. It
// passes over those that the server's user cannot run, as in root's home.
func (s *Server) findPrograms() error {
	_, source, _, _ := runtime.Caller(0)
	candidates := []string{filepath.Join(filepath.Dir(source), "../../../bin/postgres/bin/initdb"), "initdb"}
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	for _, candidate := range append(candidates, debian...) {
		path, err := exec.LookPath(candidate)
		if err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
		s.programs = filepath.Dir(path)
		if err == nil && s.command("postgres", "--version").Run() == nil {
			return nil
		}
	}
	return errMissing
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.programs, program), args...)
	cmd.Dir, cmd.SysProcAttr, cmd.Env = s.dir, unprivileged(), append(os.Environ(), "LC_ALL=C")
	return cmd
}
