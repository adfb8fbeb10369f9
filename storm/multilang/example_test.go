package multilang_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/storm"
	"github.com/tine/tine/storm/multilang"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// Word is the tuple ["word", "length"].
type Word struct {
	Text   string `json:"word"`
	Length int    `json:"length"`
}

func openSplitter(_ context.Context, _ storm.Task, out *storm.Output[Word]) (storm.Bolt[string], error) {
	return storm.Basic(out, func(_ context.Context, line string, emit func(Word)) error {
		for word := range strings.FieldsSeq(line) {
			emit(Word{word, len(word)})
		}
		return nil
	}), nil
}

// splitterMain is the main of a program that Apache Storm, or Tine, runs as a subprocess.
func splitterMain([]string) {
	if err := multilang.ServeBolt(openSplitter); err != nil {
		log.Fatal(err)
	}
}

func init() { roles["splitter"] = splitterMain }

func drainOnce(t *trident.Topology) {
	dir := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	store := must(bolt.Open(filepath.Join(dir, "state")))
	defer store.Close()
	check(must(trident.Start(context.Background(), t, store, trident.WithDrain(), trident.WithParallelism(1))).Wait())
}

func show[T any](_ context.Context, value T, _ func(T)) error {
	fmt.Println(value)
	return nil
}

// The subprocess is this program, which calls ServeBolt. It could as well be {"python3", "split.py"}.
func ExampleBolt() {
	splitter := multilang.Command{Args: []string{os.Args[0], "as", "splitter"}}

	t := storm.New("words")
	lines := storm.From(t, "lines", tridenttest.NewFeed("to be", "brief"))
	words := storm.AddBolt(t, "split", multilang.Bolt[string, Word](splitter), lines.Shuffle())
	storm.AddBasicBolt(t, "show", show, words.Global())
	drainOnce(trident.Storm(t))
	// Output:
	// {to 2}
	// {be 2}
	// {brief 5}
}

// The subprocess is this program, which calls ServeSpout.
func ExampleSpout() {
	counter := multilang.Command{Args: []string{os.Args[0], "as", "counter", "3", "1"}, Logger: slog.New(slog.DiscardHandler)}

	t := storm.New("numbers")
	numbers := storm.AddSpout(t, "numbers", multilang.Spout[int](counter))
	storm.AddBasicBolt(t, "show", show, numbers.Global())
	drainOnce(trident.Storm(t))
	// Output:
	// 0
	// 1
	// 2
}

func ExampleFunction() {
	splitter := multilang.Command{Args: []string{os.Args[0], "as", "splitter"}}

	t := trident.New("words")
	sink := tridenttest.NewSink[Word]()
	lines := trident.From(t, "lines", tridenttest.NewFeed("to be", "brief"))
	split := trident.PerTask(multilang.Function[string, Word](splitter), (*multilang.Func[string, Word]).Close)
	words := trident.Each(lines, func(ctx context.Context, line string, emit func(Word)) error {
		f, err := split.Get(ctx)
		if err != nil {
			return err
		}
		return f.Call(ctx, line, emit)
	})
	words.To("words", sink)
	drainOnce(t)
	fmt.Println(sink.Records())
	// Output: [{to 2} {be 2} {brief 5}]
}
