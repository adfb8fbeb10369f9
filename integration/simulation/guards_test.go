package simulation

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

var guardsFlag = flag.Duration("guards", 0, "build the engine without each guard in turn, and look this long for a seed that fails")

// guard is a piece of the engine that a guarantee rests on, with the code that takes it out.
type guard struct {
	name, file, with, without string
	// seed is tried first. It has failed without the guard.
	seed uint64
	// among is set if few seeds need the guard. It is the -with that narrows the search.
	among string
}

var guards = []guard{
	{"a recovery drops parts that the root lacks", "state/groups_fence.go",
		"if heads[i].Commit == root.Commit {", "if true {", 700598937049, ""},
	{"a group that has lost commits stops the topology", "state/groups_fence.go",
		"cmp.Or(g.checkGroup(ctx, i, heads[i], *root), catalog", "cmp.Or(nil, catalog", 887065999344, "groups,loss"},
	{"a recovery repairs folds that a server has lost", "state/groups_fence.go",
		"return h.Fold.Done < root.Fold.Done || h.Trimmed > root.Fold.Done", "return false", 568217231879, ""},
	{"the root commits after the groups", "internal/leader/commit.go",
		"if err := e.owners.store(ctx, commit); err != nil {", "defer e.owners.store(ctx, commit)\nif false {", 365057919003, ""},
	{"the root folds after the groups", "internal/journal/fold.go",
		"if err := foldGroups(ctx, head.Commit); err != nil {", "if err := error(nil); err != nil {", 264866118654, ""},
	{"a fold from the cache takes only committed values", "internal/cache/unfolded.go",
		"s.cellAt(newest, through)", "newest", 909293726541, ""},
	{"a fold reads the journal for commits from before its cache", "internal/journal/memory.go",
		"m.cache == nil || after < m.since", "m.cache == nil", 665114070690, ""},
	{"a page is written with what earlier txids are to find", "internal/cache/workingset.go",
		"row{before: before, read: true}", "row{read: true}", 199001372687, ""},
	{"no two pages have one id", "internal/operator/entries.go",
		"uint64(txid)<<pageNumberBits | number", "number", 869538867968, ""},
	{"a derived table is hidden until it is full", "internal/backfill/gate.go",
		"f == nil || uint64(txid) >= f.filledAt.Load()", "f == nil || !f.migrated", 35957648678, ""},
	{"no input is read during a fill", "coordinator/cut.go",
		"open = source.First && m.mayFill() && !urgent", "open = m.mayFill() && !urgent", 504089064589, ""},
	{"an inbox keeps events until they are committed", "internal/inbox/sweep.go",
		"&in.oldestEvents, done.Group,", "&in.oldestEvents, max(done.Group, in.written.Group),", 386567553654, ""},
	{"a new epoch reads the ids that the index lacks", "internal/inbox/ids.go",
		"group >= before[h.Shard()] &&", "false && group >= before[h.Shard()] &&", 99420691297, ""},
	{"the filter of ids has all that are indexed", "internal/inbox/ids.go",
		"\t\tx.filter.add(h)\n", "", 709645016341, ""},
	{"the batch of an erasure or a re-drive is the only one in flight", "coordinator/cut.go",
		"case m.maintains():\n\t\treturn n == 0", "case m.maintains():\n\t\treturn true", 438202041510, "erasure"},
	{"an erasure goes on after a crash", "internal/maintenance/erase.go",
		"p.Unfinished = append(p.Unfinished, e)", "", 214672825693, ""},
	{"an erasure deletes a list's pages", "internal/maintenance/erase.go",
		"\t\t\te.delete(table, keys[i])\n", "", 326551296092, ""},
	{"a re-driven letter leaves its table", "internal/maintenance/redrive.go",
		"w.Deletions = state.ChangesOf(lettersTable, deletions)", "", 812395971673, ""},
	{"a standby does not read a table of another version", "internal/backfill/gate.go",
		"stored && catalog.Versions(name) != program.Versions(name)", "false", 519260218424, ""},
	{"a migration drops the derived tables", "internal/maintenance/migrate.go",
		"for more := len(m.copies) > 0; more; {", "for more := false; more; {", 352756037883, ""},
	{"a migration waits for an erasure that is under way", "internal/maintenance/migrate.go",
		"range progress.Unfinished {", "range progress.Unfinished[:0] {", 651296157756, "erasure,migration"},
	{"a migration checks that the store has kept its copies", "internal/maintenance/copy.go",
		"return c.refence(ctx)", "return c.newEpoch(ctx)", 583, "migration,loss"},
	{"a migration checks that each group has kept its copies", "state/groups.go",
		"written != nil && heads[i].Fold != *written", "written == &heads[i].Fold", 886312160540, "migration,groups"},
	{"a group moves a migration's copies only if it still has them", "state/groups_moves.go",
		"group.Fold.Pieces < c.Moving.Pieces[i]", "false", 88068562898, "migration,groups,loss"},
	{"a migration checks that the store has kept its moves", "internal/maintenance/migrate.go",
		"return state.CheckKept(ctx, o.ledger, left, o.head)", "return nil", 483561553501, "migration,loss"},
	{"a leader checks that the store has kept its catalog", "internal/leader/recover.go",
		"return next, state.CheckKept(ctx, l.cfg.Ledger, head, next)", "next.Catalog = head.Catalog\nreturn next, nil", 688195496872, "loss"},
	{"a read notices a store that has gone back before a migration", "state/scan.go",
		"if read.Done > h.Commit.TxID {", "if true {", 225501847522, "migration,loss"},
}

var failedSeed = regexp.MustCompile(`to repeat it: .* -seed (\d+)`)

// Without -guards, this only checks that the list still fits the code.
func TestEachGuardIsNeeded(t *testing.T) {
	for _, g := range guards {
		t.Run(g.name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join("..", "..", g.file))
			if err != nil {
				t.Fatal(err)
			}
			code, err := os.ReadFile(path)
			if n := strings.Count(string(code), g.with); n != 1 {
				t.Fatalf("%s has %q %d times: %v", g.file, g.with, n, err)
			}
			if *guardsFlag > 0 {
				g.findFailure(t, buildWith(t, path, strings.Replace(string(code), g.with, g.without, 1)))
			}
		})
	}
}

// buildWith builds these tests with other code in one file, and returns the program.
func buildWith(t *testing.T, path, code string) string {
	dir := t.TempDir()
	changed, overlay, program := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "simulation")
	text, _ := json.Marshal(map[string]map[string]string{"Replace": {path: changed}}) // Strings always encode.
	for file, content := range map[string]string{changed: code, overlay: string(text)} {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if out, err := exec.Command("go", "test", "-c", "-vet=off", "-overlay", overlay, "-o", program).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return program
}

func (g guard) findFailure(t *testing.T, program string) {
	searches := []string{fmt.Sprint("-for=", *guardsFlag)}
	if g.seed != 0 {
		searches = []string{fmt.Sprint("-seed=", g.seed), searches[0]}
	}
	for _, search := range searches {
		limit := fmt.Sprint("-test.timeout=", *guardsFlag+5*time.Minute)
		out, _ := exec.Command(program, "-test.run=^TestSeeds$", limit, "-with="+g.among, search).CombinedOutput() // It should fail.
		if found := failedSeed.FindSubmatchIndex(out); found != nil {
			lines := strings.Split(strings.TrimSpace(string(out[:found[0]])), "\n")
			t.Logf("seed %s fails: %.200s", out[found[2]:found[3]], strings.TrimSpace(lines[max(0, len(lines)-2)]))
			return
		}
	}
	t.Error("no seed fails without it")
}
