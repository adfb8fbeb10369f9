package sqlsink_test

import (
	"bytes"
	"os"
	"testing"
)

// A test cannot import the example of another package, so PostgreSQL runs a copy.
func TestTheExampleIsTheOneThatUsersSee(t *testing.T) {
	const original = "../../connect/sqlsink/example_test.go"
	want, err := os.ReadFile(original)
	if err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile("example_test.go")
	if err != nil || !bytes.Equal(got, want) {
		t.Fatalf("copy %s to this directory: %v", original, err)
	}
}
