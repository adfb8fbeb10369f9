package file_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/internal/bubbletest"
)

// driver plays the engine's part: it reads batches, keeps their positions, and
// can start again from them. It also plays the programs that write the files.
type driver struct {
	*testing.T
	dir string

	// These take effect at the next start.
	source file.Source
	drain  bool

	limit     batch.Limit
	reader    batch.Reader[string]
	positions map[string][]byte
	blocks    []batch.Block[string]
	lines     []string // Those read since the last check.
	log       bytes.Buffer
	woken     chan struct{}
}

// drive runs a story in an empty directory, on a clock that moves only in sleeps.
func drive(t *testing.T, pattern string, story func(*driver)) {
	t.Helper()
	dir := t.TempDir()
	bubbletest.Run(t, func(t *testing.T) {
		d := &driver{T: t, dir: dir, limit: batch.Limit{Records: 1 << 20, Bytes: 32 << 20}, positions: map[string][]byte{}, woken: make(chan struct{}, 1)}
		d.source = file.Lines(d.path(pattern))
		defer d.stop()
		story(d)
	})
}

// driveBothWays runs a story twice. Where it calls pause, the reader stays open
// in one run, and is stopped in the other.
func driveBothWays(t *testing.T, pattern string, story func(d *driver, pause func())) {
	t.Helper()
	t.Run("running", func(t *testing.T) { drive(t, pattern, func(d *driver) { story(d, func() {}) }) })
	t.Run("stopped", func(t *testing.T) { drive(t, pattern, func(d *driver) { story(d, d.stop) }) })
}

func needsUnix(t *testing.T) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("needs the files of a Unix")
	}
}

func (d *driver) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *driver) stop() {
	if d.reader != nil {
		d.must(d.reader.Close())
		d.reader = nil
	}
}

func (d *driver) wake() {
	select {
	case d.woken <- struct{}{}:
	default:
	}
}

// batch reads and commits one batch, and holds the reader to its contract.
func (d *driver) batch() (cut batch.Cut, err error) {
	d.Helper()
	if d.reader == nil {
		from := batch.Resume{Positions: maps.Clone(d.positions), Drain: d.drain, SeekFlags: "--source lines", Wake: d.wake, Logger: slog.New(slog.NewTextHandler(&d.log, nil))}
		if d.reader, err = d.source.Open(d.Context(), from); err != nil {
			return cut, err
		}
	}
	var blocks []batch.Block[string]
	if cut, err = d.reader.Read(d.Context(), d.limit, func(b batch.Block[string]) error {
		blocks = append(blocks, b)
		return nil
	}); err != nil {
		d.stop()
		return cut, err
	}
	records := 0
	for _, b := range blocks {
		lines, err := b.Decode(nil)
		if err != nil || len(lines) != b.Len {
			d.Fatalf("a block of %d lines decoded to %d: %v", b.Len, len(lines), err)
		}
		d.lines = append(d.lines, lines...)
		records += b.Len
	}
	if records > d.limit.Records {
		d.Fatalf("a batch has %d records, over the limit of %d", records, d.limit.Records)
	}
	d.blocks = append(d.blocks, blocks...)
	maps.Copy(d.positions, cut.Positions)
	maps.DeleteFunc(d.positions, func(_ string, position []byte) bool { return position == nil })
	return cut, nil
}

// take reads one batch of so many lines.
func (d *driver) take(lines int) {
	d.Helper()
	defer func(limit batch.Limit) { d.limit = limit }(d.limit)
	d.limit.Records = lines
	_, err := d.batch()
	d.must(err)
}

// catchUp reads until there is no more, which ends a drain.
func (d *driver) catchUp() error {
	d.Helper()
	for range 100_000 {
		if cut, err := d.batch(); err != nil || !cut.More {
			if d.drain {
				d.stop()
			}
			return err
		}
	}
	return errors.New("the reader never catches up")
}

// follow reads whenever the reader asks for it, for a while.
func (d *driver) follow(period time.Duration) error {
	d.Helper()
	for end := time.Now().Add(period); ; <-d.woken {
		if err := d.catchUp(); err != nil || time.Now().After(end) {
			return err
		}
	}
}

// expect catches up, and checks the lines that were read since the last check.
func (d *driver) expect(want ...string) {
	d.Helper()
	d.must(d.catchUp())
	d.check(want)
}

// expectInTheEnd outlasts the reader's waits, and checks the lines in any order.
func (d *driver) expectInTheEnd(want ...string) {
	d.Helper()
	for range 3 {
		d.must(d.catchUp())
		time.Sleep(time.Minute)
	}
	slices.Sort(d.lines)
	d.check(slices.Sorted(slices.Values(want)))
}

func (d *driver) check(want []string) {
	d.Helper()
	got, same := d.lines, 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	if same < max(len(got), len(want)) {
		d.Fatalf("read %d lines, want %d; after %d equal ones\n got %.40q\nwant %.40q\n%s",
			len(got), len(want), same, got[same:min(len(got), same+5)], want[same:min(len(want), same+5)], &d.log)
	}
	d.lines = nil
}

func (d *driver) expectError(err, kind error, mentions ...string) {
	d.Helper()
	if !errors.Is(err, kind) {
		d.Fatalf("got the error %v, want one of the kind %q", err, kind)
	}
	for _, mention := range mentions {
		if !strings.Contains(err.Error(), mention) {
			d.Errorf("the error %q does not mention %q", err, mention)
		}
	}
}

func (d *driver) expectLogged(mention string) {
	d.Helper()
	if n := strings.Count(d.log.String(), mention); n != 1 {
		d.Fatalf("the log mentions %q %d times, want once:\n%s", mention, n, &d.log)
	}
}

func (d *driver) path(name string) string { return filepath.Join(d.dir, name) }

func (d *driver) write(name, content string)  { d.put(name, content, os.O_TRUNC) }
func (d *driver) append(name, content string) { d.put(name, content, os.O_APPEND) }

// inBackground runs a writer beside the story, and returns a function that waits for it to end.
func (*driver) inBackground(write func()) (wait func()) {
	var writer sync.WaitGroup
	writer.Go(write)
	return writer.Wait
}

// appendAfter appends to a file after a delay, and returns a function that waits for that.
func (d *driver) appendAfter(delay time.Duration, name, content string) (wait func()) {
	return d.inBackground(func() {
		time.Sleep(delay)
		d.append(name, content)
	})
}

// put dates the file by the story's clock, later than every write before it.
func (d *driver) put(name, content string, mode int) {
	d.must(os.MkdirAll(filepath.Dir(d.path(name)), 0o700))
	f, err := os.OpenFile(d.path(name), os.O_WRONLY|os.O_CREATE|mode, 0o600)
	d.must(err)
	_, err = f.WriteString(content)
	d.must(errors.Join(err, f.Close()))
	time.Sleep(time.Millisecond)
	d.must(os.Chtimes(d.path(name), time.Time{}, time.Now()))
}

func (d *driver) content(name string) string {
	content, err := os.ReadFile(d.path(name))
	d.must(err)
	return string(content)
}

func (d *driver) rename(from, to string) { d.must(os.Rename(d.path(from), d.path(to))) }
func (d *driver) remove(name string)     { d.must(os.Remove(d.path(name))) }
func (d *driver) copy(from, to string)   { d.write(to, d.content(from)) }

// compress does what the gzip command does.
func (d *driver) compress(name string) {
	d.write(name+".gz", zipped(d.content(name)))
	d.remove(name)
}

// save replaces a file with a new one of the same name, as many editors do.
func (d *driver) save(name, content string) {
	d.write(".saving", content)
	d.rename(".saving", name)
}

func zipped(content string) string {
	var b strings.Builder
	w, _ := gzip.NewWriterLevel(&b, gzip.BestSpeed) // The level is valid, and a Builder never fails.
	_, _ = w.Write([]byte(content))
	_ = w.Close()
	return b.String()
}

// numbered returns so many lines, which all differ.
func numbered(prefix string, n int) []string {
	lines := make([]string, n)
	for i := range lines {
		lines[i] = fmt.Sprintf("%s line %d", prefix, i+1)
	}
	return lines
}

func text(lines []string) string { return strings.Join(append(slices.Clip(lines), ""), "\n") }
