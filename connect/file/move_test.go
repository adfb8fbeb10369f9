package file_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
)

func TestACopiedProjectGoesOnWhereItLeftOff(t *testing.T) {
	for _, pattern := range []string{"a*", "../data/a*"} {
		for _, removed := range []bool{false, true} {
			t.Run(fmt.Sprint(pattern, "/removed ", removed), func(t *testing.T) {
				drive(t, "*", func(d *driver) {
					d.drain = true
					d.source = file.Lines(pattern)
					d.write("old/data/a.1.gz", zipped("0\n"))
					d.write("old/data/a", "1\n2\n")
					d.Chdir(d.path("old/data"))
					d.take(2)
					d.stop()
					d.copy("old/data/a.1.gz", "new/data/a.1.gz")
					d.copy("old/data/a", "new/data/a")
					d.Chdir(d.path("new/data"))
					if removed {
						d.must(os.RemoveAll(d.path("old")))
					}
					d.expect("0", "1", "2")
					d.append("new/data/a", "3\n")
					d.expect("3")
				})
			})
		}
	}
}

func TestARestoredProjectThatLacksUnreadLinesHasLostThem(t *testing.T) {
	drive(t, "*", func(d *driver) {
		d.drain = true
		d.source = file.Lines("*")
		d.write("old/a", "1\n")
		d.write("old/b", "2\n")
		d.Chdir(d.path("old"))
		d.take(1)
		d.stop()
		d.copy("old/a", "new/a")
		d.Chdir(d.path("new"))
		d.must(os.RemoveAll(d.path("old")))
		d.expectError(d.catchUp(), batch.ErrLostInput, "b was deleted")
	})
}

func TestOtherContentInAnotherWorkingDirectoryIsAnotherFile(t *testing.T) {
	drive(t, "*", func(d *driver) {
		d.drain = true
		d.source = file.Lines("a")
		d.write("jan/a", "1\n2\n")
		d.write("feb/a", "3\n")
		d.Chdir(d.path("jan"))
		d.take(1)
		d.stop()
		d.Chdir(d.path("feb"))
		d.expect("1", "3")
		d.Chdir(d.path("jan"))
		d.expect("2")
	})
}

func TestAnInputDirectoryMayMoveToAnotherDisk(t *testing.T) {
	for removed, want := range map[bool][]string{true: {"1", "2"}, false: {"1", "1", "2"}} {
		drive(t, "old/*", func(d *driver) {
			d.write("old/a", "1\n")
			d.expect("1")
			d.stop()
			d.write("disk/one/a", "1\n2\n")
			d.write("disk/two/a", "1\n")
			if removed {
				d.remove("old/a")
			}
			d.source = file.Lines(d.path("disk/**"))
			d.expectInTheEnd(want...)
		})
	}
}
