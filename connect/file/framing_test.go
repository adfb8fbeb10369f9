package file_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/tine/tine/batch"
)

func inUTF16(order binary.AppendByteOrder, content string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(content)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func withCRLF(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }

// forms are the ways to save a text.
var forms = map[string]func(string) string{
	"plain":         func(s string) string { return s },
	"CRLF":          withCRLF,
	"UTF-8 mark":    func(s string) string { return "\ufeff" + s },
	"UTF-16LE":      func(s string) string { return inUTF16(binary.LittleEndian, "\ufeff"+withCRLF(s)) },
	"UTF-16BE":      func(s string) string { return inUTF16(binary.BigEndian, "\ufeff"+s) },
	"gzip":          zipped,
	"gzip in parts": func(s string) string { return zipped(s[:len(s)/2]) + zipped(s[len(s)/2:]) },
	"gzip of UTF-16": func(s string) string {
		return zipped(inUTF16(binary.LittleEndian, "\ufeff"+s))
	},
}

// In UTF-16, the third line has the bytes of a line break across two characters.
var awkward = []string{"", "naïve 🙂", "\u0a41\u4100\u0a41 上", "", "a\rb", " padded\t", "\ufeffinner mark"}

func TestEveryFormGivesThePlainLines(t *testing.T) {
	lines := slices.Concat(awkward, []string{strings.Repeat("long ", 1200)}, numbered("a", 20))
	limits := []batch.Limit{{Records: 1, Bytes: 1 << 20}, {Records: 3, Bytes: 1 << 20}, {Records: len(lines) - 1, Bytes: 1}, {Records: 1000, Bytes: 1 << 20}}
	for name, form := range forms {
		for _, limit := range limits {
			for _, restart := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s/%d records/restart %t", name, limit.Records, restart), func(t *testing.T) {
					drive(t, "*", func(d *driver) {
						d.drain = true
						d.limit = limit
						d.write("ended", form(text(lines)))
						d.write("unended", form(strings.Join(lines, "\n")))
						for more := restart; more; d.stop() {
							cut, err := d.batch()
							d.must(err)
							more = cut.More
						}
						d.expect(slices.Concat(lines, lines)...)
						d.expect()
					})
				})
			}
		}
	}
}

func TestEveryFormMayArriveAByteAtATime(t *testing.T) {
	for name, form := range forms {
		t.Run(name, func(t *testing.T) {
			driveBothWays(t, "in", func(d *driver, pause func()) {
				for _, b := range []byte(form(text(awkward))) {
					d.append("in", string([]byte{b}))
					d.must(d.catchUp())
					pause()
				}
				d.expect(awkward...)
			})
		})
	}
}

func TestAnEmptyTextHasNoLines(t *testing.T) {
	drive(t, "*", func(d *driver) {
		d.drain = true
		for name, form := range forms {
			d.write(name, form(""))
		}
		d.expect()
	})
}

func TestBytesThatAreNotUTF8PassThrough(t *testing.T) {
	drive(t, "in", func(d *driver) {
		lines := []string{"caf\xe9", "\xff\xfe", "a\x00b", "\xc3"}
		d.write("in", text(lines))
		d.take(1)
		d.stop()
		d.expect(lines...)
	})
}

func TestALoneSurrogateKeepsItsLineBreak(t *testing.T) {
	drive(t, "in", func(d *driver) {
		d.write("in", "\xff\xfe\x00\xd8\n\x00b\x00\n\x00")
		d.expect("\ufffd", "b")
	})
}

func TestWhatWouldBeMisreadIsRefused(t *testing.T) {
	for name, c := range map[string]struct{ content, cause string }{
		"CR only":           {"a,1\rb,2\r", "CR alone"},
		"CR only, long":     {strings.Repeat("a,1\r", 5000), "CR alone"},
		"CR only, UTF-16":   {forms["UTF-16BE"]("a,1\rb,2"), "CR alone"},
		"unmarked UTF-16LE": {inUTF16(binary.LittleEndian, "a,1\nb,2\n"), "UTF-16"},
		"unmarked UTF-16BE": {inUTF16(binary.BigEndian, "a,1\nb,2\n"), "UTF-16"},
		"UTF-32LE":          {"\xff\xfe\x00\x00a\x00\x00\x00\n\x00\x00\x00", "UTF-32"},
		"UTF-32BE":          {"\x00\x00\xfe\xff\x00\x00\x00a\x00\x00\x00\n", "UTF-32"},
		"zip":               {"PK\x03\x04\n", "zip"},
		"zstd":              {"\x28\xb5\x2f\xfd\n", "zstd"},
		"xz":                {"\xfd7zXZ\x00\n", "xz"},
		"bzip2":             {"BZh91AY&SY\n", "bzip2"},
		"gzip twice":        {zipped(zipped("a\n")), "gzip"},
	} {
		t.Run(name, func(t *testing.T) {
			drive(t, "input", func(d *driver) {
				d.drain = true
				d.source = d.source.MaxLine(1000)
				d.write("input", c.content)
				d.expectError(d.catchUp(), batch.ErrInvalid, "input ", c.cause)
				d.write("input", "a,1\n")
				d.expect("a,1")
			})
		})
	}
}

func TestAFollowedFileWithOnlyCRsGetsAWarning(t *testing.T) {
	drive(t, "in", func(d *driver) {
		d.write("in", "10%\r50%")
		d.must(d.follow(10 * time.Second))
		d.expectLogged("CR alone")
		d.append("in", "\rdone\n")
		d.expect("10%\r50%\rdone")
	})
}

func TestUTF16ThatEndsInHalfACharacterIsDamaged(t *testing.T) {
	drive(t, "in", func(d *driver) {
		whole := forms["UTF-16BE"]("one\ntwo\n")
		d.drain = true
		d.write("in", whole[:len(whole)-3])
		d.expectError(d.catchUp(), batch.ErrCorrupt, "half a")
		d.write("in", whole)
		d.expect("one", "two")
	})
}

func TestALineMayBeAsLongAsTheLimit(t *testing.T) {
	for name, form := range forms {
		for _, limit := range []int{5, 4095, 20_000} {
			t.Run(fmt.Sprint(name, "/", limit), func(t *testing.T) {
				drive(t, "in", func(d *driver) {
					longest := strings.Repeat("x", limit)
					source := d.source
					d.drain = true
					d.source = source.MaxLine(limit)
					d.write("in", form(longest+"\n"+longest+"\n"+longest+"y\nlast"))
					d.take(2)
					d.check([]string{longest, longest})
					d.expectError(d.catchUp(), batch.ErrTooLarge, "in:3", fmt.Sprint(limit, " bytes"), "--max-line")
					d.source = source.MaxLine(math.MaxInt)
					d.expect(longest+"y", "last")
				})
			})
		}
	}
}

func TestHalfALineBreakDoesNotCountTowardsTheLimit(t *testing.T) {
	for _, name := range []string{"CRLF", "UTF-16LE", "UTF-16BE"} {
		t.Run(name, func(t *testing.T) {
			drive(t, "in", func(d *driver) {
				d.source = d.source.MaxLine(3)
				for _, b := range []byte(forms[name]("abc\n")) {
					d.append("in", string([]byte{b}))
					d.must(d.catchUp())
				}
				d.expect("abc")
			})
		})
	}
}

func TestALineOverTheLimitIsRefusedBeforeItEnds(t *testing.T) {
	drive(t, "in", func(d *driver) {
		d.write("in", strings.Repeat("x", 16<<20+1))
		d.expectError(d.catchUp(), batch.ErrTooLarge, "in:1", "16 MiB")
	})
}
