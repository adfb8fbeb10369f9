//go:build unix

package integration

import (
	"encoding/json"
	"maps"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tine/tine/internal/etcdtest"
	"github.com/tine/tine/internal/redistest"
)

const tallyInput = "ada,1\nalan,2\nbob,3\n,4\n-1,5\n"

func tallySums() table { return table{"ada": 1, "alan": 2, "bob": 3, "": 4, "-1": 5} }

// tally is that program while it runs. Its workspace has no TINE_GRPC that leads to it.
type tally struct {
	workspace
	server *process
	grpc   string
}

// startTally returns once the program has committed its input.
func startTally(w workspace, input string, args ...string) tally {
	w.t.Helper()
	w.write("a.txt", input)
	w.drain("tally", args...).exits(0)
	server, _, _ := w.serve("tally", append(args, "--input", "*.txt")...)
	p := tally{w, server, servingAt.FindStringSubmatch(server.stderr.String())[2]}
	p.run("tine", "query", "--grpc", p.grpc).exits(0)
	return p
}

func (p tally) stop() {
	p.t.Helper()
	p.server.signal(syscall.SIGTERM)
	p.server.wait().exits(0)
}

// serves checks the sums through the running topology, and so also that it still runs.
func (p tally) serves(want table) {
	p.t.Helper()
	r := p.run("tine", "query", "--table", "sums", "--grpc", p.grpc).exits(0)
	var page struct{ Result []json.RawMessage }
	p.must(json.Unmarshal([]byte(r.stdout), &page))
	r.stdout = ""
	for _, row := range page.Result {
		r.stdout += string(row) + "\n"
	}
	if got := r.table(); !maps.Equal(got, want) {
		p.t.Fatalf("the sums are %v, want %v", got, want)
	}
}

// erase deletes from the table "sums" without asking.
func (w workspace) erase(args ...string) result {
	w.t.Helper()
	return w.state(append([]string{"delete", "--table", "sums", "--yes"}, args...)...)
}

// onEachStore runs a test with a --state of each kind.
func onEachStore(t *testing.T, test func(t *testing.T, store string)) {
	t.Parallel()
	t.Run("file", func(t *testing.T) { test(t, "state.db") })
	t.Run("redis", func(t *testing.T) { test(t, redistest.Start(t).LossyURL()) })
}

func TestDeleteFromARunningTopology(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		p := startTally(newWorkspace(t), tallyInput, "--state", store)
		p.state("delete", "--table", "sums", "--key", "bob", "--grpc", p.grpc).exits(2).
			says(`erases the key "bob" from table sums of topology tally at `+p.grpc, "add --yes")
		p.erase("--key", "bob", "--grpc", p.grpc, "--topology", "other").exits(1).says(`runs topology "tally", and not "other"`)
		p.state("delete", "--table", "sum", "--key", "bob", "--grpc", p.grpc, "-y").exits(1).says(`no table "sum"`)
		p.serves(tallySums())

		p.erase("--key", "bob", "--grpc", p.grpc).exits(0).shows("erased 1 row and 0 timers from table sums of topology tally, at txid")
		p.erase("--key", "bob", "--grpc", p.grpc).exits(0).shows("nothing to erase", `"bob"`)
		p.erase("--prefix", "a", "--grpc", p.grpc, "--state", store).exits(0).shows("erased 2 rows")
		p.with("TINE_STATE="+store, "TINE_GRPC="+p.grpc).erase("--key", "", "--json").exits(0).
			shows(`{"topology":"tally","store":"`, `"rows":1,"timers":0,"waits":false}`)
		p.state("delete", "--table", "lines", "--key=-1", "--grpc", p.grpc, "-y").exits(0).shows("erased 1 row")
		p.serves(table{"-1": 5})
		p.stop()
		p.holds("sums", table{"-1": 5}, "--state", store)
		p.state("check", "--state", store).exits(0)
	})
}

func TestDeleteFromAStoppedTopology(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		w := newWorkspace(t).with("TINE_STATE=" + store)
		w.write("a.txt", tallyInput)
		w.drain("tally").exits(0)
		asked := w.state("delete", "--table", "sums", "--prefix", "a").exits(2).says(`the keys that begin with "a"`, "add --yes")
		w.holds("sums", tallySums())

		erased := w.erase("--prefix", "a").exits(0).shows("erased 2 rows")
		if store != "state.db" {
			asked.says("If the topology is running, this stops it.")
			erased.says("If topology tally was running, this has stopped it")
		}
		w.erase("--key=").exits(0).shows("erased 1 row")
		w.erase("--key", "nobody").exits(0).shows("nothing to erase")
		w.holds("sums", table{"bob": 3, "-1": 5})

		w.state("delete", "--table", "lines", "--key", "bob", "-y").exits(0).shows("nothing is erased yet", "when it next starts")
		w.state("delete", "--table", "lines", "--prefix", "a", "-y", "--json").exits(0).shows(`"waits":true`)
		w.append("a.txt", "ada,10\n")
		w.drain("tally").exits(0)
		w.holds("lines", table{"ada": 1, "": 1, "-1": 1})
		w.holds("sums", table{"ada": 10, "bob": 3, "-1": 5})
		w.state("check").exits(0)
	})
}

func TestDeleteMistakeChangesNothing(t *testing.T) {
	t.Parallel()
	w, _ := counted(t)
	w.refuses(w.state, []mistake{
		{"delete --key a -y", 2, "--table"},
		{"delete --table counts -y", 2, "either --key or --prefix"},
		{"delete --table counts --key a --prefix a -y", 2, "either --key or --prefix"},
		{"delete --table counts --prefix= -y", 2, "would erase every key"},
		{"delete --table counts --key \xff -y", 2, "must be UTF-8"},
		{"delete --table count --key a -y", 1, `has ["counts"]`},
		{"delete --table counts --key a -y --state typo.db", 1, "no state file typo.db"},
		{"delete --table counts --key a -y --state .tine/wordcount.db --topology spend", 1, `has ["wordcount"]`},
		{"delete --table counts --key a -y --grpc 127.0.0.1:" + redistest.FreePort(), 1, "cannot reach a topology"},
	})
	w.lacks("typo.db")
}

func TestDeleteFindsOnlyTheOwnerOfAFile(t *testing.T) {
	t.Parallel()
	const file = ".tine/tally.db"
	p, twin := startTally(newWorkspace(t), tallyInput), startTally(newWorkspace(t), tallyInput)
	p.erase("--key", "bob").exits(1).says("is in use by another process", "--grpc")
	p.erase("--key", "bob", "--state", file, "--grpc", twin.grpc).exits(1).says("is in use", "on another store")
	p.with("TINE_GRPC="+twin.grpc).erase("--key", "bob").exits(1).says("on another store")

	// The twin's path now leads nowhere, as when it is in a container, and then to the first file.
	p.must(os.Rename(twin.path(file), twin.path("moved.db")))
	p.erase("--key", "bob", "--state", file, "--grpc", twin.grpc).exits(1).says("on another store")
	p.must(os.Symlink(p.path(file), twin.path(file)))
	p.erase("--key", "bob", "--state", file, "--grpc", twin.grpc).exits(1).says("on another store")
	p.serves(tallySums())
	twin.serves(tallySums())

	twin.erase("--prefix", "a", "--state", "moved.db", "--grpc", twin.grpc).exits(0)
	p.with("TINE_GRPC="+p.grpc).erase("--key", "bob").exits(0)
	p.stop()
	p.erase("--key", "", "--state", file, "--grpc", twin.grpc).exits(0)
	p.with("TINE_STATE="+file).erase("--key=-1", "--grpc", twin.grpc).exits(0)
	p.holds("sums", table{"ada": 1, "alan": 2, "-1": 5})
	twin.serves(table{"bob": 3, "": 4})
}

func TestDeleteFindsOnlyTheLeaderOfARedisStore(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store, other := server.LossyURL(), server.URL()+"/1?loss=ok"
	p, twin := startTally(newWorkspace(t), tallyInput, "--state", store), startTally(newWorkspace(t), tallyInput, "--state", other)
	p.erase("--key", "bob", "--state", store, "--grpc", twin.grpc).exits(1).says("on another store", "--grpc off")
	p.with("TINE_GRPC="+twin.grpc).erase("--key", "bob", "--state", store).exits(1).says("on another store")
	p.erase("--key", "bob", "--state", store, "--grpc", "127.0.0.1:"+redistest.FreePort()).exits(1).says("cannot reach a topology")
	p.serves(tallySums())

	p.erase("--prefix", "a", "--state", server.URL()+"/0?loss=ok&dial_timeout=9s", "--grpc", p.grpc).exits(0).shows("erased 2 rows")
	p.serves(table{"bob": 3, "": 4, "-1": 5})
	p.erase("--key", "bob", "--state", store, "--grpc", "off").exits(0).says("this has stopped it")
	p.holds("sums", table{"": 4, "-1": 5}, "--state", store)
	twin.serves(tallySums())
}

func TestDeleteThroughEtcd(t *testing.T) {
	t.Parallel()
	server, registry := redistest.Start(t), etcdtest.Start(t).URL()
	store, other := server.LossyURL(), server.URL()+"/1?loss=ok"
	stopped := newWorkspace(t)
	stopped.write("a.txt", tallyInput)
	stopped.drain("tally", "--state", other).exits(0)
	stopped.erase("--key", "ada", "--state", other, "--etcd", registry).exits(0).says("this has stopped it")

	w := newWorkspace(t)
	w.write("a.txt", tallyInput)
	w.drain("tally", "--state", store).exits(0)
	worker, _, client := w.serve("tally", "--input", "*.txt", "--state", store, "--etcd", registry)
	client.run("tine", "query", "--table", "sums", "bob").exits(0).shows("[3]")
	w.erase("--key", "bob", "--etcd", registry).exits(0).shows("erased 1 row")
	w.erase("--prefix", "a", "--state", store, "--etcd", registry).exits(0).shows("erased 2 rows")
	w.erase("--key", "", "--state", other, "--etcd", registry).exits(0).says("this has stopped it")
	w.run("tine", "stop", "--etcd", registry).exits(0)
	worker.wait().exits(0)
	w.holds("sums", table{"": 4, "-1": 5}, "--state", store)
	w.holds("sums", table{"alan": 2, "bob": 3, "-1": 5}, "--state", other)
}

func TestMaintenanceNeedsTheFullToken(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		w := newWorkspace(t).with("TINE_STATE="+store, "TINE_TOKEN="+fullToken, "TINE_READ_TOKEN="+readToken)
		p := startTally(w, tallyInput+"bob,x\n")
		owner := p.with("TINE_GRPC=" + p.grpc)
		reader := owner.with("TINE_TOKEN=" + readToken)
		for _, command := range []string{"state delete --table sums --key bob -y", "letters redrive", "letters discard -y"} {
			reader.run("tine", strings.Fields(command)...).exits(1).says("this token may only read")
			owner.with("TINE_TOKEN=").run("tine", strings.Fields(command)...).exits(1).says("the token is missing or wrong")
		}
		reader.letters("list").exits(0).shows("bob,x")
		p.serves(tallySums())
		owner.erase("--key", "bob").exits(0).shows("erased 1 row")
	})
}
