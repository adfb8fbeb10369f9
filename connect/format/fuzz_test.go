package format

import (
	stdcsv "encoding/csv"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/tine/tine/connect/file"
)

// FuzzRow reads any text as a row, and then as cells that encoding/csv has written.
func FuzzRow(f *testing.F) {
	f.Add("a, \"b\"\"c\" ,5\" nail\r\nnext", uint8(0))
	f.Add("\"two\nlines\";;\x00 x\x00\"", uint8(1))
	f.Fuzz(func(t *testing.T, text string, which uint8) {
		separator := separators[int(which)%len(separators)]
		cells, end, err := scanRow(text, separator, nil)
		if len(cells) > len(text)+1 || end > len(text) || err == nil && end < len(text) && text[end-1] != '\n' {
			t.Fatalf("the row %q ends at %d: %v", cells, end, err)
		}

		want := strings.Split(text, "\x00")
		for i := range want {
			want[i] = strings.TrimRight(want[i], " \t") // encoding/csv does not quote these.
		}
		var row strings.Builder
		w := stdcsv.NewWriter(&row)
		w.Comma = rune(separator)
		if w.WriteAll([][]string{want}) != nil || len(want) > mostCells {
			return
		}
		cells, end, err = scanRow(row.String(), separator, nil)
		if err != nil || end != row.Len() || !slices.Equal(cells, want) {
			t.Fatalf("%q came back as %q: %v", want, cells, err)
		}
	})
}

// FuzzCSV takes a file from its header to its records. The rows must not depend on where blocks end.
func FuzzCSV(f *testing.F) {
	type order struct {
		Name  string
		Cents int32
		Rate  *float64      `csv:"rate,optional"`
		At    time.Time     `csv:"at,optional"`
		Took  time.Duration `csv:"took,optional"`
		Paid  bool          `csv:"paid,optional"`
	}
	f.Add("name,cents,rate,at,took,paid\nann,1,0.5,2026-01-31,1s,yes\n\"b\no\",2,,,,\n\"stray,3\n", uint8(1))
	f.Add("sep=;\nTitle\n\"Na\nme\";CENTS\r\nann;1.234,00\r\ncents;name\n", uint8(2))
	f.Add("\n\n", uint8(0))
	fs, err := fieldsOf[order]()
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string, blockRows uint8) {
		h, err := fs.findHeader(text, true, 0)
		if err != nil {
			return
		}
		read := func(most int) (all []string) {
			for rest, first := text, int64(1); rest != ""; {
				n, count, at := h.cutRows(file.Offer{Text: rest, First: first, Records: most, Longest: 1 << 20, Final: true})
				lines := make([]string, n)
				for i := range lines {
					lines[i], rest, _ = strings.Cut(rest, "\n")
				}
				starts, rows := startingLines(at.Spans, first, n), join(lines, at.Spans)
				if count == 0 || count > most || len(rows) != count || len(starts) != count {
					t.Fatalf("%d lines were cut as %d rows, which are %q at %v", n, count, rows, starts)
				}
				p := newRowParser(h, at, fs, options{zone: time.UTC})
				for i, row := range rows {
					var o order
					err := p.parse(i, row, unsafe.Pointer(&o))
					all = append(all, strconv.Itoa(int(starts[i])), row,
						strconv.FormatBool(err == nil), strconv.FormatBool(errors.Is(err, errNoRecord)))
					if starts[i] != at.lineOf(i) {
						t.Fatalf("row %d is at line %d, and also at %d", i, starts[i], at.lineOf(i))
					}
				}
				first += int64(n)
			}
			return all
		}
		if whole, parts := read(math.MaxInt), read(int(blockRows)+1); !slices.Equal(whole, parts) {
			t.Fatalf("in one block it is %q, and in several %q", whole, parts)
		}
	})
}

// FuzzNumber wants the quick way to read a number to agree with the full one.
func FuzzNumber(f *testing.F) {
	for i, seed := range []string{"-1.5", "1,234", "1 234,50", "12,34,567.8e2", "1.000"} {
		f.Add(seed, uint8(i))
	}
	f.Fuzz(func(t *testing.T, cell string, which uint8) {
		n := notationOf("\x00.,"[which%3], separators[which/3%2], time.UTC)
		quick, ok := n.quick(cell)
		if !ok {
			return
		}
		plain, err := n.plain(cell, false)
		a, _ := strconv.ParseFloat(quick, 64)
		if b, _ := strconv.ParseFloat(plain, 64); err != nil || a != b {
			t.Fatalf("with %+v it is %s, and also %s: %v", n, quick, plain, err)
		}
	})
}

func FuzzTime(f *testing.F) {
	zone, err := time.LoadLocation("America/New_York")
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{"2026-01-31T14:30:00.25Z", "2026/1/31 2:30 PM EST", "2026-11-01 01:30 GMT+1", "2026-03-08"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cell string) {
		got, err := parseTime(cell, zone)
		if want, wantErr := time.Parse(time.RFC3339Nano, cell); err == nil && wantErr == nil && !got.Equal(want) {
			t.Fatalf("got %v, and package time gives %v", got, want)
		}
	})
}
