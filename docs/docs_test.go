package docs_test

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

var (
	goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")
	quoted  = regexp.MustCompile("(?s)```.*?```|`.*?`")
	link    = regexp.MustCompile(`\]\(([^)#:\s]*)(?:#([^)]+))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notSlug = regexp.MustCompile(`[^\w -]`)
	page    = regexp.MustCompile(`docs/[\w-]+\.md`)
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
	for path, text := range readAll(t, "../{*,docs/*}.md") {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			if !strings.Contains(code.String(), squeeze(block[1])) {
				t.Errorf("%s has code that is in no Go file:\n%s", path, block[1])
			}
		}
	}
}

func anchors(text string) (all []string) {
	for _, title := range heading.FindAllStringSubmatch(text, -1) {
		all = append(all, strings.ReplaceAll(notSlug.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
	}
	return all
}

func TestLinksLeadToFilesAndHeadings(t *testing.T) {
	for path, text := range readAll(t, "../{*,docs/*}.md") {
		for _, found := range link.FindAllStringSubmatch(quoted.ReplaceAllString(text, ""), -1) {
			target, anchor := filepath.Join(filepath.Dir(path), cmp.Or(found[1], filepath.Base(path))), found[2]
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if anchor != "" && !slices.Contains(anchors(readAll(t, target)[target]), anchor) {
				t.Errorf("%s: %s has no heading for #%s", path, target, anchor)
			}
		}
	}
}

func TestCodeNamesPagesThatExist(t *testing.T) {
	for path, text := range readAll(t, "../**/*.go") {
		for _, name := range page.FindAllString(text, -1) {
			if _, err := os.Stat(filepath.Join("..", name)); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
