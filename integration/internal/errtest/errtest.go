// Package errtest checks the errors that integration tests expect.
package errtest

import (
	"errors"
	"strings"
	"testing"
)

// FailsWith fails the test unless err is of the given kind, and its text has all the phrases.
func FailsWith(t testing.TB, err, kind error, phrases ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want an error of the kind %q", err, kind)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q does not mention %q", err, phrase)
		}
	}
}
