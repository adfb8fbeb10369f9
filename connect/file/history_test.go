package file_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"
)

var histories = flag.Int("histories", 40, "how many random histories of a log to try")

// history is a program that writes a log and rotates it, while the reader works,
// lags and restarts at random.
type history struct {
	*driver
	random  *rand.Rand
	written []string
	unsent  string // What the writer holds in its buffer.
	rotated int
	pinned  int
}

func TestEveryLineOfARandomHistoryIsReadOnce(t *testing.T) {
	for seed := range uint64(*histories) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			drive(t, "app.log*", func(d *driver) {
				h := &history{driver: d, random: rand.New(rand.NewPCG(seed, 0))}
				d.write("app.log", "")
				steps := []func(){h.log, h.log, h.log, h.read, h.read, h.read, h.rotate, h.edit, h.wait, h.restart}
				for range 60 {
					steps[h.random.IntN(len(steps))]()
				}
				h.flush(len(h.unsent))
				d.expectInTheEnd(h.written...)
			})
		})
	}
}

func (h *history) log() {
	for range 1 + h.random.IntN(1<<h.random.IntN(7)) {
		line := fmt.Sprint("line ", len(h.written), strings.Repeat(".", h.random.IntN(80)))
		h.written = append(h.written, line)
		h.unsent = h.unsent + line + "\n"
	}
	h.flush(len(h.unsent) - h.random.IntN(2)*h.random.IntN(len(h.unsent)))
}

func (h *history) flush(n int) {
	h.append("app.log", h.unsent[:n])
	h.unsent = h.unsent[n:]
}

func (h *history) read() {
	h.take(1 << h.random.IntN(9))
	h.Logf("read %d of %d lines", len(h.lines), len(h.written))
}

func (h *history) perhapsRead() {
	if h.random.IntN(3) == 0 {
		h.read()
	}
}

func (h *history) restart() {
	h.Log("restart")
	h.stop()
}

func (h *history) wait() { time.Sleep(time.Duration(h.random.IntN(10_000)) * time.Millisecond) }

func (h *history) edit() {
	h.Log("edit")
	h.pin("app.log")
	h.save("app.log", h.content("app.log"))
}

// rotate renumbers the old logs, and puts the current one aside. It may compress
// the newest or, as with logrotate's delaycompress, the one before it.
func (h *history) rotate() {
	h.flush(len(h.unsent))
	for n := h.rotated; n > 0; n-- {
		for _, suffix := range []string{"", ".gz"} {
			if from := fmt.Sprint("app.log.", n, suffix); h.exists(from) {
				h.rename(from, fmt.Sprint("app.log.", n+1, suffix))
			}
		}
	}
	h.rotated++
	h.perhapsRead()
	if h.random.IntN(2) == 0 {
		h.Log("rename")
		h.rename("app.log", "app.log.1")
	} else {
		h.Log("copy and truncate")
		h.copy("app.log", "app.log.1")
	}
	h.perhapsRead()
	h.write("app.log", "")
	if name := fmt.Sprint("app.log.", 1+h.random.IntN(3)); h.exists(name) {
		h.Log("compress", name)
		h.write(name+".gz", zipped(h.content(name)))
		h.perhapsRead()
		h.pin(name)
		h.remove(name)
	}
}

// pin keeps a file's inode from being used again. Whether it would be is up to the
// file system, and a seed should give the same history everywhere.
func (h *history) pin(name string) {
	h.pinned++
	h.must(os.MkdirAll(h.path("pinned"), 0o700)) // The source looks here too, and must take these for backups.
	h.must(os.Link(h.path(name), h.path(fmt.Sprint("pinned/", h.pinned))))
}

func (h *history) exists(name string) bool {
	_, err := os.Stat(h.path(name))
	return err == nil
}
