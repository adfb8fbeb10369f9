package main

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// measureRebuild times what a developer waits for after each edit: go build of examples/weblog, with a warm cache.
func measureRebuild(s *session) error {
	if _, _, err := s.rebuild(); err != nil { // This one warms the cache.
		return err
	}
	var cpuTimes, wallTimes []time.Duration
	for range s.runs {
		cpu, wall, err := s.rebuild()
		if err != nil {
			return err
		}
		cpuTimes = append(cpuTimes, cpu)
		wallTimes = append(wallTimes, wall)
	}
	fmt.Printf("\nrebuild: weblog after an edit of one line, median of %d\n", s.runs)
	fmt.Printf("%.2f s of CPU, in %.2f s\n", median(cpuTimes), median(wallTimes))
	return nil
}

// rebuild builds weblog with a new edit. On Unix, the CPU time includes that of the compiler and the linker.
func (s *session) rebuild() (cpu, wall time.Duration, err error) {
	dir, err := os.MkdirTemp(s.dir, "rebuild")
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	overlay, err := overlayEdit(dir, filepath.Join(s.checkout, "examples", "weblog", "main.go"))
	if err != nil {
		return 0, 0, err
	}
	build := exec.Command("go", "build", "-C", s.checkout, "-overlay", overlay, "-o", dir+"/", "./examples/weblog")
	start := time.Now()
	if out, err := build.CombinedOutput(); err != nil {
		return 0, 0, fmt.Errorf("build weblog: %w: %s", err, out)
	}
	return build.ProcessState.UserTime() + build.ProcessState.SystemTime(), time.Since(start), nil
}

// overlayEdit copies a program into dir, with a statement added that the build cache has never seen.
// It returns the file for go build's -overlay.
func overlayEdit(dir, original string) (string, error) {
	const opening = "\nfunc main() {"
	source, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	before, after, found := strings.Cut(string(source), opening)
	if !found {
		return "", fmt.Errorf("%s has no func main", original)
	}
	edited := filepath.Join(dir, "main.go")
	statement := fmt.Sprintf("\n\tprintln(%q)", rand.Text())
	if err := os.WriteFile(edited, []byte(before+opening+statement+after), 0o600); err != nil {
		return "", err
	}
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {original: edited}})
	if err != nil {
		return "", err
	}
	overlay := filepath.Join(dir, "overlay.json")
	return overlay, os.WriteFile(overlay, replacements, 0o600)
}
