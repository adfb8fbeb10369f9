//go:build unix

package integration

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestEmbeddedUseLinksNoServerCode(t *testing.T) {
	t.Parallel()
	list := exec.Command("go", "list", "-deps", module+"/trident", module+"/ops", module+"/state/bolt", module+"/connect/file")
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
