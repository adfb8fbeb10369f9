package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

var (
	goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")
	quoted  = regexp.MustCompile("(?s)```.*?```|`.*?`")
	link    = regexp.MustCompile(`\]\(([^)#:\s]+)[)#]`)
)

func readAll(t *testing.T, glob string) map[string]string {
	t.Helper()
	paths, err := doublestar.FilepathGlob(glob)
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s matches nothing: %v", glob, err)
	}
	texts := map[string]string{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[path] = string(data)
	}
	return texts
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// Code that no example has belongs in snippets_test.go.
func TestGoBlocksAreQuotedFromCodeThatCompiles(t *testing.T) {
	var code strings.Builder
	for _, text := range readAll(t, "../**/*.go") {
		code.WriteString(squeeze(text))
	}
	for path, page := range readAll(t, "../{*,docs/*}.md") {
		for _, block := range goBlock.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(code.String(), squeeze(block[1])) {
				t.Errorf("%s has code that is in no Go file:\n%s", path, block[1])
			}
		}
	}
}

func TestLinksLeadToFiles(t *testing.T) {
	for path, page := range readAll(t, "../{*,docs/*}.md") {
		for _, target := range link.FindAllStringSubmatch(quoted.ReplaceAllString(page, ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), target[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
