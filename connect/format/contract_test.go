package format_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/connecttest"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/connect/format"
)

type note struct{ Text string }

// checkContract runs the suite on two files, each with a pattern for its records.
func checkContract(t *testing.T, wrap func(file.Source) batch.Source[note], patterns ...string) {
	connecttest.Source(t, func(t *testing.T) connecttest.Input[note] {
		dir := t.TempDir()
		path := func(partition int) string { return filepath.Join(dir, fmt.Sprint(partition)) }
		for partition := range patterns {
			add(t, path(partition), "")
		}
		return connecttest.Input[note]{
			Source:     wrap(file.Lines(filepath.Join(dir, "*"))),
			Partitions: len(patterns),
			Text:       func(n note) string { return strings.TrimSpace(n.Text) },
			Add: func(partition int, texts []string) {
				for _, text := range texts {
					add(t, path(partition), fmt.Sprintf(patterns[partition], text))
				}
			},
		}
	})
}

func TestJSONKeepsTheContractOfASource(t *testing.T) {
	checkContract(t, func(lines file.Source) batch.Source[note] { return format.JSON[note](lines) },
		"{\"text\":%q}\n", "{\"text\":%q}\r\n")
}

func TestCSVKeepsTheContractOfASource(t *testing.T) {
	checkContract(t, func(lines file.Source) batch.Source[note] {
		return format.CSV[note](lines, format.Columns("n", "text"))
	},
		"1,%s\n", "1,\"\n%s\n\"\n")
}
