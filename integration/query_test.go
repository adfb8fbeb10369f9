//go:build unix

package integration

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

var servingAt = regexp.MustCompile(`serving queries http=(\S+) grpc=(\S+)\n`)

// serve starts a program on free ports. The workspace that it returns points tine to it.
func (w workspace) serve(program string, args ...string) (p *process, httpAddress string, client workspace) {
	w.t.Helper()
	p = w.start(program, append(args, "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0")...)
	p.awaitLog("serving queries")
	at := servingAt.FindStringSubmatch(p.stderr.String())
	return p, at[1], w.with("TINE_GRPC=" + at[2])
}

func (w workspace) fetch(url string) string {
	w.t.Helper()
	resp, err := http.Get(url)
	w.must(err)
	body, err := io.ReadAll(resp.Body)
	w.must(err)
	w.must(resp.Body.Close())
	return string(body)
}

func (w workspace) fetches(url, want string) {
	w.t.Helper()
	if body := w.fetch(url); body != want+"\n" {
		w.t.Fatalf("%s gave %s, want %s", url, body, want)
	}
}

// answers says if a reply lacks some text.
func (w workspace) answers(url, part string) error {
	if body := w.fetch(url); !strings.Contains(body, part) {
		return fmt.Errorf("%s gave %s, want %s in it", url, body, part)
	}
	return nil
}

func TestExamplesAnswerQueries(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("words.txt", "the sea the sky\n")
	w.write("spend.csv", "ada,300\nbob,5\nada,400\n")

	_, address, _ := w.serve("wordcount", "--input", "words.txt")
	w.fetches("http://"+address+"/drpc/words/the%20sea%20whale?at_least=1", `{"txid":1,"result":3}`)
	_, address, _ = w.serve("spend", "--input", "spend.csv")
	w.fetches("http://"+address+"/drpc/total/ada?at_least=1", `{"txid":1,"result":700}`)
	w.fetches("http://"+address+"/drpc/total/nobody", `{"txid":1,"result":0}`)
	_, address, _ = w.serve("reach")
	for link, reach := range map[string]string{"tides": "7", "knots": "4", "fog": "0", "unknown": "0"} {
		w.fetches("http://"+address+"/drpc/reach/example.com/"+link, `{"txid":0,"result":`+reach+`}`)
	}
}

func TestTineQueriesAndWatches(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("a.txt", "the sea the sky\n")
	server, _, w := w.serve("wordcount", "--input", "a.txt")

	w.run("tine", "query", "--at-least", "1", "words", "the", "sea").exits(0).prints(`{"txid":1,"result":3}` + "\n")
	w.run("tine", "query").exits(0).shows(`"queries":["words"]`)
	w.run("tine", "query", "--table", "counts", "sky", "whale").exits(0).shows(`[1,null]`)
	w.run("tine", "query", "--table", "counts", "--prefix", "t").exits(0).shows(`[{"key":"the","value":2}]`)
	w.run("tine", "query", "wrods").exits(1).says(`the queries are ["words"]`)
	w.run("tine", "watch").exits(2)

	result, changes := w.start("tine", "watch", "words", "the"), w.start("tine", "watch", "--table", "counts")
	result.awaitOutput(`{"txid":1,"result":2}`)
	changes.awaitOutput(`{"txid":1,"result":[]}`)
	w.append("a.txt", "the\n")
	result.awaitOutput(`"result":3}`)
	changes.awaitOutput(`[{"key":"the","value":3}]`)

	result.signal(syscall.SIGINT)
	result.wait().exits(0)
	server.signal(syscall.SIGTERM)
	server.wait().exits(0)
	changes.wait().exits(1).says("the topology has stopped")
}

func TestServersAreSafeByDefault(t *testing.T) {
	t.Parallel()
	const secret = "a-secret-that-is-long-enough"
	w := newWorkspace(t)
	w.run("reach", "--http", "0.0.0.0:0").exits(2).says("other machines can reach", "--insecure")
	w.run("reach", "--tls-client-ca", "ca.pem").exits(2).says("--tls-cert")
	w.lacks(".tine")

	server, address, client := w.with("TINE_TOKEN=" + secret + "\n").serve("reach")
	client.run("tine", "query").exits(0)
	client.with("TINE_TOKEN=wrong-"+secret).run("tine", "query").exits(1).says("token is missing or wrong")
	w.run("reach", "--name", "second", "--http", address).exits(1).says("address already in use", "--http")

	server.signal(syscall.SIGTERM)
	for _, r := range []result{server.wait().exits(0), client.run("reach", "--help"), client.run("tine", "query", "--help")} {
		if strings.Contains(r.stdout+r.stderr, secret) {
			t.Errorf("the token shows in %v", r)
		}
	}
}

func TestDrainOpensNoPort(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t).with("TINE_HTTP=", "TINE_GRPC=")
	w.write("a.txt", "the\n")
	if r := w.drain("wordcount").exits(0); strings.Contains(r.stderr, "serving") {
		t.Error(r)
	}
}
