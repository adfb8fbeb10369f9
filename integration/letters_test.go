//go:build unix

package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tine/tine/batch"
)

func (w workspace) letters(args ...string) result {
	w.t.Helper()
	return w.run("tine", append([]string{"letters"}, args...)...)
}

type listedLetter struct {
	ID   string
	Time time.Time
	batch.DeadLetter
}

// keeps checks the records of the letters that `tine letters list` prints, given these further flags.
func (w workspace) keeps(records []string, flags ...string) (all []listedLetter) {
	w.t.Helper()
	var got []string
	for line := range strings.Lines(w.letters(append([]string{"list", "--json"}, flags...)...).exits(0).stdout) {
		var l listedLetter
		w.must(json.Unmarshal([]byte(line), &l))
		all = append(all, l)
		got = append(got, l.Record)
	}
	if !slices.Equal(got, records) {
		w.t.Fatalf("there are %d letters, want %d: %.500s", len(got), len(records), fmt.Sprintf("%q", got))
	}
	return all
}

func TestLettersAreListedRedrivenAndDiscarded(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		p := startTally(newWorkspace(t), "ada,10\nada,a\nbob,b\nada,c\neve,d\nzoe,e\n", "--state", store)
		w := p.with("TINE_GRPC=" + p.grpc)
		all := w.keeps([]string{"ada,a", "bob,b", "ada,c", "eve,d", "zoe,e"})
		first := all[0]
		w.letters("list", "--key", "ada", "--state", store).exits(0).shows("letter "+first.ID+", set aside at "+first.Time.Format(time.RFC3339),
			"  step    "+first.Step+"\n", "a.txt:2\n  key     ada\n  record  ada,a\n  error   a is no amount\n")
		w.keeps([]string{"ada,a", "ada,c"}, "--key", "ada", "--step", first.Step)
		w.letters("list", "--step", "other").exits(0).prints("there is no such letter\n")

		w.letters("redrive", first.ID).exits(0).shows("re-drove 1 letter, at txid")
		w.keeps([]string{"bob,b", "ada,c", "eve,d", "zoe,e", "ada,a"})
		w.write("mended", "")
		w.letters("redrive", first.ID, all[1].ID).exits(0).shows("re-drove 1 letter").says("no letter was found for 1 of the ids")
		w.letters("redrive", "--key", "ada", "--state", store, "--json").exits(0).shows(`"letters":2,"left":0`)
		steps := fmt.Sprintf(`no letter is of step "other": the steps that have letters are [%q]`, first.Step)
		w.letters("redrive", "--step", "other").exits(1).says(steps)
		w.letters("discard", "--step", "other", "-y").exits(1).says(steps)
		w.letters("redrive", "--step", first.Step, "--key", "ada").exits(0).prints("there is no such letter\n")
		w.letters("redrive", "--step", first.Step, "--into", "other").exits(1).says(`there is no step "other"`)
		w.letters("discard", "--key", "eve").exits(2).says(`deletes all dead letters with the key "eve" from topology tally`, "add --yes")
		w.letters("discard", "--key", "", "-y").exits(2).says("cannot be empty")
		w.letters("discard", "", "-y").exits(2).says("cannot be empty")
		w.letters("redrive", "--into", first.Step).exits(2).says("--into needs --step")
		w.letters("discard", all[3].ID, "-y").exits(0).shows("discarded 1 letter")
		p.serves(table{"ada": 12, "bob": 1})

		p.stop()
		w.letters("list").exits(1).says("name its store with --state")
		p.keeps([]string{"zoe,e"}, "--state", store)
		p.letters("redrive", "--state", store).exits(1).says("no topology was found running on that store")
		p.letters("discard", "--state", store, "-y").exits(1).says("tine state delete --table dead_letters --key ID")
		p.state("delete", "--table", "dead_letters", "--key", all[4].ID, "--state", store, "-y").exits(0).shows("erased 1 row")
		p.keeps(nil, "--state", store)
	})
}

func TestRedriveFailsIfLettersAreLeft(t *testing.T) {
	t.Parallel()
	p := startTally(newWorkspace(t), "ada,a\nbob,b\n")
	w := p.with("TINE_GRPC=" + p.grpc)
	step := w.keeps([]string{"ada,a", "bob,b"})[0].Step
	w.letters("redrive", "--step", step, "--into", "table dead_letters").exits(1).shows("re-drove 0 letters").says("2 letters are left: letter ")
	w.keeps([]string{"ada,a", "bob,b"})
	w.write("mended", "")
	w.letters("redrive", "--step", step, "--into", step).exits(0).shows("re-drove 2 letters")
	p.serves(table{"ada": 1, "bob": 1})
	w.letters("redrive", "--step", step).exits(0).prints("there is no such letter\n")
	w.letters("list").exits(0).prints("no dead letters are kept\n")
}

func TestRestoreCountsTheLettersThatComeBack(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		p := startTally(newWorkspace(t), "ada,a\nbob,b\neve,c\nzoe,d\n", "--state", store)
		w := p.with("TINE_GRPC=" + p.grpc)
		w.keeps([]string{"ada,a", "bob,b", "eve,c", "zoe,d"})
		w.letters("discard", "--key", "ada", "-y").exits(0)
		w.state("backup", "b", "--state", store).exits(0)
		w.letters("discard", "--key", "bob", "-y").exits(0)
		w.letters("redrive", "--key", "eve").exits(0) // It fails again, as a letter that the backup lacks.
		w.keeps([]string{"zoe,d", "eve,c"})
		p.stop()

		restored := p.state("restore", "b", "--state", store, "-y", "--json").exits(0).shows(`"letters":2`).says("2 dead letters come back")
		if stops := strings.Contains(restored.stderr, "stops it if it is running"); stops != strings.HasPrefix(store, "redis") {
			t.Errorf("on %s the warning is %q", store, restored.stderr)
		}
		p.keeps([]string{"bob,b", "eve,c", "zoe,d"}, "--state", store)
		p.state("restore", "b", "--state", store, "-y", "--json").exits(0).shows(`"letters":0`)
	})
}

func TestLettersComeInPagesAndAsHarmlessText(t *testing.T) {
	t.Parallel()
	var records []string
	for i := range 2500 {
		records = append(records, fmt.Sprintf("user%d,x", i))
	}
	records = append(records, "\x1b[2J,\a\u009b\x7f\u202e", "raw,\x9b")
	p := startTally(newWorkspace(t), strings.Join(records, "\n")+"\n")
	records[len(records)-1] = "raw,\ufffd"
	check := func(flags ...string) {
		if raw := p.keeps(records, flags...)[len(records)-1]; raw.RecordBase64 != "cmF3LJs=" {
			t.Errorf("the last letter is %+v", raw)
		}
		words := p.letters(append([]string{"list"}, flags...)...).exits(0).shows(`"\x1b[2J,\a\u009b\x7f\u202e"`, `"raw,\x9b"`)
		text := words.stdout + p.letters(append([]string{"list", "--json"}, flags...)...).exits(0).stdout
		if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("with %q the list has control characters: %q", flags, text[len(text)-500:])
		}
	}
	check("--grpc", p.grpc)
	p.stop()
	check("--state", ".tine/tally.db")
}

func TestLettersOfATopologyThatKeepsNone(t *testing.T) {
	t.Parallel()
	w, _ := counted(t)
	w.letters("list", "--state", ".tine/wordcount.db").exits(1).says("call KeepDeadLetters")
	_, _, client := w.serve("wordcount", "--input", "*.txt")
	client.letters("list").exits(1).says("call KeepDeadLetters")
	client.letters("redrive").exits(1).says("call KeepDeadLetters")
}
