// Gowordcount is Storm's classic topology: a spout of lines, a bolt that splits them, and a
// bolt that counts each word in memory. It prints the counts that have changed each second.
//
//	go run ./examples/storm/gowordcount --input LICENSE --drain
//
// Each line is processed at least once, and a restart goes on after the last that was, with
// empty counts. For counts that are exact and durable, see examples/wordcount.
package main

import (
	"context"
	"strings"

	"github.com/tine/tine/examples/storm/count"
	"github.com/tine/tine/storm"
	"github.com/tine/tine/trident/app"
)

func main() {
	t := storm.New("storm-wordcount")
	lines := storm.From(t, "lines", app.Input())
	words := storm.AddBasicBolt(t, "split", split, lines.Shuffle())
	count.Words(t, words.Stream)
	app.Main(t)
}

func split(_ context.Context, line string, emit func(string)) error {
	for word := range strings.FieldsSeq(line) {
		emit(word)
	}
	return nil
}
