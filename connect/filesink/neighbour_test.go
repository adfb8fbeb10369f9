package filesink

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/trident"
)

type downSink struct{}

func (downSink) Open(context.Context, batch.Outlet) (batch.Writer[string], batch.Commit, error) {
	return nil, batch.Commit{}, trident.Transient(errors.New("it is down"))
}

func TestAnotherSinkThatIsDownMakesNoFileForEachBatch(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t)
		topology := trident.New("test")
		in := trident.From(topology, "in", r.feed)
		in.To("out", Lines(r.dir))
		in.To("other", downSink{})
		r.run(topology, trident.WithJournalSize(1<<20))
		for range 200 {
			r.feed.Add(string(make([]byte, 2000)))
			time.Sleep(10 * time.Millisecond)
		}
		if files, _ := filepath.Glob(filepath.Join(r.dir, "*.txt")); len(files) > 3 {
			t.Fatalf("two seconds made %d files", len(files))
		}
	})
}
