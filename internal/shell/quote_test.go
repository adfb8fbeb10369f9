package shell_test

import (
	"testing"

	"github.com/tine/tine/internal/shell"
)

func TestQuote(t *testing.T) {
	for word, want := range map[string]string{"/a/b-1.txt": "/a/b-1.txt", "": "''", "a b": "'a b'", "a$b*c": "'a$b*c'", "it's": `'it'\''s'`} {
		if got := shell.Quote(word); got != want {
			t.Errorf("%q is quoted as %s, want %s", word, got, want)
		}
	}
}
