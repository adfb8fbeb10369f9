package file_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/connect/file"
)

func TestATruncatedFileIsReadFromItsNewStart(t *testing.T) {
	first := numbered("first", 100)
	for name, second := range map[string][]string{
		"longer":         numbered("other", 150),
		"as long":        numbered("other", 100),
		"shorter":        numbered("other", 3),
		"same beginning": slices.Concat(first[:5], numbered("other", 145)),
	} {
		t.Run(name, func(t *testing.T) {
			driveBothWays(t, "in", func(d *driver, pause func()) {
				d.write("in", text(first))
				d.expect(first...)
				pause()
				d.write("in", text(second))
				d.expect(second...)
			})
		})
	}
}

func TestFilesWithEqualContentBothCount(t *testing.T) {
	for _, second := range []string{"b.txt", "a.txt.1", "sub/a.txt"} {
		for _, drain := range []bool{false, true} {
			for _, together := range []bool{false, true} {
				t.Run(fmt.Sprint(second, "/drain ", drain, "/together ", together), func(t *testing.T) {
					drive(t, "**", func(d *driver) {
						d.drain = drain
						d.write("a.txt", "same\n")
						if !together {
							d.must(d.catchUp())
						}
						d.write(second, "same\n")
						d.expectInTheEnd("same", "same")
					})
				})
			}
		}
	}
}

func TestAFileIsKnownByItsContentUnderAnyNameAndInAnyPlace(t *testing.T) {
	for name, move := range map[string]func(d *driver, look func()){
		"moved across disks": func(d *driver, look func()) {
			d.copy("logs/app.log", "disk/other.txt")
			look()
			d.remove("logs/app.log")
		},
		"compressed elsewhere": func(d *driver, look func()) {
			d.write("logs/old/2026.gz", zipped(d.content("logs/app.log")))
			look()
			d.remove("logs/app.log")
		},
		"copied and truncated": func(d *driver, look func()) {
			d.copy("logs/app.log", "logs/app.1.log")
			look()
			d.write("logs/app.log", "")
		},
		"gone for a day": func(d *driver, look func()) {
			content := d.content("logs/app.log")
			d.remove("logs/app.log")
			look()
			time.Sleep(24 * time.Hour)
			look()
			d.write("back", content)
		},
	} {
		for _, size := range []int{1, 1000} {
			for _, caught := range []bool{false, true} {
				t.Run(fmt.Sprint(name, "/", size, "/caught ", caught), func(t *testing.T) {
					driveBothWays(t, "**", func(d *driver, pause func()) {
						lines := numbered("a", size)
						d.write("logs/app.log", text(lines))
						d.expect(lines...)
						pause()
						move(d, func() {
							if caught {
								d.expect()
								pause()
							}
						})
						d.append("logs/app.log", "new\n")
						d.expectInTheEnd("new")
					})
				})
			}
		}
	}
}

func TestAFileThatIsEmptiedAndWrittenAgainAddsOnlyTheNewLines(t *testing.T) {
	lines := numbered("a", 1010)
	for _, first := range []int{0, 500} {
		drive(t, "app.log", func(d *driver) {
			d.write("app.log", text(lines[:1000]))
			d.expect(lines[:1000]...)
			d.write("app.log", text(lines[:first]))
			d.must(d.follow(30 * time.Second))
			d.append("app.log", text(lines[first:]))
			d.expectInTheEnd(lines[1000:]...)
		})
	}
}

func TestAnEditorsBackupIsNoRotatedFile(t *testing.T) {
	for _, size := range []int{3, 1000} {
		for _, read := range []int{0, 2, size} {
			t.Run(fmt.Sprint(read, " of ", size), func(t *testing.T) {
				drive(t, "app.log", func(d *driver) {
					lines := numbered("a", size+1)
					d.source = file.Lines(d.path("earlier"), d.path("app.log"))
					d.write("earlier", "earlier\n")
					d.write("app.log", text(lines[:size]))
					d.take(1 + read)
					d.stop()
					d.rename("app.log", "app.log.bak")
					d.write("app.log", text(lines))
					d.expectInTheEnd(append(lines, "earlier")...)
				})
			})
		}
	}
}

func TestTheNULsThatAWriterLeavesAfterATruncationAreNoPartOfALine(t *testing.T) {
	for _, size := range []int{1, 1000} {
		driveBothWays(t, "app.log*", func(d *driver, pause func()) {
			d.source = d.source.MaxLine(100)
			for round := range 3 {
				lines := numbered(fmt.Sprint("round ", round), size)
				offset := 0
				if round > 0 {
					offset = len(d.content("app.log"))
					d.copy("app.log", fmt.Sprint("app.log.", round))
					d.compress(fmt.Sprint("app.log.", round))
				}
				d.write("app.log", strings.Repeat("\x00", offset)+text(lines))
				d.expect(lines...)
				pause()
				d.append("app.log", fmt.Sprint("\x00\x00more ", round, "\n"))
				d.expect(fmt.Sprint("more ", round))
			}
		})
	}
}

func TestAnEditorsRewriteAddsOnlyTheNewLines(t *testing.T) {
	// Each calls look at the moments when the reader might catch it in the act.
	editors := map[string]func(d *driver, content string, look func()){
		"by rename": func(d *driver, content string, _ func()) { d.save("notes", content) },
		"in place": func(d *driver, content string, look func()) {
			d.write("notes", "")
			look()
			d.append("notes", content[:len(content)/2])
			look()
			d.append("notes", content[len(content)/2:])
		},
		"with a backup": func(d *driver, content string, look func()) {
			d.rename("notes", "notes~")
			look()
			d.write("notes", "")
			look()
			d.append("notes", content)
		},
	}
	for name, edit := range editors {
		for _, size := range []int{3, 300} {
			for _, caught := range []bool{false, true} {
				t.Run(fmt.Sprint(name, "/", size, "/caught ", caught), func(t *testing.T) {
					driveBothWays(t, "notes", func(d *driver, pause func()) {
						lines := numbered("a", size)
						d.write("notes", text(lines))
						d.expect(lines...)
						pause()
						edit(d, text(lines)+"added\n", func() {
							if caught {
								d.expect()
								pause()
							}
						})
						d.expectInTheEnd("added")
					})
				})
			}
		}
	}
}

func TestAFileThatIsCutBackForGoodIsNew(t *testing.T) {
	drive(t, "in", func(d *driver) {
		d.write("in", text(slices.Repeat([]string{"tick"}, 10)))
		d.must(d.catchUp())
		d.write("in", "")
		for range 12 {
			d.must(d.follow(time.Second))
			d.append("in", "tick\n")
		}
		d.expect(slices.Repeat([]string{"tick"}, 22)...)
	})
}

// Where the file system hands out a free inode at once, the second "b" gets the first one's.
func TestAFileThatTakesAFreeInodeIsReadOnce(t *testing.T) {
	drive(t, "*", func(d *driver) {
		d.write("a", "1\n2\n")
		d.write("b", "")
		d.take(1)
		d.remove("b")
		d.write("b", "3\n")
		d.expectInTheEnd("1", "2", "3")
	})
}

func TestUnreadLinesMayBeEdited(t *testing.T) {
	drive(t, "in", func(d *driver) {
		d.write("in", "a\nbad\nc\n")
		d.take(1)
		d.stop()
		d.save("in", "a\nb\nc\n")
		d.expect("a", "b", "c")
	})
}
