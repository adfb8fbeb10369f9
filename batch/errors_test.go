package batch_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
)

func wantError(t *testing.T, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("got error %v, want %q", err, kind)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q does not say %q", err, part)
		}
	}
}

func TestKinds(t *testing.T) {
	kinds := []error{
		batch.ErrTransient, batch.ErrBadRecord, batch.ErrTooLarge, batch.ErrInvalid,
		batch.ErrFenced, batch.ErrCorrupt, batch.ErrMismatch, batch.ErrLostInput,
	}
	for _, kind := range kinds {
		err := fmt.Errorf("step: %w", batch.Errorf(kind, "read: %w", io.EOF))
		if err.Error() != "step: read: EOF" || !errors.Is(err, io.EOF) {
			t.Errorf("%q lost its message or its cause: %v", kind, err)
		}
		for _, other := range kinds {
			if errors.Is(err, other) != errors.Is(kind, other) {
				t.Errorf("an error of kind %q is %q: %t", kind, other, errors.Is(err, other))
			}
		}
		if batch.Permanent(err) == errors.Is(kind, batch.ErrTransient) {
			t.Errorf("%q is permanent: %t", kind, batch.Permanent(err))
		}
		if err := batch.Mark(kind, nil); err != nil {
			t.Errorf("no error became %v", err)
		}
	}
	if batch.Permanent(io.EOF) || batch.Permanent(nil) {
		t.Error("an error of no kind is permanent")
	}
}

func TestRefusalsNameTheFirst(t *testing.T) {
	err := batch.Refusals{9: errors.New("late"), 2: errors.New("too long"), 4: errors.New("empty")}
	wantError(t, err, batch.ErrBadRecord, "3 of its records", "too long")
}
