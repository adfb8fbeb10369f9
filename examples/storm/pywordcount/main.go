// Pywordcount is the word count of examples/storm/gowordcount, with a splitter in Python.
// It needs python3, and no package.
//
//	go run ./examples/storm/pywordcount --input LICENSE --drain
package main

import (
	_ "embed"

	"github.com/tine/tine/examples/storm/count"
	"github.com/tine/tine/storm"
	"github.com/tine/tine/storm/multilang"
	"github.com/tine/tine/trident/app"
)

//go:embed split.py
var script string

func main() {
	t := storm.New("storm-pywordcount")
	lines := storm.From(t, "lines", app.Input())
	// With -I, Python imports nothing from the working directory.
	split := multilang.Command{Args: []string{"python3", "-I", "-c", script}}
	words := storm.AddBolt(t, "split", multilang.Bolt[string, string](split), lines.Shuffle())
	count.Words(t, words.Stream)
	app.Main(t)
}
