package file_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
)

func TestHalfALineWaitsForItsEnd(t *testing.T) {
	driveBothWays(t, "in", func(d *driver, pause func()) {
		d.write("in", "a\nhel")
		d.expectInTheEnd("a")
		pause()
		d.append("in", "lo\n")
		d.expect("hello")
	})
}

func TestADrainTakesALastLineWithNoBreak(t *testing.T) {
	for rest, want := range map[string][]string{"": nil, "\nb\n": {"b"}, "\r\nb\n": {"b"}, "\n\n": {""}} {
		drive(t, "in", func(d *driver) {
			d.drain = true
			d.write("in", "a\nhel")
			d.expect("a", "hel")
			d.append("in", rest)
			d.expect(want...)
		})
	}
}

func TestADrainWaitsAMomentForALineThatIsBeingWritten(t *testing.T) {
	for _, rest := range []string{"345", "345\n"} {
		drive(t, "in", func(d *driver) {
			d.drain = true
			d.write("in", "ann,1\nbob,12")
			wait := d.appendAfter(500*time.Millisecond, "in", rest)
			d.expect("ann,1", "bob,12345")
			wait()
		})
	}
}

func TestADrainLeavesTheLastLineOfAFileThatKeepsGrowing(t *testing.T) {
	drive(t, "in", func(d *driver) {
		d.drain = true
		d.write("in", "a\nb")
		wait := d.inBackground(func() {
			for range 20 {
				time.Sleep(500 * time.Millisecond)
				d.append("in", "b")
			}
		})
		d.expect("a")
		d.expectLogged("left for the next run")
		wait()
		d.expect(strings.Repeat("b", 21))
	})
}

func TestACountedLineThatGrowsStopsTheSource(t *testing.T) {
	for rest, later := range map[string]string{"345": "6\n", "345\n": ""} {
		drive(t, "in", func(d *driver) {
			d.drain = true
			d.write("in", "ann,1\nbob,12")
			d.expect("ann,1", "bob,12")
			d.append("in", rest)
			d.expectError(d.catchUp(), batch.ErrLostInput, "in:2", "has grown", d.seekCommand("in", "3"))
			d.seek("in", 3, "the rest of line 2")
			d.append("in", later+"cy,2\n")
			d.expect("cy,2")
		})
	}
}

func TestALargeFileGivesManyNumberedBlocks(t *testing.T) {
	drive(t, "in", func(d *driver) {
		lines := numbered("a line of some length, as in a log:", 50_000)
		d.write("in", text(lines))
		d.take(len(lines))
		d.check(lines)
		if len(d.blocks) < 8 {
			d.Errorf("2 MB came in %d blocks", len(d.blocks))
		}
		next := int64(1)
		for _, b := range d.blocks {
			if b.First != next || b.Partition != d.path("in") {
				d.Fatalf("a block starts at %s:%d, want line %d", b.Partition, b.First, next)
			}
			next += int64(b.Len)
		}
	})
}

func TestABatchEndsAtItsByteLimitAndReportsTheBacklog(t *testing.T) {
	drive(t, "in", func(d *driver) {
		lines := numbered("a", 50_000)
		d.write("in", text(lines))
		d.limit.Bytes = 1
		cut, err := d.batch()
		d.must(err)
		if left := len(text(lines[len(d.lines):])); len(d.blocks) != 1 || !cut.More || cut.Backlog != int64(left) {
			d.Errorf("got %d blocks, more %t and a backlog of %d; want 1, true and %d", len(d.blocks), cut.More, cut.Backlog, left)
		}
		d.expect(lines...)
	})
}

func TestFilesAreReadOldestFirstWithinTheRecordLimit(t *testing.T) {
	drive(t, "*", func(d *driver) {
		names := numbered("file", 200)
		slices.Reverse(names)
		var want []string
		for _, name := range names {
			d.write(name, name+"\nunended")
			want = append(want, name, "unended")
		}
		d.drain = true
		d.limit.Records = 7
		d.expect(want...)
	})
}

func TestAnIdleReaderMovesNoPosition(t *testing.T) {
	driveBothWays(t, "*", func(d *driver, pause func()) {
		d.write("plain", "a\nhal")
		d.write("packed", zipped("b\n"))
		d.write("empty", "")
		d.expect("a", "b")
		pause()
		time.Sleep(time.Hour)
		if cut, err := d.batch(); err != nil || cut.More || len(cut.Positions) > 0 {
			d.Errorf("got %+v, %v", cut, err)
		}
	})
}

func TestAFollowingReaderAsksToBeReadAgain(t *testing.T) {
	drive(t, "*.log", func(d *driver) {
		d.expect()
		d.expectLogged("no file matches yet")
		for _, name := range []string{"a.log", "b.log", "a.log"} {
			d.append(name, "in "+name+"\n")
			<-d.woken
			d.expect("in " + name)
		}
	})
}

func TestPositionsOfAnotherKindOfSourceAreRefused(t *testing.T) {
	for _, key := range []string{"0", "orders"} {
		drive(t, "in", func(d *driver) {
			d.positions[key] = []byte("17-0")
			d.expectError(d.catchUp(), batch.ErrMismatch, "new name")
		})
	}
}

func TestWrongSettingsAreRefused(t *testing.T) {
	drive(t, "in", func(d *driver) {
		for _, d.source = range []file.Source{file.Lines(), file.Lines(""), d.source.MaxLine(0)} {
			d.expectError(d.catchUp(), batch.ErrInvalid)
		}
	})
}

func TestADrainWaitsForALineThatWasBegunSinceItLooked(t *testing.T) {
	drive(t, "*", func(d *driver) {
		d.drain = true
		d.write("a", "a\n")
		d.write("b", "b\n")
		d.take(1)
		time.Sleep(time.Minute)
		d.append("b", "hel")
		wait := d.appendAfter(500*time.Millisecond, "b", "lo\n")
		d.expect("a", "b", "hello")
		wait()
	})
}
