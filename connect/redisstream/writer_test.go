package redisstream

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/redistest"
)

// large is a first commit of several pieces, whose numbers have gaps.
func large(id uint64) (out batch.Output[string]) {
	out.Commit = batch.Commit{TxID: 1, ID: id}
	for i := range 3500 {
		out.Records = append(out.Records, fmt.Sprint(id, "-", i))
		out.Numbers = append(out.Numbers, 2*i)
	}
	return out
}

func take(t *testing.T, server *redistest.Server, out batch.Output[string]) (*writer[string], error) {
	t.Helper()
	w, mark, err := ToData(server.URL()+"?stream=out").Open(t.Context(), batch.Outlet{Topology: "t", Sink: "s"})
	if err != nil || mark != out.After {
		t.Fatalf("opened at %s: %v", mark, err)
	}
	t.Cleanup(func() { _ = w.Close() })
	return w.(*writer[string]), w.Write(t.Context(), out)
}

// send sends the first piece of a commit that is not yet written, twice.
func send(t *testing.T, server *redistest.Server, out batch.Output[string]) {
	t.Helper()
	w, err := take(t, server, out)
	if err != nil {
		t.Fatal(err)
	}
	w.pieces = []piece{w.pieces[0], w.pieces[0]}
	if err := w.Flush(t.Context()); !errors.Is(err, batch.ErrTransient) {
		t.Fatalf("a script that was sent again: %v", err)
	}
}

func TestALargeCommitSurvivesABreakAndAResendAtEveryPiece(t *testing.T) {
	server := redistest.Start(t)
	out := large(7)
	for _, written := range []int{1000, 2000, 3000, 3500} {
		send(t, server, out)
		var got []string
		for _, e := range server.Client.XRange(t.Context(), "out", "-", "+").Val() {
			got = append(got, e.Values["data"].(string))
		}
		if !slices.Equal(got, out.Records[:written]) {
			t.Fatalf("the stream has %d entries, want the first %d", len(got), written)
		}
	}
	if mark := server.Do(t, "GET", "tine:mark:{out}:t:s"); mark != "1-0000000000000007" {
		t.Fatalf("the mark is %q", mark)
	}
}

func TestHalfACommitOfAnotherHistoryIsNoticed(t *testing.T) {
	server := redistest.Start(t)
	send(t, server, large(7))
	_, err := take(t, server, large(8))
	if !errors.Is(err, batch.ErrMismatch) || !strings.HasSuffix(err.Error(), "DEL 'tine:mark:{out}:t:s'") {
		t.Fatalf("got %v", err)
	}
	server.Do(t, "DEL", "tine:mark:{out}:t:s")
	send(t, server, large(8))
}
