package multilang_test

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/storm/multilang"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func init() {
	// It emits each number twice, and the first time that it sees some, crashes in between.
	roles["twice"] = func(args []string) {
		for p, _ := greet(); ; {
			m := p.next()
			n := string(m.Tuple[0])
			p.emit(m, n)
			if strings.HasSuffix(n, "77") && first(filepath.Join(args[0], n)) {
				os.Exit(1)
			}
			if n == "7" {
				misbehave(p, m, args[1:])
			}
			p.emit(m, n)
			p.ack(m)
		}
	}
	// It takes a multiple of ten as pystorm takes an exception.
	roles["no tens"] = func([]string) {
		for p, _ := greet(); ; {
			m := p.next()
			p.emit(m, string(m.Tuple[0]))
			if strings.HasSuffix(string(m.Tuple[0]), "0") {
				p.send(`{"command": "error", "msg": "ValueError"}`)
				p.send(`{"command": "sync"}`)
				p.send(`{"command": "fail", "id": %s}`, m.ID)
				os.Exit(1)
			}
			p.ack(m)
		}
	}
	roles["unanchored"] = func([]string) {
		p, _ := greet()
		m := p.next()
		p.emit(heard{}, "1")
		p.ack(m)
		p.next()
	}
}

// blame marks what the subprocess fails as a bad record.
func blame(err error) error {
	if errors.Is(err, multilang.ErrFailed) {
		return trident.BadRecord(err)
	}
	return err
}

var steps = map[string]func(trident.Stream[int], trident.TaskValue[*multilang.Func[int, int]]) trident.Stream[int]{
	"Each": func(in trident.Stream[int], function trident.TaskValue[*multilang.Func[int, int]]) trident.Stream[int] {
		return trident.Each(in, func(ctx context.Context, n int, emit func(int)) error {
			f, err := function.Get(ctx)
			if err != nil {
				return err
			}
			return blame(f.Call(ctx, n, emit))
		})
	},
	"MapChunk": func(in trident.Stream[int], function trident.TaskValue[*multilang.Func[int, int]]) trident.Stream[int] {
		return trident.FlatMap(trident.MapChunk(in, func(ctx context.Context, all []int) ([][]int, error) {
			f, err := function.Get(ctx)
			if err != nil {
				return nil, err
			}
			results, err := f.CallChunk(ctx, all)
			return results, blame(err)
		}), slices.Values)
	},
}

func drainStep(t *testing.T, step string, c multilang.Command, n int) (results []int, dead []trident.DeadLetter, log string) {
	t.Helper()
	c.Logger = new(logs).logger()
	topology := trident.New("function")
	out := tridenttest.NewSink[int]()
	letters := tridenttest.NewSink[trident.DeadLetter]()
	function := trident.PerTask(multilang.Function[int, int](c), (*multilang.Func[int, int]).Close)
	steps[step](trident.From(topology, "numbers", tridenttest.NewFeed(upTo(n)...)), function).To("out", out)
	topology.DeadLetters().To("letters", letters)
	h, logged := start(t, topology, trident.WithDrain(), trident.WithBatchSize(100))
	if err := h.Wait(); err != nil {
		t.Fatal(err)
	}
	return slices.Sorted(slices.Values(out.Records())), letters.Records(), logged.String()
}

func TestAStepIsExactThroughCrashes(t *testing.T) {
	for step := range steps {
		for _, name := range []string{"hang", "long line", "print"} {
			t.Run(step+"/"+name, func(t *testing.T) {
				t.Parallel()
				c := faulty(t, "twice", name)
				c.Args = slices.Insert(c.Args, 3, t.TempDir())
				got, dead, log := drainStep(t, step, c, 400)
				wantEqual(t, got, slices.Sorted(slices.Values(slices.Repeat(upTo(400), 2))))
				wantText(t, log, "exit status 1", faults[name].says)
				if len(dead) > 0 {
					t.Errorf("dead letters: %v", dead)
				}
			})
		}
	}
}

func TestOnlyAFailedRecordCanBeADeadLetter(t *testing.T) {
	for step := range steps {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			got, dead, _ := drainStep(t, step, as("no tens"), 25)
			wantEqual(t, got, slices.DeleteFunc(upTo(25), func(n int) bool { return n%10 == 0 }))
			if len(dead) != 3 || !strings.Contains(dead[0].Error, "failed the tuple: ValueError") {
				t.Errorf("dead letters: %v", dead)
			}
		})
	}
}

func open[T any](t *testing.T, c multilang.Command) *multilang.Func[T, T] {
	c.Logger = new(logs).logger()
	f := must(multilang.Function[T, T](c)(t.Context()))
	t.Cleanup(func() { check(f.Close()) })
	return f
}

func TestACallThatIsGivenUpLeavesNothingForTheNext(t *testing.T) {
	marker := filepath.Join(t.TempDir(), "marker")
	f := open[int](t, as("echo", "hang", marker))
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() {
		_, err := f.CallChunk(ctx, upTo(20))
		result <- err
	}()
	eventually(t, "the subprocess hangs", func() bool {
		_, err := os.Stat(marker)
		return err == nil
	})
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	wantEqual(t, slices.Concat(must(f.CallChunk(t.Context(), []int{42}))...), []int{42})
}

func TestAFunctionsEmitNeedsAnAnchor(t *testing.T) {
	_, err := open[int](t, as("unanchored")).CallChunk(t.Context(), []int{1})
	if !errors.Is(err, batch.ErrTransient) || !strings.Contains(err.Error(), "no anchor") {
		t.Error(err)
	}
}

func TestWhatAMessageCannotHoldIsRefused(t *testing.T) {
	if _, err := open[float64](t, as("echo")).CallChunk(t.Context(), []float64{math.NaN()}); !errors.Is(err, batch.ErrBadRecord) {
		t.Errorf("NaN: %v", err)
	}
	f := open[string](t, as("echo"))
	for text, want := range map[string]error{
		"\xff": batch.ErrBadRecord, strings.Repeat("x", multilang.MaxMessage): batch.ErrTooLarge, strings.Repeat("x", multilang.MaxMessage-100): nil,
	} {
		if got, err := f.CallChunk(t.Context(), []string{text}); !errors.Is(err, want) || err == nil && got[0][0] != text {
			t.Errorf("%d bytes: got %v, want %v", len(text), err, want)
		}
	}
}
