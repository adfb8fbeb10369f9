package file_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
)

func TestAFileThatComesBackResumes(t *testing.T) {
	driveBothWays(t, "logs/*", func(d *driver, pause func()) {
		d.write("logs/in", "a\n")
		d.expect("a")
		pause()
		d.rename("logs/in", "away")
		d.expectInTheEnd()
		pause()
		d.rename("away", "logs/in")
		d.expect()
		d.append("logs/in", "b\n")
		d.expect("b")
	})
}

func TestAFileWithUnreadLinesIsWaitedFor(t *testing.T) {
	drive(t, "logs/*", func(d *driver) {
		d.write("logs/in", "a\nb\n")
		d.take(1)
		d.stop()
		d.rename("logs", "away")
		d.must(d.follow(50 * time.Second))
		d.expectLogged("waiting for a file to come back")
		d.rename("away", "logs")
		d.expectInTheEnd("a", "b")
	})
}

func TestLostLinesStopTheSourceUntilTheyAreSkipped(t *testing.T) {
	losses := map[string]struct {
		lose func(*driver)
		left []string
	}{
		"deleted":   {func(d *driver) { d.remove("in") }, nil},
		"truncated": {func(d *driver) { d.write("in", "new\n") }, []string{"new"}},
		"replaced":  {func(d *driver) { d.save("in", "new\n") }, []string{"new"}},
	}
	for name, loss := range losses {
		for _, read := range []int{0, 2} {
			for _, drain := range []bool{false, true} {
				t.Run(fmt.Sprint(name, "/", read, " read/drain ", drain), func(t *testing.T) {
					drive(t, "*", func(d *driver) {
						lines := []string{"earlier", "a", "b", "c"}
						d.drain = drain
						d.write("earlier", text(lines[:1]))
						d.write("in", text(lines[1:]))
						d.take(1 + read)
						d.check(lines[:1+read])
						d.stop()
						loss.lose(d)
						err := d.catchUp()
						if !drain {
							d.must(err)
							time.Sleep(61 * time.Second)
							err = d.catchUp()
						}
						d.expectError(err, batch.ErrLostInput, d.path("in"), fmt.Sprint("from ", read+1, " on"), d.seekCommand("in", "end"))
						d.seek("in", file.End, fmt.Sprint("lost lines, from ", read+1, " on"))
						d.expect(loss.left...)
						d.stop()
						d.expectInTheEnd()
					})
				})
			}
		}
	}
}

func TestLinesThatACopyLacksAreLostIfUnread(t *testing.T) {
	for name, form := range map[string]func(string) string{"in.1": forms["plain"], "in.1.gz": zipped} {
		t.Run(name, func(t *testing.T) {
			drive(t, "in*", func(d *driver) {
				lines := numbered("a", 300)
				d.drain = true
				d.write("in", text(lines))
				d.take(250)
				d.stop()
				d.write(name, form(text(lines[:200])))
				d.write("in", "")
				d.expectError(d.catchUp(), batch.ErrLostInput, "from 251 on", d.seekCommand(name, "end"))
				d.seek(name, file.End, "lost lines, from 251 on")
				d.expect(lines[:250]...)
			})
		})
	}
}

func TestALostFileMayBePutBackFromABackup(t *testing.T) {
	drive(t, "in", func(d *driver) {
		d.drain = true
		d.write("in", "a\nb\n")
		d.take(1)
		d.stop()
		d.remove("in")
		d.expectError(d.catchUp(), batch.ErrLostInput)
		d.write("in", "a\nb\n")
		d.expect("a", "b")
	})
}

func TestADeletedFileIsFinishedWhileItIsOpen(t *testing.T) {
	needsUnix(t)
	drive(t, "in", func(d *driver) {
		d.write("in", "a\n")
		d.expect("a")
		d.append("in", "b\nunended")
		d.remove("in")
		d.expectInTheEnd("b", "unended")
	})
}

func TestThePositionOfAFileThatIsLongGoneIsDropped(t *testing.T) {
	drive(t, "in", func(d *driver) {
		d.write("in", "a\n")
		d.expect("a")
		d.remove("in")
		for _, want := range []int{1, 1, 0} {
			d.stop()
			d.expect()
			if len(d.positions) != want {
				d.Fatalf("%d positions are kept on %v, want %d", len(d.positions), time.Now(), want)
			}
			time.Sleep(4 * 24 * time.Hour)
		}
	})
}
