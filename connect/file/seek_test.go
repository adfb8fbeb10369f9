package file_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/internal/shell"
)

func (d *driver) seekCommand(name, to string) string {
	return "`tine source seek --source lines --partition " + shell.Quote(d.path(name)) + " --to " + to + "`"
}

func (d *driver) commit(changed map[string][]byte) {
	maps.Copy(d.positions, changed)
	maps.DeleteFunc(d.positions, func(_ string, position []byte) bool { return position == nil })
}

// seek stops the reader, moves in a file, and checks what is said of it.
func (d *driver) seek(name string, line int64, says string) {
	d.Helper()
	d.stop()
	changed, skips, err := file.Seek(d.Context(), d.positions, d.path(name), line)
	d.must(err)
	if !strings.Contains(fmt.Sprint(skips), says) {
		d.Fatalf("the seek says %v, want %q", skips, says)
	}
	d.commit(changed)
}

func (d *driver) refuseSeek(name string, line int64, kind error, mentions ...string) {
	d.Helper()
	_, _, err := file.Seek(d.Context(), d.positions, d.path(name), line)
	d.expectError(err, kind, mentions...)
}

func TestASeekGoesOnAtItsLineInEveryForm(t *testing.T) {
	lines := numbered("a", 30_000)
	for name, form := range forms {
		for _, read := range []int{0, 2, 200} {
			for _, line := range []int{202, 29_000, 30_001} {
				t.Run(fmt.Sprint(name, "/", read, "/", line), func(t *testing.T) {
					drive(t, "in", func(d *driver) {
						d.drain = true
						d.write("in", form(text(lines)))
						if read > 0 {
							d.take(read)
							d.check(lines[:read])
							d.refuseSeek("in", int64(read), batch.ErrInvalid, "tine state restore", "tine state reset")
						}
						d.seek("in", int64(read+1), "[]")
						d.refuseSeek("in", 30_002, batch.ErrInvalid, "ends at line 30000")
						d.seek("in", int64(line), fmt.Sprint("goes on at line ", line))
						d.expect(lines[line-1:]...)
					})
				})
			}
		}
	}
}

func TestASeekPassesALineOverTheLimit(t *testing.T) {
	drive(t, "in", func(d *driver) {
		d.source = d.source.MaxLine(10)
		d.write("in", "a\n"+strings.Repeat("x", 1<<20)+"\nb\n")
		d.expectError(d.catchUp(), batch.ErrTooLarge, d.seekCommand("in", "3"))
		d.seek("in", 3, "skipped line 2")
		d.expect("a", "b")
	})
}

func TestASeekCountsAnUnendedLineOnce(t *testing.T) {
	drive(t, "in", func(d *driver) {
		d.write("in", "a\nb")
		d.seek("in", file.End, "lines 1 to 2")
		d.append("in", "\r\nc\nd\n")
		d.seek("in", 4, "skipped line 3")
		d.expect("d")
	})
}

func TestASeekGoesOnAtALineOfAnEditedFile(t *testing.T) {
	for how, rewrite := range rewrites {
		t.Run(how, func(t *testing.T) {
			drive(t, "in", func(d *driver) {
				lines := numbered("a", 300)
				d.write("in", text(lines))
				d.take(250)
				d.check(lines[:250])
				rewrite(d, "in", text(slices.Insert(slices.Clone(lines), 200, "inserted")))
				d.refuseSeek("in", 250, batch.ErrInvalid, "counted up to line 250")
				d.seek("in", 252, "took the edited file")
				d.expectInTheEnd(lines[250:]...)
			})
		})
	}
}

func TestASeekFollowsAFileThatHasMoved(t *testing.T) {
	for pattern, to := range map[string]string{"logs/in": "logs/in.1", "moved/*": "moved/in"} {
		t.Run(to, func(t *testing.T) {
			drive(t, "logs/in", func(d *driver) {
				d.write("logs/in", "a\nb\nc\n")
				d.take(1)
				d.copy("logs/in", to)
				d.remove("logs/in")
				d.refuseSeek(to, 1, batch.ErrInvalid, "counted up to line 1")
				d.seek(to, 3, "skipped line 2")
				d.source = file.Lines(d.path(pattern))
				d.expectInTheEnd("a", "c")
			})
		})
	}
}

func TestGivingUpLostFilesLeavesTheOthersAlone(t *testing.T) {
	drive(t, "*", func(d *driver) {
		d.drain = true
		for _, name := range []string{"done", "edited", "lost", "replaced", "rotated"} {
			d.write(name, text(numbered(name, 15)))
		}
		d.take(30)
		d.stop()
		d.lines = nil
		d.remove("done")
		d.write("edited", text(numbered("edited", 14)))
		d.remove("lost")
		d.write("replaced", "new\n")
		d.compress("rotated")
		want := []file.Partition{
			{Path: d.path("done"), Lines: 15, Status: file.Gone}, {Path: d.path("edited"), Lines: 15, Status: file.Edited}, {Path: d.path("lost"), Lines: 0, Status: file.Lost},
			{Path: d.path("replaced"), Lines: 0, Status: file.Lost}, {Path: d.path("rotated.gz"), Lines: 0, Status: file.Present},
		}
		got, err := file.Partitions(d.Context(), d.positions)
		d.must(err)
		if !slices.Equal(got, want) {
			d.Fatalf("the partitions are %v, want %v", got, want)
		}
		d.refuseSeek("lost", 5, batch.ErrInvalid, "--to end")
		d.refuseSeek("rotated", 5, batch.ErrInvalid, "rotated.gz")
		d.refuseSeek("typo", file.End, batch.ErrInvalid, "tine source list")

		changed, skips, err := file.GiveUpLost(d.Context(), d.positions)
		d.must(err)
		if !slices.Equal(skips, []file.Skip{{Partition: want[2]}, {Partition: want[3]}}) {
			d.Fatalf("gave up %v", skips)
		}
		d.commit(changed)
		d.expectError(d.catchUp(), batch.ErrLostInput, "was edited")
		d.seek("edited", file.End, "line 15")
		d.expectInTheEnd(append(numbered("rotated", 15), "new")...)
	})
}

func TestASeekRefusesWhatItCannotRead(t *testing.T) {
	drive(t, "*", func(d *driver) {
		whole := zipped(text(numbered("a", 1000)))
		d.write("cut", whole[:len(whole)/2])
		d.refuseSeek("cut", file.End, batch.ErrCorrupt, "cut off")
		d.write("zip", "PK\x03\x04\n")
		d.refuseSeek("zip", 2, batch.ErrInvalid, "zip archive")
		d.positions["0"] = []byte("42")
		d.refuseSeek("zip", 2, batch.ErrMismatch, "not those of files", "state.Reposition")
	})
}
