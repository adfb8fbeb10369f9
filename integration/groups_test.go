//go:build unix

package integration

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tine/tine/internal/redistest"
)

// inGroups returns a workspace whose store is a server, with so many groups.
func (w workspace) inGroups(server *redistest.Server, groups any) workspace {
	return w.with(fmt.Sprint("TINE_STATE=", server.LossyURL(), "&groups=", groups))
}

// store is that of a workspace whose last variable names one.
func (w workspace) store() string { return strings.TrimPrefix(w.env[len(w.env)-1], "TINE_STATE=") }

// countedInGroups has wordcount count some words, in 16 groups of a new server. more adds to them, and counts those.
func countedInGroups(t *testing.T) (w workspace, server *redistest.Server, want table, more func(workspace)) {
	t.Helper()
	server, want = redistest.Start(t), table{}
	w = newWorkspace(t).inGroups(server, 16)
	r := rand.New(rand.NewPCG(1, 2))
	more = func(w workspace) {
		t.Helper()
		words.feed(w, r, 200, want)
		w.drain("wordcount").exits(0)
		w.holds("counts", want)
	}
	more(w)
	return w, server, want, more
}

func TestCommandsWorkOnGroups(t *testing.T) {
	t.Parallel()
	w, server, want, more := countedInGroups(t)
	w.state("list").exits(0).shows("groups=16", "counts")
	w.state("check").exits(0).shows(fmt.Sprintf("table counts: %d rows", len(want)), "no damage")

	w.write("skipped.txt", "narwhal\nnarwhal\n")
	w.seek("--partition", "skipped.txt", "--to", "end").exits(0)
	w.run("tine", "source", "list").exits(0).shows("skipped.txt: present, counted up to line 2")
	w.run("tine", "pause", "--state", w.store()).exits(0)
	w.drain("wordcount").exits(1).says("is paused", "tine resume --state", "groups=16")
	w.run("tine", "resume", "--state", w.store()).exits(0)
	more(w)

	w.state("rename", "--table", "counts", "--to", "old").exits(0)
	w.holds("old", want)
	w.state("rename", "--table", "old", "--to", "counts").exits(0)
	more(w)
	w.state("drop", "--table", "counts", "--yes").exits(0)
	clear(want)
	more(w)
	w.state("check").exits(0)

	// A topology that has been reset may take any number.
	w.state("reset", "--yes").exits(0)
	w.write("only.log", "sea\n")
	other := w.inGroups(server, 3)
	other.run("wordcount", "--input", "only.log", "--drain").exits(0)
	other.holds("counts", table{"sea": 1})
}

func TestRestoreCommandChangesTheNumberOfGroups(t *testing.T) {
	t.Parallel()
	w, server, want, more := countedInGroups(t)
	running, _, client := w.serve("wordcount", "--input", "*.txt")
	client.state("backup", "b").exits(0)
	four := w.inGroups(server, 4)
	four.state("restore", "b").exits(2).says("already", `1 table goes back to the backup: ["counts"]`, "from 16 to 4", "--yes")
	client.run("tine", "status").exits(0).shows("is running")
	four.state("restore", "b", "--yes").exits(0).says("this has stopped it", "from 16 to 4")
	running.wait().exits(1)
	more(four)

	from := four
	for _, to := range []workspace{w.inGroups(server, 1), w.with("TINE_STATE=state.db"), w, w.inGroups(server, 7).with("TINE_NAME=other")} {
		from.state("backup", "b", "--yes").exits(0)
		to.state("restore", "b", "--yes").exits(0)
		to.holds("counts", want)
		more(to)
		to.state("check").exits(0).shows("no damage")
		from = to
	}
	w.state("list").exits(1).shows("topology wordcount").says(`"other"`, "groups=7")
}

func TestURLWithTheWrongNumberOfGroupsIsRefused(t *testing.T) {
	t.Parallel()
	w, server, _, more := countedInGroups(t)
	for _, wrong := range []workspace{w.inGroups(server, 4), w.with("TINE_STATE=" + server.LossyURL())} {
		const advice = "was made with groups=16: put that in the URL"
		wrong.drain("wordcount").exits(1).says(advice)
		for _, command := range []string{
			"state dump --table counts", "state check", "state backup b", "state drop --table counts --yes",
			"source seek --source lines --lost", "pause --state " + wrong.store(),
		} {
			if r := wrong.run("tine", strings.Fields(command)...).exits(1).says(advice); strings.Contains(r.stdout, "DAMAGED") {
				t.Errorf("a wrong URL is taken for damage: %v", r)
			}
		}
		// The question must name what would be deleted.
		wrong.state("reset").exits(2).says("at txid 1", `its tables ["counts"]`)
	}
	w.inGroups(server, "many").drain("wordcount").exits(1).says("groups must be one number from 1 to 256")
	more(w)
}

func TestGroupThatLosesCommitsStopsTheTopologyUntilARestore(t *testing.T) {
	t.Parallel()
	const group, root = "tine:{wordcount/5-*", "tine:{wordcount}:*"
	for how, c := range map[string]struct {
		keys, named string
		goesBack    bool
	}{
		"deleted":            {group, "group 5", false},
		"goes back":          {group, "group 5", true},
		"the root goes back": {root, "the root is at txid 1", true},
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			w, server, _, more := countedInGroups(t)
			w.state("backup", "b").exits(0)
			// One script does the harm, so that the topology never sees half of it.
			const lose = `for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end
				for i = 2, #ARGV, 2 do redis.call('RESTORE', ARGV[i], 0, ARGV[i+1]) end return 1`
			harm := []any{"EVAL", lose, 0, c.keys}
			if c.goesBack {
				for key := range strings.FieldsSeq(strings.Trim(server.Do(t, "KEYS", c.keys), "[]")) {
					harm = append(harm, key, server.Do(t, "DUMP", key))
				}
			}
			more(w)

			running, _, _ := w.serve("wordcount", "--input", "*.txt")
			server.Do(t, harm...)
			advice := []string{"has lost confirmed writes", c.named, "tine state restore"}
			running.wait().exits(1).says(advice...)
			w.drain("wordcount").exits(1).says(advice...)
			w.state("check").exits(1).shows("DAMAGED group", c.named).says("tine state restore")
			// Neither may pass off the other groups as the whole.
			w.state("dump", "--table", "counts").exits(1).says(advice...)
			w.state("backup", "partial").exits(1).says(advice...)

			w.state("restore", "b", "--yes").exits(0)
			more(w)
			w.state("check").exits(0)
		})
	}
}
