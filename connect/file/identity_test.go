package file_test

import (
	"fmt"
	"slices"
	"testing"
	"time"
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

func TestEqualContentCountsAgainAfterAFileHasGone(t *testing.T) {
	for content, names := range map[string][2]string{"same\n": {"batch-1", "batch-2"}, zipped("same\n"): {"batch-1.gz", "batch-2.gz"}} {
		driveBothWays(t, "in/*", func(d *driver, pause func()) {
			d.write("in/"+names[0], content)
			d.expect("same")
			pause()
			d.rename("in/"+names[0], "done")
			d.write("in/"+names[1], content)
			d.expectInTheEnd("same")
			d.write("in/"+names[0], content)
			d.expectInTheEnd("same")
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
