package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

// helpOf returns what --help prints for a command.
func helpOf(words []string) string {
	var help strings.Builder
	parser := newParser()
	parser.Stdout = &help
	parser.Exit = func(int) {}
	_, _ = parser.Parse(append(words, "--help")) // Since Exit returns, it goes on to miss required flags.
	return help.String()
}

func TestEachCommandHasExamplesThatParse(t *testing.T) {
	commands := 0
	var walk func(node *kong.Node, words []string)
	walk = func(node *kong.Node, words []string) {
		commands++
		name := strings.Join(words, " ")
		_, rest, _ := strings.Cut(helpOf(words), "For example:\n\n")
		examples, _, _ := strings.Cut(rest, "\n\n")
		if !strings.Contains(examples, "tine ") {
			t.Errorf("`tine %s --help` has no example", name)
		}
		for example := range strings.Lines(examples) {
			parsed, err := newParser().Parse(strings.Fields(example)[1:])
			if err != nil || !strings.HasPrefix(parsed.Command(), name) {
				t.Errorf("`tine %s --help` has the example %q: error %v", name, example, err)
			}
		}
		if node.Leaf() && !slices.ContainsFunc(node.Flags, func(f *kong.Flag) bool { return f.Name == "json" }) {
			t.Errorf("`tine %s` has no --json", name)
		}
		for _, child := range node.Children {
			walk(child, append(slices.Clip(words), child.Name))
		}
	}
	walk(newParser().Model.Node, nil)
	if commands != len(helpTexts) {
		t.Errorf("there are %d manuals for %d commands", len(helpTexts), commands)
	}
}
