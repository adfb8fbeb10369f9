//go:build unix

package interfaces

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"

	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/connect/filesink"
	"github.com/tine/tine/connect/format"
)

// csvIn reads a file in which every fourth row has a quoted cell.
func csvIn(b *testing.B, in *input) programs {
	path := in.path + ".csv"
	var want digest
	writeFile(b, path, func(w io.Writer) {
		rows := csv.NewWriter(w)
		must(b, rows.Write([]string{"id", "user", "cents", "text"}))
		for e := range in.events(b) {
			if e.ID%4 == 0 {
				e.Text = strings.Replace(e.Text, " ", `, "so" `, 1)
			}
			want.add(e.digest())
			must(b, rows.Write([]string{strconv.FormatInt(e.ID, 10), e.User, strconv.FormatInt(e.Cents, 10), e.Text}))
		}
		rows.Flush()
	})
	return programs{
		want: want,
		tine: func(t *trial) digest { return timeSource(t, format.CSV[event](file.Lines(path)), event.digest) },
		plain: func(t *trial) (all digest) {
			t.time(func() {
				rows := csv.NewReader(bufio.NewReaderSize(open(t, path), bufferSize))
				rows.ReuseRecord = true
				_, err := rows.Read()
				must(t, err)
				for cells, err := rows.Read(); !errors.Is(err, io.EOF); cells, err = rows.Read() {
					must(t, err)
					e := event{User: cells[1], Text: cells[3]}
					e.ID, err = strconv.ParseInt(cells[0], 10, 64)
					must(t, err)
					e.Cents, err = strconv.ParseInt(cells[2], 10, 64)
					must(t, err)
					all.add(e.digest())
				}
			})
			return all
		},
	}
}

func writeGzip(t testing.TB, path string, write func(io.Writer)) {
	writeFile(t, path, func(w io.Writer) {
		zipped, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
		must(t, err)
		write(zipped)
		must(t, zipped.Close())
	})
}

func openGzip(t testing.TB, path string) io.Reader {
	r, err := gzip.NewReader(bufio.NewReaderSize(open(t, path), bufferSize))
	must(t, err)
	return r
}

func gzipIn(b *testing.B, in *input) programs {
	path := in.path + ".gz"
	writeGzip(b, path, func(w io.Writer) {
		_, err := io.Copy(w, open(b, in.path))
		must(b, err)
	})
	return programs{
		want: in.asLines,
		tine: func(t *trial) digest { return timeSource(t, file.Lines(path), lineDigest) },
		plain: func(t *trial) (all digest) {
			t.time(func() {
				for line := range linesOf(t, openGzip(t, path)) {
					all.add(lineDigest(line))
				}
			})
			return all
		},
	}
}

// filesOut makes programs that each fill a directory with lines.
func filesOut(want digest, of func(line string) digest, tine func(t *trial, dir string), plain func(*trial, io.Writer)) programs {
	read := func(t *trial, dir string) (all digest) {
		paths, err := filepath.Glob(filepath.Join(dir, "[^._]*"))
		must(t, err)
		for _, path := range paths {
			for line := range linesOf(t, open(t, path)) {
				all.add(of(line))
			}
		}
		return all
	}
	return programs{
		want: want,
		tine: func(t *trial) digest {
			dir := t.TempDir()
			tine(t, dir)
			return read(t, dir)
		},
		plain: func(t *trial) digest {
			dir := t.TempDir()
			t.time(func() { writeFile(t, filepath.Join(dir, "out"), func(w io.Writer) { plain(t, w) }) })
			return read(t, dir)
		},
	}
}

func linesOut(_ *testing.B, in *input) programs {
	return filesOut(in.asLines, lineDigest,
		func(t *trial, dir string) { timeSink(t, in, job.lines, filesink.Lines(dir)) },
		func(t *trial, w io.Writer) {
			for line := range in.lines(t) {
				_, _ = io.WriteString(w, line) // The flush reports an error.
				_, _ = io.WriteString(w, "\n")
			}
		})
}

func jsonOut(b *testing.B, in *input) programs {
	of := func(line string) digest {
		var e event
		must(b, json.Unmarshal([]byte(line), &e))
		return e.digest()
	}
	return filesOut(in.asEvents, of,
		func(t *trial, dir string) { timeSink(t, in, job.events, filesink.JSONLines[event](dir)) },
		func(t *trial, w io.Writer) {
			out := json.NewEncoder(w)
			for e := range in.events(t) {
				must(t, out.Encode(e))
			}
		})
}
