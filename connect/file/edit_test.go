package file_test

import (
	"fmt"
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
			for _, wayOut := range []string{"put back", "rename", "skip"} {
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
						case "rename":
							d.rename("in", "other")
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
					first, second := slices.Concat(shared, numbered("a", 200)), slices.Concat(shared, numbered("b", 100))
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
