package format_test

import (
	"encoding/csv"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/connect/format"
	"github.com/tine/tine/internal/bubbletest"
)

// awkward returns rows as encoding/csv writes them, with the line at which each begins.
func awkward(t *testing.T, random *rand.Rand, n int) (text string, rows []sale, lines []int64) {
	var all strings.Builder
	all.WriteString("Sales\nuser_name,price\n")
	line := int64(3)
	for i := range n {
		name := "<"
		for range random.IntN(6) {
			name += []string{"\n", "\n\n", `"`, ",", "\nBo,1\n", "é", "\u0a0a", strings.Repeat("x", 300)}[random.IntN(8)]
		}
		name += ">"
		must(t, csv.NewWriter(&all).WriteAll([][]string{{name, fmt.Sprint(i)}}))
		rows, lines = append(rows, sale{name, float64(i)}), append(lines, line)
		line += int64(strings.Count(name, "\n")) + 1
	}
	return all.String(), rows, lines
}

func TestQuotedLineBreaksSurviveBlocksBatchesAndRestarts(t *testing.T) {
	for name, encode := range encodings {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			text, rows, lines := awkward(t, random, 8000)
			d := sales(t, encode(text))
			for more := true; more; {
				d.records = []int{1, 2, 7, 100, 4000}[random.IntN(5)]
				if random.IntN(3) == 0 {
					d.stop()
				}
				var err error
				more, err = d.batch()
				must(t, err)
			}
			if !slices.Equal(d.lines, lines) {
				t.Error("the rows have other line numbers than in the file")
			}
			d.expect(rows)
			if d.fetched == 0 && name != "gzip" {
				t.Error("no block had a Ref")
			}
		})
	}
}

func TestAFileThatIsWrittenByteByByteGivesOnlyWholeRows(t *testing.T) {
	for _, name := range []string{"plain", "BOM", "UTF-16 LE"} {
		for _, restart := range []bool{false, true} {
			content := encodings[name]("Price\n\"user\nname\",price\n\"a\nBo,1\n\"\"\n\",1\nb,\"2\"\n")
			path := saved(t, "")
			d := drive(t, format.CSV[sale](file.Lines(path)))
			d.drain = false
			for i := range len(content) {
				add(t, path, content[i:i+1])
				must(t, d.catchUp())
				if restart {
					d.stop()
				}
			}
			d.expect([]sale{{"a\nBo,1\n\"\n", 1}, {"b", 2}})
		}
	}
}

func TestARowMayBeLongerThanABlock(t *testing.T) {
	long := strings.Repeat(strings.Repeat("x", 99)+"\n", 9000)
	sales(t, "user_name,price\n\""+long+"\",1\nBo,2\n").expect([]sale{{long, 1}, {"Bo", 2}})
}

func TestAStrayQuoteHoldsUpAFollowedFileOnlyToTheLimits(t *testing.T) {
	for limit, rows := range map[int]int{file.DefaultMaxLine: 10_000, 100: 20} {
		bubbletest.Run(t, func(t *testing.T) {
			path := saved(t, "user_name,price\n\"Al,1\n")
			d := drive(t, format.CSV[sale](file.Lines(path).MaxLine(limit)))
			d.drain = false
			for range 10 {
				add(t, path, "Bo,2\n")
				d.expect(nil)
				time.Sleep(time.Second)
			}
			if log := d.log.String(); strings.Count(log, "stray quote") != 1 || !strings.Contains(log, "line=2") {
				t.Errorf("want one warning about line 2, got %q", log)
			}
			add(t, path, strings.Repeat("Bo,2\n", rows-10))
			expectError(t, d.catchUp(), batch.ErrInvalid, "line 2 opens a quote that is not closed", "remove the quote")
		})
	}
}

func TestACellOverTheLimitsIsNotReadAsRows(t *testing.T) {
	for _, records := range []int{1, 1 << 20} {
		d := sales(t, "user_name,price\n\"Al\n"+strings.Repeat("Bo,2\n", 10_000)+"\",1\n")
		d.records = records
		expectError(t, d.catchUp(), batch.ErrInvalid, "line 2 opens a quote", "shorten the cell")
		if len(d.rows) > 0 {
			t.Errorf("%d lines of the cell were read as rows", len(d.rows))
		}
	}
}

func TestASeekIntoARowIsRefused(t *testing.T) {
	for _, line := range []int64{3, 4} {
		path := saved(t, "user_name,price\n\"Al\nBo,2\nCy\",1\nDi,3\n")
		d := drive(t, format.CSV[sale](file.Lines(path)))
		changed, _, err := file.Seek(t.Context(), d.positions, path, line)
		must(t, err)
		maps.Copy(d.positions, changed)
		expectError(t, d.catchUp(), batch.ErrInvalid, "within the row that begins at line 2", "or to line 5")
	}
}

func TestRowsThatWaitBehindAQuoteAreNotLostInSilence(t *testing.T) {
	path := saved(t, "user_name,price\n\"Al,1\nBo,2\n")
	d := drive(t, format.CSV[sale](file.Lines(path+"*")))
	d.drain = false
	d.expect(nil)
	d.stop()
	must(t, os.Remove(path))
	d.drain = true
	expectError(t, d.catchUp(), batch.ErrLostInput, "from 2 on")
}

func TestAFollowedFileWithAWrongHeaderSaysSo(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		path := saved(t, "user_name,cost\nAl,1\n")
		d := drive(t, format.CSV[sale](file.Lines(path)))
		d.drain = false
		d.expect(nil)
		time.Sleep(time.Minute)
		d.expect(nil)
		if !strings.Contains(d.log.String(), "has no column") {
			t.Errorf("the log is %q", &d.log)
		}
		add(t, path, strings.Repeat("Bo,2\n", 100))
		expectError(t, d.catchUp(), batch.ErrInvalid, "has no column", "tine source seek --source rows")
	})
}

func TestEachFileKeepsItsHeaderThroughARotation(t *testing.T) {
	for name, rotate := range map[string]func(path string){
		"rename": func(path string) { must(t, os.Rename(path, path+".1")) },
		"copy and truncate": func(path string) {
			add(t, path+".1", contentOf(t, path))
			must(t, os.Truncate(path, 0))
		},
		"gzip": func(path string) {
			add(t, path+".1.gz", zipped(contentOf(t, path)))
			must(t, os.Remove(path))
		},
	} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", restart), func(t *testing.T) {
				path := saved(t, "user_name,price\n1,2\n")
				d := drive(t, format.CSV[sale](file.Lines(path+"*")))
				d.drain = false
				d.expect([]sale{{"1", 2}})
				if restart {
					d.stop()
				}
				add(t, path, "3,4\n")
				rotate(path)
				add(t, path, "price;user_name\n6;5\n")
				must(t, d.catchUp())
				slices.SortFunc(d.rows, func(a, b sale) int { return strings.Compare(a.UserName, b.UserName) })
				d.expect([]sale{{"3", 4}, {"5", 6}})
			})
		}
	}
}

func contentOf(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func TestASeekWorksOnLinesAndKeepsTheHeader(t *testing.T) {
	for name, encode := range encodings {
		for line, want := range map[int64][]sale{2: {{"A\nl", 1}, {"Bo", 2}}, 5: {{"Bo", 2}}} {
			path := saved(t, encode("Sales\nprice;user_name\n1;\"A\nl\"\n2;Bo\nx;Cy\n"))
			d := drive(t, format.CSV[sale](file.Lines(path)))
			changed, _, err := file.Seek(t.Context(), d.positions, path, line)
			must(t, err)
			maps.Copy(d.positions, changed)
			d.expect(want, "in:6: column Price")
			if files, err := file.Partitions(t.Context(), d.positions); err != nil || len(files) != 1 || files[0].Lines != 6 {
				t.Errorf("%s: the positions list as %v, %v", name, files, err)
			}
		}
	}
}

func TestAFileWithNoHeaderCanBeSkipped(t *testing.T) {
	path := saved(t, "Al,1\n")
	d := drive(t, format.CSV[sale](file.Lines(path)))
	expectError(t, d.catchUp(), batch.ErrInvalid, "--to end")
	changed, _, err := file.Seek(t.Context(), d.positions, path, file.End)
	must(t, err)
	d.positions = changed
	d.expect(nil)
}

func TestCSVGoesOnFromThePositionsOfLines(t *testing.T) {
	path := saved(t, "price,user_name\n1,Al\n")
	lines := drive(t, file.Lines(path))
	lines.expect([]string{"price,user_name", "1,Al"})
	add(t, path, "2,Bo\n")
	d := drive(t, format.CSV[sale](file.Lines(path)))
	d.positions = lines.positions
	d.expect([]sale{{"Bo", 2}})
}

// Whatever the damage, the result must not depend on where batches end.
func TestDamagedFilesReadTheSameAtAnyBatchSize(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		text, _, _ := awkward(t, random, 60)
		for range 8 {
			at := 25 + random.IntN(len(text)-26)
			text = text[:at] + []string{`"`, ",\"", "\n", ""}[random.IntN(4)] + text[at+1:]
		}
		whole, single := sales(t, text), sales(t, text)
		single.records = 1
		must(t, whole.catchUp())
		single.expect(whole.rows, whole.bad...)
	}
}
