//go:build interop && linux

package kubernetes

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestInteropSystemdAcceptsTheUnit(t *testing.T) {
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip("this machine has no systemd") // Which is no thing for a test to install.
	}
	// It exits 0 after most complaints, and wants the program to exist.
	complaints := func(unit string) string {
		path := t.TempDir() + "/wordcount.service"
		check(t, os.WriteFile(path, []byte(strings.Replace(unit, "/usr/local/bin/wordcount", "/bin/sh", 1)), 0o644))
		return must(t, "systemd-analyze", "verify", path)
	}
	unit := read(t, "wordcount.service")
	if out := complaints(unit); strings.Contains(out, "wordcount") {
		t.Error(out)
	}
	if out := complaints(strings.Replace(unit, "RestartSec=", "RestartSecs=", 1)); !strings.Contains(out, "wordcount") {
		t.Errorf("a misspelt setting gets no complaint: %s", out)
	}
}
