package filesink

import (
	"testing"
	"time"

	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/trident"
)

func (r *rig) wantFiles(n int) {
	r.Helper()
	if files := r.files(); len(files) != n {
		r.Fatalf("got %d files, want %d: %q", len(files), n, files)
	}
}

func TestFileAppearsAtItsAge(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t)
		r.start(Lines(r.dir))
		for range 3 {
			time.Sleep(2 * time.Minute)
			r.wantFiles(0)
			for range 29 {
				r.add(1)
				time.Sleep(time.Second)
			}
			r.wantFiles(0)
			time.Sleep(3 * time.Second)
			r.wantFiles(1)
			r.wantAll()
		}
	})
}

func TestFileAppearsAtItsSize(t *testing.T) {
	r := newRig(t)
	r.add(24) // Past txid 9, where names with no padding would sort wrongly.
	r.start(r.pairs().MaxAge(time.Hour), oneByOne)
	r.await("the files", func() bool { return len(r.files()) == 12 })
	r.wantAll()
}

func TestSmallBatchesShareAFileThatComesWhenAskedFor(t *testing.T) {
	for name, finish := range map[string]func(*rig, Sink[string]) error{
		"drain":    func(r *rig, sink Sink[string]) error { return r.drain(sink, oneByOne) },
		"catch up": func(r *rig, sink Sink[string]) error { return r.start(sink, oneByOne).CatchUp(r.Context()) },
		"close": func(r *rig, sink Sink[string]) error {
			h := r.start(sink, oneByOne)
			must(r, h.Await(r.Context(), 50))
			return h.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubbletest.Run(t, func(t *testing.T) {
				r := newRig(t)
				began := time.Now()
				r.add(50)
				must(t, finish(r, Lines(r.dir).MaxAge(time.Hour)))
				if waited := time.Since(began); waited >= trident.DefaultBatchTimeout {
					t.Errorf("it waited for %s on the test's clock", waited)
				}
				r.wantFiles(1)
				r.wantAll()
			})
		})
	}
}

func TestHalfAJournalMakesAFile(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t)
		r.add(5000)
		h := r.start(Lines(r.dir).MaxAge(time.Hour), trident.WithBatchSize(50), trident.WithJournalSize(32<<10))
		time.Sleep(time.Minute)
		files := len(r.files())
		t.Log(files, "files")
		if got := h.Health().Records; got != 5000 || files == 0 || files > 25 {
			t.Errorf("%d records are committed, and 100 batches have made %d files", got, files)
		}
		must(t, h.Close())
		r.wantAll()
	})
}
