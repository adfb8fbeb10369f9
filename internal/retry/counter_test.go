package retry

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tine/tine/batch"
)

var errNoKind = errors.New("it broke")

func TestOnlyErrorsOfNoKindUseUpAttempts(t *testing.T) {
	c := Counter{Attempts: 2}
	for i, err := range []error{batch.ErrTransient, errNoKind, batch.ErrTransient, batch.ErrTransient} {
		if wait, final := c.Failed(err); final != nil || wait != 50*time.Millisecond<<i {
			t.Fatalf("failure %d gives a wait of %s and the error %v", i+1, wait, final)
		}
	}
	_, final := c.Failed(errNoKind)
	if !errors.Is(final, errNoKind) || final.Error() != "gave up after 5 attempts: it broke" || c.Failures() != 5 {
		t.Errorf("after %d failures the error is %v", c.Failures(), final)
	}
}

func TestPermanentErrorEndsTheWorkUnlessItIsMarkedTransient(t *testing.T) {
	c := Counter{Attempts: 5}
	if _, final := c.Failed(batch.Mark(batch.ErrTransient, batch.ErrCorrupt)); final != nil {
		t.Errorf("an error of both kinds ends it with %v", final)
	}
	if _, final := c.Failed(batch.ErrCorrupt); !errors.Is(final, batch.ErrCorrupt) {
		t.Errorf("a permanent error gives %v", final)
	}
}

func TestWorkThatOneCounterGaveUpIsNotRetriedByAnother(t *testing.T) {
	inner, outer := Counter{Attempts: 1}, Counter{Attempts: 5}
	_, gaveUp := inner.Failed(errNoKind)
	if _, final := outer.Failed(fmt.Errorf("sink out: %w", gaveUp)); !errors.Is(final, gaveUp) {
		t.Errorf("the outer counter gives %v", final)
	}
}
