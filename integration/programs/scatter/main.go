// Scatter is a Storm topology for the kill tests. It splits lines into words, and the task that
// a word leads to prints and acks it at its next tick.
package main

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/storm"
	"github.com/tine/tine/trident/app"
)

func main() {
	t := storm.New("scatter")
	words := storm.AddBasicBolt(t, "split", func(_ context.Context, line string, emit func(string)) error {
		for word := range strings.FieldsSeq(line) {
			emit(word)
		}
		return nil
	}, storm.From(t, "lines", app.Input()).Shuffle())
	storm.AddBolt(t, "print", func(_ context.Context, _ storm.Task, out *storm.Output[struct{}]) (storm.Bolt[string], error) {
		return &printer{out: out}, nil
	}, storm.Fields(words.Stream, ops.Self)).TickEvery(200 * time.Millisecond)
	app.Main(t)
}

// printer holds its words for a while, so that a kill is sure to lose some.
type printer struct {
	out  *storm.Output[struct{}]
	held []storm.Tuple[string]
}

func (p *printer) Execute(_ context.Context, word storm.Tuple[string]) error {
	p.held = append(p.held, word)
	return nil
}

func (p *printer) Tick(context.Context) error {
	for _, word := range p.held {
		if _, err := os.Stdout.WriteString(word.Value + "\n"); err != nil {
			return err
		}
		p.out.Ack(word.Anchor)
	}
	p.held = nil
	return nil
}
