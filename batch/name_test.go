package batch_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
)

func TestCheckName(t *testing.T) {
	for _, name := range []string{"a", "7", "Word_count-2.old", strings.Repeat("x", 100)} {
		if err := batch.CheckName("table", name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{"", "..", "-a", "a b", "a/b", "a\n", "{a}", "é", strings.Repeat("x", 101)} {
		err := batch.CheckName("table", name)
		if !errors.Is(err, batch.ErrInvalid) || !strings.Contains(err.Error(), "cannot name a table") {
			t.Errorf("the name %q gives %v", name, err)
		}
	}
}
