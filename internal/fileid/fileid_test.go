//go:build unix

package fileid_test

import (
	"errors"
	"os"
	"testing"

	"github.com/tine/tine/internal/fileid"
)

func TestIDFollowsTheFileAndNotItsPath(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("a", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	id := fileid.Of("a")
	if err := errors.Join(os.Rename("a", "moved"), os.Symlink("moved", "link"), os.WriteFile("a", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	for path, same := range map[string]bool{"moved": true, "link": true, "a": false, "missing": false} {
		if got := fileid.Of(path); (got == id) != same || (got == "") != (path == "missing") {
			t.Errorf("%s has the ID %q, and the first file has %q", path, got, id)
		}
	}
}
