// Wordcount counts the words of text files, exactly once, and prints the most
// frequent when it ends.
//
//	go run ./examples/wordcount --input 'books/*.txt' --drain
//
// Without --drain it follows the files, and answers the query "words" with the sum
// of the counts of the words given:
//
//	curl localhost:3774/drpc/words/the%20whale
package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

func main() {
	t := trident.New("wordcount")
	lines := trident.From(t, "lines", app.Input())
	words := trident.FlatMap(lines, strings.FieldsSeq)
	counts := trident.PersistentAggregate(trident.GroupBy(words, ops.Self), "counts", ops.Count[string]())

	trident.NewQuery(t, "words", func(args trident.Stream[string]) trident.Stream[int64] {
		asked := trident.GroupBy(trident.FlatMap(args, strings.FieldsSeq), ops.Self)
		return trident.Aggregate(trident.FoundValues(trident.StateQuery(asked, counts)), ops.Sum[int64]())
	})

	// A word that is too long to be a key is set aside.
	var oversized atomic.Int64
	t.DeadLetters().ToFunc("log", func(_ context.Context, _ string, letter trident.DeadLetter) error {
		slog.Warn("set aside an oversized word", "place", letter.Place, "bytes", len(letter.Record))
		oversized.Add(1)
		return nil
	})

	app.Main(t, func(ctx context.Context, h *trident.Handle) error {
		if n := oversized.Load(); n > 0 {
			fmt.Fprintf(os.Stderr, "dead letters in this run: %d\n", n)
		}
		return printTop(ctx, h, counts)
	})
}

type row = trident.Pair[string, int64]

func printTop(ctx context.Context, h *trident.Handle, counts trident.Table[string, int64]) error {
	best := ops.Top(10, func(a, b row) int { return cmp.Or(cmp.Compare(a.Value, b.Value), cmp.Compare(b.Key, a.Key)) })
	var top []row
	_, err := counts.Scan(ctx, h, func(word string, n int64) (err error) {
		top, err = best.Add(top, row{Key: word, Value: n})
		return err
	})
	if err != nil {
		return err
	}
	for _, r := range top {
		fmt.Printf("%9d  %s\n", r.Value, printable(r.Key))
	}
	return nil
}

// printable quotes a word that a terminal would take for a command.
func printable(word string) string {
	if strings.ContainsFunc(word, unicode.IsControl) || !utf8.ValidString(word) {
		return strconv.Quote(word)
	}
	return word
}
