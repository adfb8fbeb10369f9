package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// measureInterfaces runs the package interfaces. It is a Go benchmark, since the tests' code starts its servers.
func measureInterfaces(s *session) error {
	runs := 1 // It has many cases, so it repeats them only when asked to.
	flag.Visit(func(f *flag.Flag) {
		if f.Name == "runs" {
			runs = s.runs
		}
	})
	fmt.Printf("\ninterfaces: seconds of wall time and of CPU time, beside a plain program's, median of %d\n", runs)
	cmd := exec.Command("go", "test", "-timeout", "0", "-benchtime", "1x", "-bench", "Interfaces/"+s.cases,
		"-runs", fmt.Sprint(runs), "-scale", fmt.Sprint(s.scale))
	cmd.Dir = filepath.Join(s.checkout, "integration", "bench", "interfaces")
	cmd.Env = append(os.Environ(), "REQUIRE_SERVERS=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	for _, server := range []string{"kafka", "postgres"} {
		if out, err := exec.Command(filepath.Join(s.checkout, ".ci", "interop", server)).CombinedOutput(); err != nil {
			return fmt.Errorf("install %s: %w: %s", server, err, out)
		}
	}
	return cmd.Run()
}
