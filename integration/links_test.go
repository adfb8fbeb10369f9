//go:build unix

package integration

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEmbeddedUseLinksNoServerCode(t *testing.T) {
	t.Parallel()
	list := exec.Command("go", "list", "-C", "..", "-deps", "./trident", "./ops", "./state/bolt", "./connect/file")
	out, err := list.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "go.etcd.io/bbolt\n") {
		t.Fatalf("%v should list bbolt: %v\n%s", list, err, out)
	}
	// Only bbolt's home is etcd's.
	linked := strings.ReplaceAll(string(out), "go.etcd.io/bbolt", "bbolt")
	if found := regexp.MustCompile(`(?i).*(redis|etcd|kafka|franz-go|grpc).*`).FindAllString(linked, -1); found != nil {
		t.Errorf("a program with no server links %q", found)
	}
}

func TestUsersInheritNoModuleThatOnlyTestsNeed(t *testing.T) {
	t.Parallel()
	list := func(args ...string) []string {
		cmd := exec.Command("go", append([]string{"list", "-C", ".."}, args...)...)
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%v: %v", cmd, err)
		}
		return strings.Fields(string(out))
	}
	public := slices.DeleteFunc(list("./..."), func(path string) bool { return strings.Contains(path, "/internal/") })
	linked := list(append([]string{"-deps", "-f", "{{with .Module}}{{.Path}}{{end}}"}, public...)...)
	goMod, err := os.ReadFile("../go.mod")
	if err != nil {
		t.Fatal(err)
	}
	// An indirect requirement has a comment after its version, and may serve another system than this.
	for _, direct := range regexp.MustCompile(`(?m)^\t(\S+) v\S+$`).FindAllStringSubmatch(string(goMod), -1) {
		if !slices.Contains(linked, direct[1]) {
			t.Errorf("only tests need %s: move them to integration/", direct[1])
		}
	}
}
