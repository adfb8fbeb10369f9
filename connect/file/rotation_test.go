package file_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tine/tine/connect/file"
)

// rotations are the ways in which programs put app.log aside.
var rotations = map[string]func(*driver){
	"rename": func(d *driver) { d.rename("app.log", "app.log.1") },
	"rename and gzip": func(d *driver) {
		d.rename("app.log", "app.log.1")
		d.compress("app.log.1")
	},
	"date inside the name, and gzip": func(d *driver) {
		d.rename("app.log", "app-2026-01-31.log")
		d.compress("app-2026-01-31.log")
	},
	"copy and truncate": func(d *driver) {
		d.copy("app.log", "app.log.1")
		d.write("app.log", "")
	},
	"copy, truncate and gzip": func(d *driver) {
		d.copy("app.log", "app.log-20260131")
		d.write("app.log", "")
		d.compress("app.log-20260131")
	},
}

func TestARotatedFileIsFinishedAndItsSuccessorReadFromTheStart(t *testing.T) {
	old := numbered("old", 600)
	next := numbered("next", 700)
	for name, rotate := range rotations {
		for _, pattern := range []string{"app.log", "app*"} {
			for _, read := range []int{0, 1, 300, 600} {
				t.Run(fmt.Sprintf("%s/%s/%d read", name, pattern, read), func(t *testing.T) {
					driveBothWays(t, pattern, func(d *driver, pause func()) {
						// The earlier file fills the batch, so that app.log can be seen and not read.
						d.source = file.Lines(d.path("earlier"), d.path(pattern))
						d.write("earlier", "earlier\n")
						d.write("app.log", text(old))
						d.take(1 + read)
						pause()
						d.append("app.log", "late\n")
						rotate(d)
						d.append("app.log", text(next))
						d.expectInTheEnd(slices.Concat(old, next, []string{"earlier", "late"})...)
						d.stop()
						d.expectInTheEnd()
					})
				})
			}
		}
	}
}

func TestAFileThatWasEmptyIsFollowedThroughARotation(t *testing.T) {
	for name, rotate := range rotations {
		t.Run(name, func(t *testing.T) {
			driveBothWays(t, "app*", func(d *driver, pause func()) {
				d.write("app.log", "")
				d.expect()
				pause()
				d.append("app.log", "a\n")
				rotate(d)
				d.append("app.log", "b\n")
				d.expectInTheEnd("a", "b")
			})
		})
	}
	driveBothWays(t, "app.log", func(d *driver, pause func()) {
		d.write("app.log", "")
		d.expect()
		pause()
		d.append("app.log", "a\n")
		d.rename("app.log", "app.log.1")
		d.expect("a")
	})
}

func TestARotatedFileComesBeforeItsSuccessor(t *testing.T) {
	driveBothWays(t, "app.log", func(d *driver, pause func()) {
		d.write("app.log", "a\nb\n")
		d.take(1)
		pause()
		d.rename("app.log", "app.log.1")
		d.write("app.log", "c\n")
		d.expect("a", "b", "c")
	})
}

func TestADrainFinishesARotatedFileThatHasNoSuccessor(t *testing.T) {
	drive(t, "app.log", func(d *driver) {
		d.drain = true
		d.write("app.log", "a\n")
		d.expect("a")
		d.append("app.log", "b\n")
		d.rename("app.log", "app.log.1")
		d.expect("b")
	})
}

func TestAFileMayBeRenumberedAndCompressedAtOnce(t *testing.T) {
	driveBothWays(t, "app.log*", func(d *driver, pause func()) {
		d.write("app.log.1", "a\n")
		d.write("app.log", "b\n")
		d.expect("a", "b")
		pause()
		d.rename("app.log.1", "app.log.2")
		d.compress("app.log.2")
		d.rename("app.log", "app.log.1")
		d.write("app.log", "c\n")
		d.expectInTheEnd("c")
	})
}

func TestAWriterMayFinishItsLineAfterARotation(t *testing.T) {
	needsUnix(t)
	for _, to := range []string{"app.log.1", "archive/app.log"} {
		drive(t, "app.log", func(d *driver) {
			d.write("archive/other", "")
			d.write("app.log", "a\nhel")
			d.expectInTheEnd("a")
			d.rename("app.log", to)
			d.must(d.follow(time.Second))
			d.append(to, "lo\nunended")
			d.expect("hello")
			d.expectInTheEnd("unended")
		})
	}
}

func TestACopyInTheMakingIsNotCounted(t *testing.T) {
	lines := numbered("a", 300)
	for name, content := range map[string]string{"app.log.1": text(lines), "app.log.1.gz": zipped(text(lines))} {
		for _, known := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/known before ", known), func(t *testing.T) {
				driveBothWays(t, "app.log*", func(d *driver, pause func()) {
					d.write("app.log", text(lines))
					if known {
						d.must(d.catchUp())
					}
					for _, size := range []int{0, 20, len(content) / 2, len(content)} {
						d.write(name, content[:size])
						time.Sleep(time.Second)
						d.must(d.catchUp())
						pause()
					}
					d.write("app.log", "next\n")
					d.expectInTheEnd(append(lines, "next")...)
				})
			})
		}
	}
}

func TestACopyMayLackTheLastLinesThatWereRead(t *testing.T) {
	for _, size := range []int{2, 40, 300} {
		for name, form := range map[string]func(string) string{"app.log.1": forms["plain"], "app.log.1.gz": zipped} {
			for _, truncate := range []bool{false, true} {
				t.Run(fmt.Sprint(size, "/", name, "/truncate ", truncate), func(t *testing.T) {
					driveBothWays(t, "app.log*", func(d *driver, pause func()) {
						lines := numbered("a", size)
						d.write("app.log", text(lines)+"half a li")
						d.write(name, form(text(lines[:size-1])))
						d.expect(lines...)
						pause()
						if !truncate {
							d.remove("app.log")
						}
						d.write("app.log", "next\n")
						d.expectInTheEnd("next")
						d.stop()
						d.expectInTheEnd()
					})
				})
			}
		}
	}
}

func TestAnOldArchiveIsNotTakenForACopy(t *testing.T) {
	driveBothWays(t, "app.csv", func(d *driver, pause func()) {
		d.write("app.csv.1", "user,cents\nann,1\n")
		time.Sleep(24 * time.Hour)
		d.write("app.csv", "user,cents\n")
		d.expect("user,cents")
		pause()
		d.remove("app.csv")
		d.expectInTheEnd()
	})
}

func TestLinesThatCameWhileStoppedAreFoundInTheArchive(t *testing.T) {
	old := numbered("old", 1500)
	next := numbered("next", 10)
	for archive, drain := range map[string]bool{"app.log.1.gz": false, "app.log-20260131.gz": true, "old/january.gz": true} {
		drive(t, "app.log", func(d *driver) {
			d.drain = drain
			d.write("app.log", text(old[:1000]))
			d.expect(old[:1000]...)
			d.stop()
			time.Sleep(time.Hour)
			d.append("app.log", text(old[1000:]))
			time.Sleep(time.Hour)
			d.write(archive, zipped(d.content("app.log")))
			d.save("app.log", text(next))
			d.expect(slices.Concat(old[1000:], next)...)
		})
	}
}

func TestLogsThatCameAndWentWhileStoppedAreFoundByTheirNames(t *testing.T) {
	for name, rotate := range rotations {
		for _, before := range []int{0, 100} {
			t.Run(fmt.Sprint(name, "/after ", before), func(t *testing.T) {
				drive(t, "app.log", func(d *driver) {
					d.drain = true
					d.write("app.log.9", "older\n")
					lines := numbered("a", before+50)
					d.write("app.log", text(lines[:before]))
					d.expect(lines[:before]...)
					time.Sleep(time.Hour)
					d.append("app.log", text(lines[before:]))
					d.rename("app.log", "app.log.2")
					d.compress("app.log.2")
					d.write("app.log", "never seen\n")
					rotate(d)
					d.append("app.log", "last\n")
					d.write("app.log.errors", "another log\n")
					d.copy("app.log", "app.log.20260201")
					d.expectInTheEnd(append(lines[before:], "never seen", "last")...)
				})
			})
		}
	}
}

func TestLogsThatEndOrBeginAlikeAreRotatedWithoutAStop(t *testing.T) {
	footer := []string{"stopping", "closing", "saving", "bye"}
	banner := numbered("starting:", 21)
	for name, days := range map[string][2][]string{
		"a footer":    {slices.Concat(numbered("a", 500), footer), slices.Concat(numbered("b", 500), footer)},
		"a quiet day": {slices.Concat(banner, footer[:1]), slices.Concat(banner, numbered("b", 500))},
		"heartbeats":  {slices.Repeat([]string{"ok"}, 10), slices.Repeat([]string{"ok"}, 20)},
	} {
		for _, pattern := range []string{"app.log", "app.log*"} {
			t.Run(name+"/"+pattern, func(t *testing.T) {
				driveBothWays(t, pattern, func(d *driver, pause func()) {
					d.write("app.log", text(days[0]))
					d.expect(days[0]...)
					pause()
					d.rename("app.log", "app.log.1")
					d.write("app.log", text(days[1]))
					d.expectInTheEnd(days[1]...)
				})
			})
		}
	}
}
