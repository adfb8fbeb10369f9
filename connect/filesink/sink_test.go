package filesink

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/connecttest"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestContract(t *testing.T) {
	connecttest.Sink(t, func(t *testing.T) connecttest.Output[string] {
		r := newRig(t)
		return connecttest.Output[string]{Sink: Lines(r.dir), Visible: r.consume}
	})
}

// refuse sends records to a sink, and checks how many become dead letters.
func refuse[T any](r *rig, sink Sink[T], letters int, records ...T) {
	r.Helper()
	topology := trident.New("test")
	dead := tridenttest.NewSink[trident.DeadLetter]()
	trident.From(topology, "in", tridenttest.NewFeed(records...)).To("out", sink)
	topology.DeadLetters().To("dead", dead)
	must(r, r.run(topology, trident.WithDrain()).Wait())
	if got := dead.Records(); len(got) != letters {
		r.Fatalf("got %d dead letters, want %d: %v", len(got), letters, got)
	}
}

func TestJSONLinesRefusesWhatJSONCannotHold(t *testing.T) {
	type reading struct {
		Name  string  `json:"name"`
		Value float64 `json:"value,omitempty"`
	}
	r := newRig(t)
	refuse(r, JSONLines[reading](r.dir), 2, reading{"<a>\n\uFFFDé", 1.5}, reading{"b", math.NaN()}, reading{"caf\xe9", 1}, reading{"d", 0})
	if len(r.glob("*.jsonl")) != 1 {
		t.Fatal(r.files())
	}
	r.wantLines("{\"name\":\"<a>\\n\uFFFDé\",\"value\":1.5}", `{"name":"d"}`)
}

func TestRefusedRecordLeavesNoBytes(t *testing.T) {
	r := newRig(t)
	refuse(r, Encoded(r.dir, ".csv", func(to []byte, s string) ([]byte, error) {
		to = append(to, s...)
		switch s {
		case "error":
			return to, errors.New("no")
		case "panic":
			panic("no")
		}
		return append(to, '\n'), nil
	}).Header("name\n"), 2, "error", "a", "panic", "b")
	r.wantLines("name", "a", "b")
}

func TestBatchOfRefusedRecordsMakesNoFile(t *testing.T) {
	r := newRig(t)
	refuse(r, Lines(r.dir).Header("name\n"), 1, "two\nlines")
	r.wantAll()
}

func TestRefusalWithoutDeadLettersStops(t *testing.T) {
	r := newRig(t)
	r.feed.Add("a", "two\nlines")
	failsWith(t, r.drain(Lines(r.dir)), batch.ErrBadRecord, "line feed")
	r.wantAll()
}

func TestEachFileHasTheHeaderOnce(t *testing.T) {
	r := newRig(t)
	r.add(3)
	must(t, r.drain(r.pairs().Header("name\n"), oneByOne))
	r.wantLines("name", "record 0", "record 1", "name", "record 2")
}

func TestWrongSettingsStop(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "file"), nil, 0o600))
	for text, sink := range map[string]Sink[string]{
		"needs a directory": Lines(""),
		"not a directory":   Lines(filepath.Join(dir, "file")),
		"is no extension":   Encoded(dir, "/../x", Lines("").newEncoder()),
		"above zero":        Lines(dir).MaxAge(0),
		"append the record": Encoded(dir, ".txt", func([]byte, string) ([]byte, error) { return nil, nil }).Header("name\n"),
	} {
		r := newRig(t)
		r.add(1)
		failsWith(t, r.drain(sink), batch.ErrInvalid, text)
	}
}

func TestDirectoryHasOneOwner(t *testing.T) {
	r := newRig(t)
	r.add(2)
	must(t, r.drain(Lines(r.dir)))
	failsWith(t, r.drain(Lines(r.dir), trident.WithName("trial")), batch.ErrMismatch, "belongs to sink out of topology test")
	r.wantAll()

	r = newRig(t)
	twice := trident.New("test")
	in := trident.From(twice, "in", r.feed)
	in.To("a", Lines(r.dir))
	in.To("b", Lines(r.dir))
	failsWith(t, r.run(twice).Wait(), batch.ErrMismatch, "a directory of its own")
}

func TestOfTwoStoresWithOneNameOnlyOneGoesOn(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		a := newRig(t)
		b := newRig(t)
		a.feed.Add("a")
		b.feed.Add("b")
		first := a.start(Lines(a.dir))
		a.await("the first writer's draft", func() bool {
			drafts, _ := filepath.Glob(filepath.Join(a.dir, hiddenName, draftPrefix+"*"))
			return len(drafts) > 0
		})
		second := b.start(Lines(a.dir))
		time.Sleep(5 * time.Minute)
		winner, loser, want := first, second, "a"
		if first.Health().Stopped {
			winner, loser, want = second, first, "b"
		}
		must(t, winner.Health().Trouble)
		failsWith(t, loser.Health().Trouble, batch.ErrMismatch, "tine sink resume")
		a.wantLines(want)
	})
}

func TestRenamedSinkGoesOnAsTheErrorSays(t *testing.T) {
	r := newRig(t)
	r.add(2)
	must(t, r.drain(Lines(r.dir)))
	must(t, journal.Alter(t.Context(), r.store.Ledger("test"), 1, state.Move{From: state.TableID{Kind: state.Output, Name: "out"}, To: "log"}))
	renamed := trident.New("test")
	trident.From(renamed, "in", r.feed).To("log", Lines(r.dir))
	r.add(2)
	_, advice, _ := strings.Cut(r.run(renamed).Wait().Error(), ", rename ")
	from, to, _ := strings.Cut(advice, " to ")
	must(t, os.Rename(from, filepath.Join(filepath.Dir(from), to)))
	must(t, r.run(renamed, trident.WithDrain()).Wait())
	r.wantAll()
}

func TestLostMarkIsReplacedOnlyOnPurpose(t *testing.T) {
	r := newRig(t)
	r.add(2)
	must(t, r.drain(Lines(r.dir)))
	hidden := filepath.Join(r.dir, hiddenName)
	must(t, errors.Join(os.RemoveAll(hidden), os.Mkdir(hidden, 0o777)))
	r.add(2)
	failsWith(t, r.drain(Lines(r.dir)), batch.ErrMismatch, "tine sink resume --sink out --mark 0-")
	must(t, journal.AcceptMark(t.Context(), r.store.Ledger("test"), 1, "out", batch.Commit{}))
	must(t, r.drain(Lines(r.dir)))
	r.wantAll()
}
