package progress

import (
	"context"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/integration/internal/errtest"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestStartReturnsTheErrorOfASinkThatIsAhead(t *testing.T) {
	topology, in := fed(ones(3)...)
	in.To("out", tridenttest.NewSink[payment]())
	_, err := drain(t, topology)
	must(t, err)
	_, err = trident.Start(t.Context(), topology, newStore(t), quiet)
	errtest.FailsWith(t, err, batch.ErrMismatch, "sink out")
}

func TestANewLeaderNamesTheEventsThatTheStoreHasLost(t *testing.T) {
	t.Parallel()
	s, topology := newSite(t), trident.New("test")
	inbox := trident.NewInbox[payment](topology, "in")
	total(inbox.Events())
	leader, follower := s.gather(t, topology)
	for i, p := range ones(30) {
		_, err := inbox.Append(t.Context(), follower.Handle, fmt.Sprint(i), p)
		must(t, err)
		if i+1 == 10 {
			s.redis.Do(t, "SAVE")
		}
	}
	s.redis.Kill()
	leader.crash()
	must(t, s.redis.Restart())
	errtest.FailsWith(t, follower.Wait(), batch.ErrLostInput, "events 11 to 30")
}

func TestANewLeaderNamesTheLinesThatCannotBeReadAgain(t *testing.T) {
	t.Parallel()
	s, topology, path := newSite(t), trident.New("test"), filepath.Join(t.TempDir(), "in")
	must(t, os.WriteFile(path, []byte("a\nb\n"), 0o600))
	total(trident.Map(trident.From(topology, "in", file.Lines(path)), func(line string) payment { return payment{Key: line, Value: 1} }))
	leader, _ := s.gather(t, topology)
	must(t, leader.CatchUp(t.Context()))
	s.redis.Do(t, "SAVE")
	must(t, os.WriteFile(path, []byte("a\nb\nc\n"), 0o600))
	must(t, leader.CatchUp(t.Context()))
	s.redis.Kill()
	leader.crash()
	must(t, os.Remove(path))
	must(t, s.redis.Restart())
	ledger := s.store.Ledger("test")
	eventually(t, "the new leader waits for the lost line", func() bool {
		head, _ := ledger.Head(t.Context())
		positions, _ := state.ReadPositions(t.Context(), ledger, head, "in")
		files, _ := file.Partitions(t.Context(), positions)
		return len(files) == 1 && files[0].Status == file.Lost && files[0].Lines == 2
	})
}

// scale is a sink that notes its largest write.
type scale struct {
	mark             batch.Commit
	records, largest int
}

func (s *scale) Open(context.Context, batch.Outlet) (batch.Writer[string], batch.Commit, error) {
	return s, s.mark, nil
}

func (s *scale) Write(_ context.Context, out batch.Output[string]) error {
	bytes := 0
	for _, record := range out.Records {
		bytes += len(record)
	}
	s.mark, s.records, s.largest = out.Commit, s.records+len(out.Records), max(s.largest, bytes)
	return nil
}

func (*scale) Close() error { return nil }

func TestABatchIsBoundedByWhatItMakes(t *testing.T) {
	// The first records make nothing, so batches have grown by the time that the others come.
	records := make([]payment, 20_000, 22_000)
	topology, in := fed(append(records, ones(2000)...)...)
	large, sink := strings.Repeat("x", 64<<10), &scale{}
	trident.FlatMap(in, func(p payment) iter.Seq[string] {
		return func(yield func(string) bool) { _ = p.Value > 0 && yield(large) }
	}).To("out", sink)
	_, err := drain(t, topology, trident.WithParallelism(2))
	must(t, err)
	equal(t, sink.records, 2000)
	if sink.largest > 64<<20 {
		t.Errorf("a batch had %d MiB of output", sink.largest>>20)
	}
}
