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
	build := exec.Command("go", "build", fmt.Sprint("-race=", raceDetector()), "-o", binaries+"/", module+"/examples/...", module+"/cmd/tine", module+"/integration/programs/...")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the programs: %w\n%s", err, out)
	}
	m.Run()
	return nil
}

// raceDetector reports whether the tests have it. The programs then get it too.
func raceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
