//go:build unix

package integration

import (
	"errors"
	"strings"
	"testing"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
)

func TestStoreCommandsPrintJSON(t *testing.T) {
	t.Parallel()
	w, _ := counted(t)
	w.append("a.txt", "c\n")
	for _, c := range [][2]string{
		{"state list", `[{"topology":"wordcount","store":".tine/wordcount.db","txid":1,"paused":false,"unfinished":false,"sources":["lines"],` +
			`"tables":[{"name":"counts","key":"string","value":"int64"}],"sinks":[{"name":"log","txid":0}]}]`},
		{"state dump --table counts", `{"key":"a","value":1}`},
		{"source list", `[{"source":"lines","partitions":[{"partition":"a.txt","next":2,"status":"present",`},
		{"state backup b", `"txid":1,"taken":"`},
		{"source seek --source lines --partition a.txt --to end", `{"source":"lines","partitions":[{"partition":"a.txt","next":3,`},
		{"sink resume --sink log --mark 1-1", `{"name":"log","txid":0}`},
		{"pause --state .tine/wordcount.db", `{"topology":"wordcount","starts":"paused"}`},
		{"state rename --table counts --to old", `[{"kind":"table","name":"counts","to":"old"}]`},
		{"state drop --table old --yes", `[{"kind":"table","name":"old"}]`},
		{"state reset --yes", `{"topology":"wordcount"}`},
		{"state restore b", `{"topology":"wordcount","store":".tine/wordcount.db","txid":1,`},
	} {
		w.run("tine", strings.Fields(c[0]+" --json")...).exits(0).shows(c[1])
		w.state("check").exits(0)
	}
}

func TestNothingIsDestroyedUnasked(t *testing.T) {
	t.Parallel()
	w, _ := counted(t)
	w.state("backup", "b").exits(0)
	w.refuses(w.state, []mistake{
		{"drop --table counts --json", 2, "all its rows are deleted.\ntine: there is no terminal to ask at: add --yes"},
		{"reset", 2, `its tables ["counts"]`},
		{"restore b", 2, `1 table goes back to the backup: ["counts"]`},
		{"backup b", 2, "This replaces b"},
	})
}

func TestSeekAsksBeforeItSkipsEvents(t *testing.T) {
	t.Parallel()
	w, topology := newWorkspace(t).with("TINE_STATE=state.db"), trident.New("main")
	inbox := trident.NewInbox[string](topology, "lines")
	trident.PersistentAggregate(trident.GroupBy(inbox.Events(), ops.Self), "counts", ops.Count[string]())
	store, err := bolt.Open(w.path("state.db"))
	w.must(err)
	h, err := trident.Start(t.Context(), topology, store)
	w.must(err)
	_, err = h.Pause(t.Context())
	w.must(err)
	for _, event := range []string{"a", "b"} {
		_, err := inbox.Append(t.Context(), h, event, event)
		w.must(err)
	}
	_, err = h.Stop(t.Context())
	w.must(errors.Join(err, store.Close()))

	w.seek("--to", "2").exits(2).says("skips the events before number 2", "--yes")
	w.run("tine", "source", "list").shows("counted up to event 0")
	w.seek("--to", "2", "--yes").exits(0).shows("goes on at event 2")
	w.seek("--to", "2").exits(0).prints("nothing to skip\n")
	w.state("check").exits(0).shows("inbox lines: ")
}
