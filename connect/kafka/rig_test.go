package kafka_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// The tests that need a broker are in integration/kafka.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T comparable](t *testing.T, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d: %.500s\nwant %d: %.500s", len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

func wantError(t *testing.T, err, kind error, texts ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got %v, want the kind %v", err, kind)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("the error lacks %q: %v", text, err)
		}
	}
}
