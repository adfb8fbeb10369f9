package connecttest_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tine/tine/connect/connecttest"
	"github.com/tine/tine/connect/file"
)

func TestLines(t *testing.T) {
	connecttest.Source(t, func(t *testing.T) connecttest.Input[string] {
		dir := t.TempDir()
		add := func(partition int, texts []string) {
			f, err := os.OpenFile(filepath.Join(dir, fmt.Sprint(partition, ".log")), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
			if err == nil {
				_, err = fmt.Fprintln(f, strings.Join(texts, "\n"))
				err = errors.Join(err, f.Close())
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		return connecttest.Input[string]{Source: file.Lines(filepath.Join(dir, "*.log")), Partitions: 3, Add: add}
	})
}
