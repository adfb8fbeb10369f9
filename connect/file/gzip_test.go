package file_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/batch"
)

func TestACutGzipFileStopsADrainUntilItIsWhole(t *testing.T) {
	lines := numbered("a", 1000)
	whole := zipped(text(lines))
	for _, size := range []int{2, 5, 12, len(whole) / 2, len(whole) - 1} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			drive(t, "in.gz", func(d *driver) {
				d.drain, d.limit.Records = true, 50
				d.write("in.gz", whole[:size])
				d.expectError(d.catchUp(), batch.ErrCorrupt, "in.gz", "cut off")
				d.save("in.gz", whole)
				d.expect(lines...)
			})
		})
	}
}

func TestAFollowedGzipFileThatStaysCutGetsAWarning(t *testing.T) {
	drive(t, "in.gz", func(d *driver) {
		lines := numbered("a", 1000)
		whole := zipped(text(lines))
		d.write("in.gz", whole[:len(whole)/2])
		d.must(d.follow(10 * time.Second))
		d.expectLogged("cut off")
		d.append("in.gz", whole[len(whole)/2:])
		d.expect(lines...)
	})
}

func TestADamagedGzipFileIsAnError(t *testing.T) {
	whole := zipped(text(numbered("a", 100)))
	for name, at := range map[string]int{"method": 2, "body": len(whole) / 2, "checksum": len(whole) - 6} {
		for _, drain := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/drain ", drain), func(t *testing.T) {
				drive(t, "in.gz", func(d *driver) {
					damaged := []byte(whole)
					damaged[at] ^= 1
					d.drain = drain
					d.write("in.gz", string(damaged))
					d.expectError(d.catchUp(), batch.ErrCorrupt, "in.gz", "damaged")
				})
			})
		}
	}
}

func TestALargeGzipFileResumesOverSeveralReads(t *testing.T) {
	drive(t, "in.gz", func(d *driver) {
		const parts = 34
		d.write("in.gz", strings.Repeat(zipped(strings.Repeat("x", 1<<20)+"\n"), parts)+zipped("last\n"))
		for len(d.lines) < parts {
			d.take(1)
		}
		d.lines = nil
		d.stop()
		if cut, err := d.batch(); err != nil || !cut.More || len(d.lines) > 0 {
			d.Fatalf("the first read gave %d lines, more %t, %v; want it to only seek", len(d.lines), cut.More, err)
		}
		d.expect("last")
	})
}

func TestAGzipFileMayGainAPart(t *testing.T) {
	driveBothWays(t, "in.gz", func(d *driver, pause func()) {
		d.write("in.gz", zipped("a\n"))
		d.expect("a")
		pause()
		d.append("in.gz", zipped("b\n"))
		d.expect("b")
	})
}

func TestAnOverwrittenGzipFileIsNewThoughItBeginsTheSame(t *testing.T) {
	for name, ending := range map[string]string{"same size": "ba", "longer": "something else"} {
		t.Run(name, func(t *testing.T) {
			driveBothWays(t, "in.gz", func(d *driver, pause func()) {
				first, second := append(numbered("a", 200), "ab"), append(numbered("a", 200), ending)
				d.write("in.gz", zipped(text(first)))
				d.must(d.catchUp())
				pause()
				d.write("in.gz", zipped(text(second)))
				d.expectInTheEnd(slices.Concat(first, second)...)
			})
		})
	}
}
