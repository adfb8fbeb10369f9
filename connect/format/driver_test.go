package format_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/tine/tine/batch"
)

// driver plays the engine's part, and a second worker's: it fetches every block that has a Ref.
type driver[T any] struct {
	*testing.T
	source    batch.Source[T]
	drain     bool
	records   int
	reader    batch.Reader[T]
	positions map[string][]byte
	log       bytes.Buffer
	fetched   int

	// These are what was read since the last check.
	rows  []T
	lines []int64
	bad   []string
}

func drive[T any](t *testing.T, source batch.Source[T]) *driver[T] {
	d := &driver[T]{T: t, source: source, drain: true, records: 1 << 20, positions: map[string][]byte{}}
	t.Cleanup(d.stop)
	return d
}

func (d *driver[T]) stop() {
	if d.reader != nil {
		must(d.T, d.reader.Close())
		d.reader = nil
	}
}

func (d *driver[T]) batch() (more bool, err error) {
	if d.reader == nil {
		from := batch.Resume{
			Positions: maps.Clone(d.positions), Drain: d.drain, Shared: true, SeekFlags: "--source rows",
			Wake: func() {}, Logger: slog.New(slog.NewTextHandler(&d.log, nil)),
		}
		if d.reader, err = d.source.Open(d.Context(), from); err != nil {
			return false, err
		}
	}
	var blocks []batch.Block[T]
	cut, err := d.reader.Read(d.Context(), batch.Limit{Records: d.records, Bytes: 32 << 20}, func(b batch.Block[T]) error {
		blocks = append(blocks, b)
		return nil
	})
	records := 0
	for _, b := range blocks {
		records, err = records+b.Len, errors.Join(err, d.decode(b))
	}
	if records > d.records {
		d.Fatalf("a batch has %d records, over the limit of %d", records, d.records)
	}
	if err != nil {
		d.stop()
		return false, err
	}
	maps.Copy(d.positions, cut.Positions)
	return cut.More, nil
}

func (d *driver[T]) decode(b batch.Block[T]) error {
	var rejects batch.Rejects
	rows, err := b.Decode(nil)
	if err != nil && !errors.As(err, &rejects) {
		return err
	}
	if len(rows) != b.Len || b.Numbers != nil && len(b.Numbers) != b.Len {
		d.Fatalf("a block of %d has %d records and %d numbers", b.Len, len(rows), len(b.Numbers))
	}
	if b.Ref != nil {
		again, fetchErr := batch.SharingOf(d.source).Fetch(d.Context(), b.Ref, nil)
		d.fetched++
		if !reflect.DeepEqual(again, rows) || !reflect.DeepEqual(fetchErr, err) {
			d.Fatalf("fetched %v, %v for the block %v, %v", again, fetchErr, rows, err)
		}
	}
	for i, row := range rows {
		line := b.First + int64(i)
		if b.Numbers != nil {
			line = b.Numbers[i]
		}
		if len(rejects) == 0 || rejects[0].Index != i {
			d.rows, d.lines = append(d.rows, row), append(d.lines, line)
			continue
		}
		if rejects[0].Err != nil {
			d.bad = append(d.bad, fmt.Sprintf("%s:%d: %v", filepath.Base(b.Partition), line, rejects[0].Err))
		}
		rejects = rejects[1:]
	}
	return nil
}

func (d *driver[T]) catchUp() error {
	for {
		if more, err := d.batch(); err != nil || !more {
			if d.drain {
				d.stop()
			}
			return err
		}
	}
}

// expect catches up. Each bad record must begin with the text that is given for it.
func (d *driver[T]) expect(rows []T, bad ...string) {
	d.Helper()
	must(d.T, d.catchUp())
	ok := len(bad) == len(d.bad) && reflect.DeepEqual(d.rows, rows)
	for i := 0; ok && i < len(bad); i++ {
		ok = strings.HasPrefix(d.bad[i], bad[i])
	}
	if !ok {
		d.Fatalf("got %d rows %.600s and the bad records %.200q\nwant %d rows %.600s and %q",
			len(d.rows), fmt.Sprint(d.rows), d.bad, len(rows), fmt.Sprint(rows), bad)
	}
	d.rows, d.lines, d.bad = nil, nil, nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err, kind error, mentions ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want one of the kind %q", err, kind)
	}
	for _, mention := range mentions {
		if !strings.Contains(err.Error(), mention) {
			t.Errorf("the error %q does not mention %q", err, mention)
		}
	}
}

// saved returns the path of a new file.
func saved(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "in")
	add(t, path, content)
	return path
}

func add(t testing.TB, path, content string) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(t, err)
	_, err = f.WriteString(content)
	must(t, errors.Join(err, f.Close()))
}

// encodings are the ways to save a text that must not matter.
var encodings = map[string]func(string) string{
	"plain":     func(text string) string { return text },
	"BOM":       func(text string) string { return "\ufeff" + text },
	"CRLF":      func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
	"unended":   func(text string) string { return strings.TrimSuffix(text, "\n") },
	"UTF-16 LE": func(text string) string { return utf16(unicode.LittleEndian, strings.ReplaceAll(text, "\n", "\r\n")) },
	"UTF-16 BE": func(text string) string { return utf16(unicode.BigEndian, text) },
	"gzip":      zipped,
}

func utf16(order unicode.Endianness, text string) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text) // Any text encodes.
	return encoded
}

func zipped(text string) string {
	var b strings.Builder
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text)) // A Builder never fails.
	_ = w.Close()
	return b.String()
}
