package file_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/batch"
)

// TestOrdinaryOperationsEndExactOrWithAnError does all that people do to logs, also what loses or repeats
// counted lines. No line may ever be read twice. Unless the source stops, it must have read every line
// that the logs have in the end.
func TestOrdinaryOperationsEndExactOrWithAnError(t *testing.T) {
	for seed := range uint64(*histories * 5) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			drive(t, "logs/**", func(d *driver) {
				s := &site{driver: d, random: rand.New(rand.NewPCG(seed, 1)), careless: seed%2 == 0}
				d.drain = seed%3 == 0
				if err := s.run(); err != nil {
					d.expectError(err, batch.ErrLostInput)
					if !s.damaged {
						d.Fatalf("it stopped with no edit and no deletion: %v", err)
					}
				}
			})
		})
	}
}

// site is a set of logs, and the people and programs that handle them.
type site struct {
	*driver
	random   *rand.Rand
	logs     []string
	count    int  // Of the lines and names so far, which all differ.
	careless bool // Files may be edited or deleted.
	damaged  bool // One was.
	err      error
}

func (s *site) run() error {
	s.create()
	steps := []func(){s.create, s.grow, s.grow, s.grow, s.look, s.look, s.look, s.look, s.stop, s.pause, s.pause,
		s.move, s.rotate, s.rotate, s.pack, s.resave, s.harm}
	for i := 0; i < 40 && s.err == nil; i++ {
		steps[s.random.IntN(len(steps))]()
	}
	for i := 0; i < 4 && s.err == nil; i++ {
		s.err = s.catchUp()
		time.Sleep(time.Minute)
	}
	read := map[string]bool{}
	for _, line := range s.lines {
		if read[line] && line != header {
			s.Fatalf("%q was read twice", line)
		}
		read[line] = true
	}
	for _, name := range s.logs {
		for line := range strings.Lines(s.unpacked(name)) {
			if s.err == nil && !read[strings.TrimSpace(line)] {
				s.Fatalf("%q of %s was not read", line, name)
			}
		}
	}
	return s.err
}

const header = "time,message"

func (s *site) pick() int { return s.random.IntN(len(s.logs)) }

func (s *site) newName() string {
	s.count++
	return fmt.Sprint("logs/", []string{"", "old/", "a/b/"}[s.random.IntN(3)], "f", s.count)
}

func (s *site) newLines(n int) (lines string) {
	for range n {
		s.count++
		lines += fmt.Sprint("line ", s.count, strings.Repeat(".", s.random.IntN(60)), "\n")
	}
	return lines
}

func (s *site) begin(name string) {
	s.write(name, []string{"", header + "\n"}[s.random.IntN(2)]+s.newLines(1+s.random.IntN(1<<s.random.IntN(9))))
}

func (s *site) unpacked(name string) string {
	content := s.content(name)
	if r, err := gzip.NewReader(strings.NewReader(content)); err == nil {
		data, err := io.ReadAll(r)
		s.must(err)
		return string(data)
	}
	return content
}

// like packs content if a file is packed.
func (s *site) like(name, content string) string {
	if strings.HasSuffix(name, ".gz") {
		return zipped(content)
	}
	return content
}

func (s *site) create() {
	s.logs = append(s.logs, s.newName())
	s.Log("create", s.logs[len(s.logs)-1])
	s.begin(s.logs[len(s.logs)-1])
}

func (s *site) grow() {
	name := s.logs[s.pick()]
	s.Log("append to", name)
	s.append(name, s.like(name, s.newLines(1+s.random.IntN(40))))
}

func (s *site) look() {
	if s.err == nil {
		s.limit.Records = 1 << s.random.IntN(10)
		_, s.err = s.batch()
		s.Log("have read", len(s.lines))
	}
	s.limit.Records = 1000
	if s.drain {
		s.stop()
	}
}

func (s *site) perhapsLook() {
	if s.random.IntN(3) == 0 {
		s.look()
	}
}

func (s *site) pause() { time.Sleep(time.Duration(s.random.IntN(20_000)) * time.Millisecond) }

// replace copies a log, and then deletes it, so that the reader may see both.
func (s *site) replace(i int, to, content string) {
	s.write(to, content[:len(content)/2])
	s.perhapsLook()
	s.append(to, content[len(content)/2:])
	s.perhapsLook()
	s.remove(s.logs[i])
	s.logs[i] = to
}

func (s *site) move() {
	i := s.pick()
	to := s.newName() + filepath.Ext(s.logs[i])
	s.Log("move", s.logs[i], to)
	if s.random.IntN(2) == 0 {
		s.replace(i, to, s.content(s.logs[i]))
		return
	}
	s.must(os.MkdirAll(filepath.Dir(s.path(to)), 0o700))
	s.rename(s.logs[i], to)
	s.logs[i] = to
}

func (s *site) pack() {
	i := s.pick()
	to := s.newName() + ".gz"
	s.Log("compress", s.logs[i], to)
	s.replace(i, to, zipped(s.unpacked(s.logs[i])))
}

func (s *site) rotate() {
	name := s.logs[s.pick()]
	to := s.newName()
	if strings.HasSuffix(name, ".gz") {
		return
	}
	s.must(os.MkdirAll(filepath.Dir(s.path(to)), 0o700))
	if s.random.IntN(2) == 0 {
		s.Log("rotate by renaming", name, to)
		s.rename(name, to)
	} else {
		s.Log("rotate by copying", name, to)
		s.copy(name, to)
		s.perhapsLook()
		s.write(name, "")
	}
	s.perhapsLook()
	s.begin(name)
	s.logs = append(s.logs, to)
}

func (s *site) resave() {
	name := s.logs[s.pick()]
	s.Log("save with more lines", name)
	s.save(name, s.like(name, s.unpacked(name)+s.newLines(s.random.IntN(3))))
}

// harm deletes a log, or changes, adds or removes a line of one. It spares those of which no
// more has been counted than a header may have, since the bytes cannot tell what has become of them.
func (s *site) harm() {
	i := s.pick()
	lines := slices.Collect(strings.Lines(s.unpacked(s.logs[i])))
	counted := len(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !slices.Contains(s.lines, strings.TrimSpace(line)) }))
	at := s.random.IntN(len(lines))
	switch {
	case !s.careless:
	case s.random.IntN(2) == 0 && len(s.logs) > 1:
		s.Log("delete", s.logs[i])
		s.remove(s.logs[i])
		s.logs = slices.Delete(s.logs, i, i+1)
		s.damaged = true
	case len(lines) > 3 && (counted == 0 || counted > 8):
		s.Log("edit line", at+1, "of", len(lines), "of", s.logs[i])
		removed := s.random.IntN(2)
		lines = slices.Replace(lines, at, at+removed, s.newLines(max(1-removed, s.random.IntN(2))))
		[]func(string, string){s.write, s.save}[s.random.IntN(2)](s.logs[i], s.like(s.logs[i], strings.Join(lines, "")))
		s.damaged = true
	}
}
