package main

import (
	"os"
	"path/filepath"
	"testing"
)

func checksumOf(t *testing.T, output string, columns ...string) (sum checksum, err error) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "rows.jsonl"), []byte(output), 0o600); err != nil {
		t.Fatal(err)
	}
	err = sum.addOutput(dir, columns)
	return sum, err
}

func TestChangesHaveTheChecksumOfTheFinalRows(t *testing.T) {
	got, err := checksumOf(t, `
		{"key":7,"value":{"new":[{"bid":{"price":1}}],"has_new":true}}
		{"key":7,"value":{"old":[{"bid":{"price":1}}],"new":[{"bid":{"price":3}},{"bid":{"price":2}}],"has_old":true,"has_new":true}}`,
		"key", "bid_price")
	var want, other checksum
	want.change([]string{"7", "2"}, false)
	want.change([]string{"7", "3"}, false)
	other.change([]string{"7", "1"}, false)
	other.change([]string{"7", "4"}, false)
	if err != nil || got != want || got == other {
		t.Errorf("got %s, %v; want %s, and not %s", got, err, want, other)
	}
}

func TestMissingColumnIsRefused(t *testing.T) {
	if got, err := checksumOf(t, `{"bid":{"price":1}}`, "bid_time"); err == nil {
		t.Errorf("got %s", got)
	}
}
