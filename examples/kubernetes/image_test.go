//go:build interop && linux

package kubernetes

import (
	"debug/elf"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tine/tine/internal/shell"
)

// buildPrograms runs the Dockerfile's go build, and returns the directory of its output.
func buildPrograms(t *testing.T) string {
	t.Helper()
	line := regexp.MustCompile(`(?m)^RUN (.*go build .*)$`).FindStringSubmatch(read(t, "Dockerfile"))
	if line == nil {
		t.Fatal("the Dockerfile has no go build")
	}
	dir := t.TempDir()
	must(t, "sh", "-c", "cd ../.. && "+strings.Replace(line[1], "/out/", shell.Quote(dir), 1))
	return dir
}

func TestInteropDockerfileBuildsStaticPrograms(t *testing.T) {
	version := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(read(t, "../../go.mod"))[1]
	if !strings.Contains(read(t, "Dockerfile"), "FROM golang:"+version+" ") {
		t.Errorf("the Dockerfile should build with Go %s, as go.mod asks", version)
	}
	dir := buildPrograms(t)
	for _, name := range []string{"wordcount", "tine"} {
		program, err := elf.Open(dir + "/" + name)
		check(t, err)
		defer program.Close()
		if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Errorf("%s needs a dynamic linker, which the image lacks", name)
		}
		must(t, "env", "-i", dir+"/"+name, "--help")
	}
}
