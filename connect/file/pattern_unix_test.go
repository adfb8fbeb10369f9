//go:build unix

package file_test

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tine/tine/batch"
)

func TestAPipeIsRefused(t *testing.T) {
	for _, pattern := range []string{"queue", "*"} {
		drive(t, pattern, func(d *driver) {
			d.must(unix.Mkfifo(d.path("queue"), 0o600))
			d.expectError(d.catchUp(), batch.ErrInvalid, "queue is a pipe")
		})
	}
}

func TestLinksToAFileAddNothing(t *testing.T) {
	driveBothWays(t, "**/*.log", func(d *driver, pause func()) {
		d.write("m.log", "a\nhel")
		d.must(os.Link(d.path("m.log"), d.path("z.log")))
		d.expect("a")
		pause()
		d.must(os.Symlink("m.log", d.path("a.log")))
		d.must(os.Symlink("nowhere", d.path("dangling.log")))
		d.must(os.Symlink(".", d.path("loop")))
		d.expectInTheEnd()
		d.append("m.log", "lo\n")
		d.expect("hello")
	})
}

func TestALinkMayBePointedAtTheNextFile(t *testing.T) {
	driveBothWays(t, "current", func(d *driver, pause func()) {
		d.write("monday", "a\n")
		d.must(os.Symlink("monday", d.path("current")))
		d.expect("a")
		pause()
		d.append("monday", "b\n")
		d.write("tuesday", "c\n")
		d.remove("current")
		d.must(os.Symlink("tuesday", d.path("current")))
		d.expect("b", "c")
	})
}

func TestNamesNeedNotBeUTF8(t *testing.T) {
	driveBothWays(t, "**/*.log", func(d *driver, pause func()) {
		if err := os.Mkdir(d.path("ann\xe9e"), 0o700); err != nil {
			d.Skip("this file system refuses such names")
		}
		d.write("ann\xe9e/caf\xe9.log", "a\n")
		d.expect("a")
		pause()
		d.append("ann\xe9e/caf\xe9.log", "b\n")
		d.expect("b")
	})
}
