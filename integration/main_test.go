//go:build unix

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"testing"
)

const module = "github.com/tine/tine"

// binaries is the directory of the programs under test.
var binaries string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) (err error) {
	if binaries, err = os.MkdirTemp("", "tine-integration"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(binaries) }()
	if err := build("..", "./examples/...", "./cmd/tine"); err != nil {
		return err
	}
	if err := build(".", "./programs/..."); err != nil {
		return err
	}
	m.Run()
	return nil
}

// build builds programs in the directory of their own module, so that they get the versions that it requires.
func build(dir string, patterns ...string) error {
	cmd := exec.Command("go", "build", "-C", dir, fmt.Sprint("-race=", raceDetector()), "-ldflags=-w", "-o", binaries+"/")
	cmd.Args = append(cmd.Args, patterns...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", patterns, err, out)
	}
	return nil
}

// raceDetector reports whether the tests have it. The programs then get it too.
func raceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
