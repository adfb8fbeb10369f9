package generate_test

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/connecttest"
	"github.com/tine/tine/connect/generate"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func self(n int64) int64 { return n }

func TestContract(t *testing.T) {
	for name, rate := range map[string]float64{"at once": math.Inf(1), "at a rate": 1000} {
		t.Run(name, func(t *testing.T) {
			connecttest.Source(t, func(*testing.T) connecttest.Input[string] {
				var all []string
				endless := generate.Records(func(n int64) string { return all[n-1] }).PerSecond(rate)
				source := endless
				return connecttest.Input[string]{Source: &source, Fixed: true, Add: func(_ int, texts []string) {
					all = append(all, texts...)
					source = endless.UpTo(int64(len(all)))
				}}
			})
		})
	}
}

func TestALaterEndGoesOnFromTheEarlier(t *testing.T) {
	out := tridenttest.NewSink[int64]()
	upTo := func(end int64) *trident.Topology {
		topology := trident.New("numbers")
		trident.From(topology, "n", generate.Records(self).UpTo(end)).To("out", out)
		return topology
	}
	kit := tridenttest.Start(t, upTo(5000))
	kit.FailCommit()
	if err := errors.Join(kit.Deploy(upTo(3)), kit.Deploy(upTo(10000))); err != nil {
		t.Fatal(err)
	}
	got := out.Records()
	if !slices.IsSorted(got) || len(got) != 10000 || len(slices.Compact(got)) != 10000 || got[0] != 1 || got[9999] != 10000 {
		t.Fatalf("got %d records, and not 1 to 10000", len(got))
	}
}

// The clock is that of synctest, so the counts are exact.
func TestTheRateHolds(t *testing.T) {
	for _, rate := range []float64{0.5, 40, 100000} {
		bubbletest.Run(t, func(t *testing.T) {
			woken := make(chan struct{}, 1)
			r, err := generate.Records(self).PerSecond(rate).Open(t.Context(), batch.Resume{Wake: func() { woken <- struct{}{} }})
			if err != nil {
				t.Fatal(err)
			}
			defer r.Close()
			read := func() (records float64) {
				if _, err := r.Read(t.Context(), batch.Limit{Records: 1 << 20, Bytes: 1 << 30}, func(b batch.Block[int64]) error {
					records += float64(b.Len)
					return nil
				}); err != nil {
					t.Fatal(err)
				}
				return records
			}
			total := read()
			for start := time.Now(); time.Since(start) < 10*time.Second; total += read() {
				<-woken
			}
			if math.Abs(total-10*rate) > 1 {
				t.Errorf("%v records in 10 s at %v a second", total, rate)
			}
			time.Sleep(time.Hour)
			if burst := read(); burst > rate+1 {
				t.Errorf("%v records after a pause, at %v a second", burst, rate)
			}
		})
	}
}

func TestWrongSetUpsAreRefused(t *testing.T) {
	numbers := generate.Records(self)
	for name, c := range map[string]struct {
		source generate.Source[int64]
		from   batch.Resume
		kind   error
	}{
		"no function":      {generate.Records[int64](nil), batch.Resume{}, batch.ErrInvalid},
		"no rate":          {numbers.PerSecond(0), batch.Resume{}, batch.ErrInvalid},
		"a negative end":   {numbers.UpTo(-1), batch.Resume{}, batch.ErrInvalid},
		"an endless drain": {numbers, batch.Resume{Drain: true}, batch.ErrInvalid},
		"other positions":  {numbers, batch.Resume{Positions: map[string][]byte{"generated": []byte("{}")}}, batch.ErrMismatch},
	} {
		if _, err := c.source.Open(t.Context(), c.from); !errors.Is(err, c.kind) {
			t.Errorf("%s: got %v, want %v", name, err, c.kind)
		}
	}
}
