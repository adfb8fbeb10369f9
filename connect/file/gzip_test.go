package file_test

import (
	"fmt"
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
				d.drain = true
				d.limit.Records = 50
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

func TestNoLineOfADamagedGzipFileIsRead(t *testing.T) {
	lines := numbered("a line that is long enough for a file of many blocks:", 300_000)
	whole := zipped(text(lines))
	for _, drain := range []bool{false, true} {
		drive(t, "in.gz", func(d *driver) {
			damaged := []byte(whole)
			damaged[len(whole)*9/10] ^= 1
			d.drain = drain
			d.limit.Records = 50_000
			d.write("in.gz", string(damaged))
			d.expectError(d.catchUp(), batch.ErrCorrupt, "in.gz", "damaged")
			d.check(nil)
			d.save("in.gz", whole)
			d.take(1000)
			d.stop()
			d.expect(lines...)
		})
	}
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

func TestAGzipFileThatIsMadeAgainFromEditedLinesStopsTheSource(t *testing.T) {
	driveBothWays(t, "in.gz", func(d *driver, pause func()) {
		d.write("in.gz", zipped(text(numbered("a", 200))+"ab\n"))
		d.must(d.catchUp())
		pause()
		d.write("in.gz", zipped(text(numbered("a", 200))+"ba\n"))
		d.expectError(d.catchUp(), batch.ErrLostInput, "in.gz was edited")
	})
}
