package format_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/connect/format"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestATopologyCountsRowsOnceAndSetsBadOnesAside(t *testing.T) {
	path := saved(t, "Sales\nPrice;User Name\n1,5;\"A\nl\"\n;;\nx;\"B\no\"\n2;\"A\n")
	topology := trident.New("sales")
	rows := trident.From(topology, "rows", format.CSV[sale](file.Lines(path)))
	prices := trident.Each(rows, func(_ context.Context, s sale, emit func(trident.Pair[string, float64])) error {
		emit(trident.Pair[string, float64]{Key: s.UserName, Value: s.Price})
		return nil
	})
	totals := trident.PersistentAggregate(prices, "totals", ops.Sum[float64]())
	letters := make(chan trident.DeadLetter, 10)
	topology.DeadLetters().ToFunc("letters", func(_ context.Context, _ string, letter trident.DeadLetter) error {
		letters <- letter
		return nil
	})

	kit := tridenttest.Start(t, topology, trident.WithBatchSize(3))
	kit.FailCommit()
	add(t, path, "l\"\n4;Cy\n")
	kit.Restart()
	if got, want := tridenttest.Rows(kit, totals), map[string]float64{"A\nl": 3.5, "Cy": 4}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if len(letters) != 1 {
		t.Fatalf("got %d dead letters, want 1", len(letters))
	}
	if letter := <-letters; letter.Place != path+":6" || letter.Record != "x;\"B\no\"" || !strings.Contains(letter.Error, "column Price") {
		t.Errorf("got %+v", letter)
	}
}

func TestSamplesShowAWorkerThatSeesOtherFiles(t *testing.T) {
	path := saved(t, strings.Repeat(`{"user":"Al","n":100}`+"\n", 100))
	sharing := batch.SharingOf(format.JSON[event](file.Lines(path)))
	samples, err := sharing.Samples(t.Context())
	must(t, err)
	if len(samples) != 1 {
		t.Fatalf("got %d samples, want 1", len(samples))
	}
	_, err = sharing.Fetch(t.Context(), samples[0], nil)
	must(t, err)
	must(t, os.WriteFile(path, []byte("{}\n"), 0o600))
	if _, err = sharing.Fetch(t.Context(), samples[0], nil); err == nil {
		t.Error("a sample of other content was fetched")
	}
}

// broker divides its partitions, has gaps in its numbers, and has a bad record of its own.
type broker struct{}

func (broker) Sharing() batch.Sharing[string] { return batch.Sharing[string]{Divides: true} }
func (broker) Close() error                   { return nil }

func (b broker) Open(context.Context, batch.Resume) (batch.Reader[string], error) { return b, nil }

func (broker) Read(_ context.Context, _ batch.Limit, emit func(batch.Block[string]) error) (batch.Cut, error) {
	block := batch.Block[string]{Partition: "p", Len: 4, Numbers: []int64{2, 4, 6, 8}}
	block.Decode = func(into []string) ([]string, error) {
		return append(into, "null", "", `{"n":1}`, "null"), batch.Rejects{{Index: 1, Err: errors.New("no data")}}
	}
	return batch.Cut{}, emit(block)
}

func TestAFormatPassesOnWhatItsSourceSays(t *testing.T) {
	source := format.JSON[event](broker{})
	if s := batch.SharingOf(source); !s.Divides || s.Fetch != nil || s.Samples != nil {
		t.Errorf("got the sharing %+v", s)
	}
	drive(t, source).expect([]event{{N: 1}}, "p:2: null", "p:4: no data", "p:8: null")
}

// benchmark reads and decodes a file on one goroutine.
func benchmark[T any](b *testing.B, source batch.Source[T]) {
	var records []T
	n := 0
	for b.Loop() {
		r, err := source.Open(b.Context(), batch.Resume{Drain: true, Logger: slog.Default()})
		must(b, err)
		_, err = r.Read(b.Context(), batch.Limit{Records: 1 << 30, Bytes: 1 << 30}, func(block batch.Block[T]) error {
			records, _ = block.Decode(records[:0]) // A header is a reject.
			n += len(records)
			return nil
		})
		must(b, errors.Join(err, r.Close()))
	}
	b.ReportMetric(float64(b.Elapsed())/float64(n), "ns/record")
}
