//go:build unix

package interfaces

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/zeebo/xxh3"
)

// event is a record. Its line has the fields in order, with commas between them.
type event struct {
	ID    int64  `json:"id"`
	User  string `json:"user"`
	Cents int64  `json:"cents"`
	Text  string `json:"text"`
}

func parse(line string) (e event) {
	id, rest, _ := strings.Cut(line, ",")
	e.User, rest, _ = strings.Cut(rest, ",")
	cents, text, _ := strings.Cut(rest, ",")
	e.ID, _ = strconv.ParseInt(id, 10, 64) // A wrong number would show in the digest.
	e.Cents, _ = strconv.ParseInt(cents, 10, 64)
	e.Text = text
	return e
}

// time puts events a millisecond apart.
func (e event) time() time.Time { return time.UnixMilli(1_700_000_000_000 + e.ID) }

func (e event) id() int64    { return e.ID }
func (e event) user() string { return e.User }
func (e event) cents() int64 { return e.Cents }
func (e event) text() string { return e.Text }

// group is one of a thousand.
func (e event) group() string { return e.User[len(e.User)-3:] }

// digest stands for some records, in any order.
type digest struct{ Count, Sum uint64 }

func (d digest) plus(other digest) digest { return digest{d.Count + other.Count, d.Sum + other.Sum} }

func (d *digest) add(other digest) { *d = d.plus(other) }

func digestOf(text string, numbers ...int64) digest {
	sum := xxh3.HashString(text)
	for _, n := range numbers {
		sum = (sum ^ uint64(n)) * 0x9e3779b97f4a7c15
	}
	return digest{1, sum}
}

func lineDigest(line string) digest { return digestOf(line) }

func (e event) digest() digest {
	return digestOf(e.Text, e.ID, e.Cents, int64(xxh3.HashString(e.User)))
}

// input is a file of events, with ten for each user on average.
type input struct {
	*servers
	path    string
	records int
	// asLines and asEvents are its digests.
	asLines, asEvents digest
}

func newInput(b *testing.B, s *servers, records, bytes int) *input {
	in := &input{servers: s, path: filepath.Join(b.TempDir(), "events"), records: records}
	random := rand.New(rand.NewPCG(1, 2))
	text := prose(random)
	writeFile(b, in.path, func(w io.Writer) {
		for id := range records {
			line := fmt.Sprintf("%d,user%07d,%d,", id, random.IntN(records/10), 1+random.IntN(100_000))
			length := (bytes - len(line)) * (75 + random.IntN(51)) / 100
			line += text[random.IntN(len(text)-length):][:length-1] + "."
			in.asLines.add(lineDigest(line))
			in.asEvents.add(parse(line).digest())
			_, err := io.WriteString(w, line+"\n")
			must(b, err)
		}
	})
	return in
}

// prose returns words that compress about as well as English.
func prose(random *rand.Rand) string {
	words := make([][]byte, 20_000)
	for i := range words {
		for range 2 + random.IntN(8) {
			words[i] = append(words[i], byte('a'+random.IntN(26)))
		}
	}
	var text []byte
	for zipf := rand.NewZipf(random, 1.1, 2, uint64(len(words)-1)); len(text) < 8<<20; {
		text = append(append(text, words[zipf.Uint64()]...), ' ')
	}
	return string(text)
}

const bufferSize = 256 << 10

func writeFile(t testing.TB, path string, write func(io.Writer)) {
	f, err := os.Create(path)
	must(t, err)
	w := bufio.NewWriterSize(f, bufferSize)
	write(w)
	must(t, w.Flush())
	must(t, f.Close())
}

func open(t testing.TB, path string) *os.File {
	f, err := os.Open(path)
	must(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func linesOf(t testing.TB, r io.Reader) iter.Seq[string] {
	return func(yield func(string) bool) {
		lines := bufio.NewScanner(r)
		lines.Buffer(make([]byte, bufferSize), 64<<20)
		for lines.Scan() {
			if !yield(lines.Text()) {
				return
			}
		}
		must(t, lines.Err())
	}
}

func (in *input) lines(t testing.TB) iter.Seq[string] { return linesOf(t, open(t, in.path)) }

func (in *input) events(t testing.TB) iter.Seq[event] {
	return func(yield func(event) bool) {
		for line := range in.lines(t) {
			if !yield(parse(line)) {
				return
			}
		}
	}
}

// batchSize is how many records a plain program sends or asks for at once.
const batchSize = 1000

// batches reuses its slice.
func batches[T any](records iter.Seq[T]) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		some := make([]T, 0, batchSize)
		for record := range records {
			if some = append(some, record); len(some) < batchSize {
				continue
			}
			if !yield(some) {
				return
			}
			some = some[:0]
		}
		if len(some) > 0 {
			yield(some)
		}
	}
}
