package file_test

import (
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
)

func TestPatternsChooseFiles(t *testing.T) {
	for pattern, want := range map[string][]string{
		"a.log":          {"a.log"},
		"*.log":          {"a.log", "b[1].log"},
		"*.{log,txt}":    {"a.log", "b[1].log", "c.txt"},
		"**/*.log":       {"a.log", "b[1].log", "x/d.log", "x/y/e.log"},
		"x/**":           {"x/d.log", "x/y/e.log"},
		"**/y/*":         {"x/y/e.log"},
		"*/*":            {"x/d.log"},
		"b[1].log":       {"b[1].log"},
		".*.log":         {".hidden.log"},
		".cache/*":       {".cache/f.log"},
		"missing/**/*.x": nil,
	} {
		drive(t, pattern, func(d *driver) {
			d.Log(pattern)
			for _, name := range []string{"a.log", "b[1].log", "c.txt", "y", "x/d.log", "x/y/e.log", ".hidden.log", ".cache/f.log"} {
				d.write(name, name+"\n")
			}
			d.expect(want...)
		})
	}
}

func TestNewFilesAreFoundInNewDirectories(t *testing.T) {
	driveBothWays(t, "logs/**/*.log", func(d *driver, pause func()) {
		for _, name := range []string{"logs/a.log", "logs/2026/01/b.log"} {
			d.expect()
			pause()
			d.write(name, name+"\n")
			d.expect(name)
		}
	})
}

func TestAFileThatTwoPatternsMatchCountsOnce(t *testing.T) {
	drive(t, "*", func(d *driver) {
		d.source = file.Lines(d.path("a.log"), d.path("*.log"))
		d.write("a.log", "a\n")
		d.expect("a")
	})
}

func TestAChangeOfPatternKeepsPositions(t *testing.T) {
	drive(t, "*", func(d *driver) {
		d.drain = true
		d.write("a", "1\n2\n")
		d.write("b", "1\n2\n")
		d.source = file.Lines(d.path("a"))
		d.take(1)
		d.stop()
		d.source = file.Lines(d.path("b"))
		d.expect("1", "1", "2")
		d.source = file.Lines(d.path("*"))
		d.expect("2")
	})
}

func TestARelativePatternFollowsItsDirectory(t *testing.T) {
	drive(t, "*", func(d *driver) {
		d.drain = true
		d.source = file.Lines("*.log")
		d.write("old[1]/a.log", "a\n")
		d.Chdir(d.path("old[1]"))
		d.expect("a")
		d.Chdir(d.dir)
		d.rename("old[1]", "new")
		d.Chdir(d.path("new"))
		d.append("new/a.log", "b\n")
		d.expect("b")
	})
}

func TestADrainNeedsEachPatternToMatch(t *testing.T) {
	for _, pattern := range []string{"*.txt", "missing.log", "missing/*.log", "a.log/b"} {
		drive(t, pattern, func(d *driver) {
			d.drain = true
			d.source = file.Lines(d.path("a.log"), d.path(pattern))
			d.write("a.log", "a\n")
			d.expectError(d.catchUp(), batch.ErrInvalid, "no file matches", d.path(pattern))
			d.check(nil)
		})
	}
}

func TestADirectoryIsRefused(t *testing.T) {
	drive(t, "logs", func(d *driver) {
		d.write("logs/a", "a\n")
		d.expectError(d.catchUp(), batch.ErrInvalid, "is a directory", d.path("logs/*"))
	})
}

func TestAMalformedGlobIsRefused(t *testing.T) {
	for _, pattern := range []string{"[a", "missing/{a,b", "x*/[a"} {
		drive(t, pattern, func(d *driver) {
			d.expectError(d.catchUp(), batch.ErrInvalid, "well-formed")
		})
	}
}
