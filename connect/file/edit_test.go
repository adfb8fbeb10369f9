package file_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
)

var rewrites = map[string]func(d *driver, name, content string){"in place": (*driver).write, "by rename": (*driver).save}

const countsFromStart = "its lines count from the start"

func TestAnEditOfCountedLinesStopsTheSource(t *testing.T) {
	for how, rewrite := range rewrites {
		for _, size := range []int{15, 300} {
			for _, wayOut := range []string{"put back", "count again", "skip"} {
				t.Run(fmt.Sprint(how, "/", size, "/", wayOut), func(t *testing.T) {
					driveBothWays(t, "*", func(d *driver, pause func()) {
						lines := numbered("a", size)
						edited := slices.Delete(slices.Clone(lines), size-3, size-2)
						d.write("in", text(lines))
						d.expect(lines...)
						pause()
						rewrite(d, "in", text(edited))
						for range 2 {
							d.expectError(d.follow(time.Minute), batch.ErrLostInput, d.path("in"), "edited", "put it back", d.seekCommand("in", "end"))
							time.Sleep(time.Hour)
						}
						switch wayOut {
						case "put back":
							rewrite(d, "in", text(lines))
							edited = nil
						case "count again":
							d.seek("in", 1, "took it as a new file")
						case "skip":
							d.seek("in", file.End, "took the edited file")
							d.append("in", "more\n")
							edited = []string{"more"}
						}
						d.expectInTheEnd(edited...)
						d.stop()
						d.expectInTheEnd()
					})
				})
			}
		}
	}
}

func TestARewriteThatMayBeNewCountsWithAWarning(t *testing.T) {
	for how, rewrite := range rewrites {
		for name, shared := range map[string][]string{
			"nothing":       nil,
			"a header":      {"user,cents"},
			"a wide header": {strings.Repeat("column,", 300)},
			"a banner":      numbered("#", 6),
			"equal lines":   slices.Repeat([]string{"tick"}, 300),
		} {
			t.Run(how+"/"+name, func(t *testing.T) {
				driveBothWays(t, "in", func(d *driver, pause func()) {
					first := slices.Concat(shared, numbered("a", 200))
					second := slices.Concat(shared, numbered("b", 100))
					d.write("in", text(first))
					d.expect(first...)
					pause()
					rewrite(d, "in", text(second))
					d.expectInTheEnd(second...)
					d.expectLogged(countsFromStart)
				})
			})
		}
	}
}

func TestARotationIsNoEditHoweverLongTheBanner(t *testing.T) {
	banner := numbered("#", 200)
	for name, rotate := range rotations {
		t.Run(name, func(t *testing.T) {
			driveBothWays(t, "app.log", func(d *driver, pause func()) {
				d.write("app.log", text(banner)+"old\n")
				d.must(d.catchUp())
				pause()
				rotate(d)
				d.append("app.log", text(banner)+"new\n")
				d.expectInTheEnd(slices.Concat(banner, banner, []string{"old", "new"})...)
				if strings.Contains(d.log.String(), countsFromStart) {
					d.Errorf("a rotation was warned of:\n%s", &d.log)
				}
			})
		})
	}
}

// edits change a file's lines, and keep some of them.
var edits = map[string]func([]string) []string{
	"line 2":        func(l []string) []string { return slices.Replace(l, 1, 2, "changed") },
	"line 1 is new": func(l []string) []string { return slices.Insert(l, 0, "title") },
	"the same length": func(l []string) []string {
		return slices.Replace(l, len(l)/2, len(l)/2+1, strings.ToUpper(l[len(l)/2]))
	},
	"also a line more": func(l []string) []string {
		return append(slices.Replace(l, len(l)/2, len(l)/2+1, strings.ToUpper(l[len(l)/2])), "more")
	},
	"the head is gone": func(l []string) []string { return l[len(l)-4:] },
	"the tail is gone": func(l []string) []string { return l[:len(l)-1] },
	"reversed":         func(l []string) []string { slices.Reverse(l); return l },
	"CRLF":             func(l []string) []string { return strings.Split(strings.Join(l, "\r\n")+"\r", "\n") },
	"filtered": func(l []string) []string {
		return slices.DeleteFunc(l, func(line string) bool { return strings.HasSuffix(line, "2") || strings.HasSuffix(line, "9") })
	},
}

func TestAnyEditStopsTheSourceHoweverItIsSaved(t *testing.T) {
	saves := map[string]func(d *driver, content string){
		"in place":  func(d *driver, content string) { d.write("in.log", content) },
		"by rename": func(d *driver, content string) { d.save("in.log", content) },
		"with a backup": func(d *driver, content string) {
			d.rename("in.log", "in.log.bak")
			d.write("in.log", content)
		},
		"slowly": func(d *driver, content string) {
			d.write("in.log", content[:12])
			_ = d.follow(10 * time.Second) // If the first line shows the edit, so will the whole.
			d.append("in.log", content[12:])
		},
	}
	for what, edit := range edits {
		for how, save := range saves {
			for _, size := range []int{7, 40, 1000} {
				t.Run(fmt.Sprint(what, "/", how, "/", size), func(t *testing.T) {
					driveBothWays(t, "*.log", func(d *driver, pause func()) {
						lines := numbered("a", size)
						d.write("in.log", text(lines))
						d.expect(lines...)
						pause()
						save(d, text(edit(slices.Clone(lines))))
						d.expectError(d.follow(2*time.Minute), batch.ErrLostInput, "in.log was edited")
					})
				})
			}
		}
	}
}

func TestAnEditOfLinesThatRecurStopsTheSource(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	lines := make([]string, 1000)
	for i := range lines {
		lines[i] = fmt.Sprint("word", random.IntN(10))
	}
	for _, what := range []string{"line 2", "line 1 is new", "the same length"} {
		drive(t, "in", func(d *driver) {
			d.write("in", text(lines))
			d.expect(lines...)
			d.save("in", text(edits[what](slices.Clone(lines))))
			d.expectError(d.catchUp(), batch.ErrLostInput, "was edited")
		})
	}
}

func TestCountedLinesUnderAnotherNameStopTheSource(t *testing.T) {
	a := numbered("a", 300)
	b := numbered("b", 300)
	for name, content := range map[string]string{"edited": text(a[1:]), "packed": zipped(text(a[:200]) + "x\n"), "joined": text(a) + text(b)} {
		t.Run(name, func(t *testing.T) {
			driveBothWays(t, "*", func(d *driver, pause func()) {
				d.write("a", text(a))
				d.write("b", text(b))
				d.expect(slices.Concat(a, b)...)
				pause()
				time.Sleep(time.Hour)
				d.write("c", content)
				d.remove("a")
				d.remove("b")
				d.expectError(d.follow(2*time.Minute), batch.ErrLostInput, "c is an edited", d.seekCommand("c", "end"))
				d.seek("c", file.End, "took the edited file")
				d.append("c", map[bool]string{false: "more\n", true: zipped("more\n")}[name == "packed"])
				d.expectInTheEnd("more")
			})
		})
	}
}

func TestLinesThatAnyLogMayHaveAreNoEdit(t *testing.T) {
	banner := numbered("starting:", 30)
	trace := numbered("  at frame", 20)
	for name, log := range map[string]func(random *rand.Rand, day int) []string{
		"a banner": func(_ *rand.Rand, day int) []string { return slices.Concat(banner, numbered(fmt.Sprint(day), 50)) },
		"stack traces": func(_ *rand.Rand, day int) []string {
			return slices.Concat(numbered(fmt.Sprint(day), 100), trace, numbered(fmt.Sprint(-day), 50), trace, numbered(fmt.Sprint(day, "!"), 9))
		},
		"few different lines": func(random *rand.Rand, _ int) (lines []string) {
			for range 1000 {
				lines = append(lines, fmt.Sprint("user", random.IntN(40), ",", random.IntN(40)))
			}
			return lines
		},
	} {
		t.Run(name, func(t *testing.T) {
			drive(t, "*", func(d *driver) {
				random := rand.New(rand.NewPCG(3, 4))
				for day := 1; day <= 30; day++ {
					lines := log(random, day)
					d.write(fmt.Sprint(day), text(lines))
					d.expect(lines...)
					d.stop()
					d.remove(fmt.Sprint(day))
				}
			})
		})
	}
}

func TestTheWayOutOfAnEditKeepsTheLinesThatAreUnread(t *testing.T) {
	drive(t, "in", func(d *driver) {
		lines := numbered("a", 1500)
		d.write("in", text(lines[:1000]))
		d.expect(lines[:1000]...)
		d.save("in", text(lines[1:]))
		d.expectError(d.catchUp(), batch.ErrLostInput, d.seekCommand("in", "1000"))
		d.seek("in", 1000, "took the edited file")
		d.expect(lines[1000:]...)
	})
}

func TestEachPartOfASplitFileStopsTheSource(t *testing.T) {
	drive(t, "*", func(d *driver) {
		lines := numbered("a", 1000)
		d.drain = true
		d.write("in", text(lines))
		d.expect(lines...)
		time.Sleep(time.Hour)
		for i, part := range [][]string{lines[:400], lines[400:800], lines[800:]} {
			d.write(fmt.Sprint("part", i), text(part))
		}
		d.remove("in")
		for _, name := range []string{"part1", "part0", "part2"} {
			d.expectError(d.catchUp(), batch.ErrLostInput, "is an edited")
			d.seek(name, file.End, "took the edited file")
		}
		d.expect()
	})
}

func TestAnEditorsBackupThatThePatternListsStopsTheSource(t *testing.T) {
	driveBothWays(t, "app.log*", func(d *driver, pause func()) {
		lines := numbered("a", 1001)
		d.write("app.log", text(lines[:1000]))
		d.expect(lines[:1000]...)
		pause()
		d.rename("app.log", "app.log.bak")
		d.write("app.log", text(lines))
		d.expectError(d.follow(time.Minute), batch.ErrLostInput, "new version of", "app.log.bak", "out of the pattern")
		d.remove("app.log.bak")
		d.expectInTheEnd(lines[1000])
	})
}
