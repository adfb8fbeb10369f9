//go:build unix

package integration

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc"
	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/query"
)

// relay is the program of that name, between a source and every sink.
type relay struct {
	workspace
	*rand.Rand
	redis  *redistest.Server
	broker *kafkatest.Broker
	// send adds lines to the source. Those for an inbox wait in unsent.
	send   func(lines []string)
	unsent [][]string
	sinks  map[string]func() []string

	lines  []string
	counts table
}

var relaySources = []string{"inbox", "redis", "kafka"}

func newRelay(w workspace, source string, broker *kafkatest.Broker) *relay {
	t, seed := w.t, cmp.Or(*seedFlag, rand.Uint64())
	t.Logf("-seed %d", seed)
	r := &relay{Rand: rand.New(rand.NewPCG(seed, 0)), redis: redistest.Start(t), broker: broker, counts: table{}}
	out := broker.NewTopic(t, 2)
	r.workspace = w.with("RELAY_REDIS="+r.redis.URL()+"?stream=out", "RELAY_KAFKA="+out.URL)
	r.sinks = map[string]func() []string{"files": r.filed, "redis": r.streamed, "kafka": out.Values}
	switch source {
	case "inbox":
		r.workspace, r.send = r.with("RELAY_INBOX=1"), func(lines []string) { r.unsent = slices.AppendSeq(r.unsent, slices.Chunk(lines, 20)) }
	case "redis":
		r.workspace = r.with("TINE_INPUT=" + r.redis.URL() + "/0?stream=a&stream=b&stream=c")
		r.send = func(lines []string) {
			pipe := r.redis.Client.Pipeline()
			for i, line := range lines {
				pipe.Do(t.Context(), "XADD", "abc"[i%3:][:1], "*", "data", line)
			}
			_, err := pipe.Exec(t.Context())
			r.must(err)
		}
	case "kafka":
		in := broker.NewTopic(t, 3)
		r.workspace = r.with("TINE_INPUT=" + in.URL)
		r.send = func(lines []string) {
			for p := range 3 {
				in.Add(p, lines[p*len(lines)/3:(p+1)*len(lines)/3]...)
			}
		}
	}
	return r
}

func (r *relay) feed(n int) {
	for range n {
		r.lines = append(r.lines, fmt.Sprint(len(r.lines), " ", wordsLine(r.Rand, r.counts)))
	}
	r.send(r.lines[len(r.lines)-n:])
}

// post sends what waits for the inbox, as an agent would, until a request fails.
func (r *relay) post(address string) {
	for ; len(r.unsent) > 0; r.unsent = r.unsent[1:] {
		req, _ := http.NewRequestWithContext(r.t.Context(), http.MethodPost, address+"/inbox/lines", strings.NewReader(strings.Join(r.unsent[0], "\n")))
		req.Header.Set("Idempotency-Key", r.unsent[0][0])
		resp, err := http.DefaultClient.Do(req)
		if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
			return
		}
	}
}

func (r *relay) filed() (lines []string) {
	paths, _ := filepath.Glob(r.path("out/*.txt"))
	for _, path := range paths {
		lines = append(lines, strings.Split(strings.TrimSuffix(r.read("out/"+filepath.Base(path)), "\n"), "\n")...)
	}
	return lines
}

func (r *relay) streamed() (lines []string) {
	entries, err := r.redis.Client.XRange(r.t.Context(), "out", "-", "+").Result()
	r.must(err)
	for _, e := range entries {
		lines = append(lines, e.Values["data"].(string))
	}
	return lines
}

// survivesKills kills each run a moment after a commit of its own, while it has input left.
func (r *relay) survivesKills(kills int) {
	var txid batch.TxID
	for range kills {
		r.feed(300)
		p := r.start("relay", "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0", "--batch-size", fmt.Sprint(1+r.IntN(20)))
		p.awaitLog("serving queries")
		at, posted := servingAt.FindStringSubmatch(p.stderr.String()), make(chan struct{})
		go func() {
			defer close(posted)
			r.post("http://" + at[1])
		}()
		txid = r.commitsAfter(at[2], txid)
		time.Sleep(time.Duration(r.IntN(1<<r.IntN(9))) * time.Millisecond)
		p.signal(syscall.SIGKILL)
		p.wait().exits(killed)
		<-posted
	}
	p, address, _ := r.serve("relay")
	r.post("http://" + address)
	p.signal(syscall.SIGTERM)
	p.wait().exits(0)
	r.run("relay", "--drain").exits(0)
	r.isExact()
}

func (r *relay) commitsAfter(address string, txid batch.TxID) batch.TxID {
	client, err := drpc.Dial(address, drpc.Credentials{})
	r.must(err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	answer, err := client.Ask(ctx, query.Request{AtLeast: txid + 2})
	r.must(err)
	return answer.TxID
}

func (r *relay) isExact() {
	r.t.Helper()
	r.holds("counts", r.counts)
	want := slices.Sorted(slices.Values(r.lines))
	for name, read := range r.sinks {
		r.eventually("sink "+name+" has each line once", func() error {
			got := slices.Sorted(slices.Values(read()))
			if len(got) >= len(want) && !slices.Equal(got, want) {
				r.t.Fatalf("sink %s has %d lines, which are not the %d that were sent", name, len(got), len(want))
			}
			if len(got) < len(want) { // Kafka shows a transaction a moment after its commit.
				return fmt.Errorf("it has %d of %d", len(got), len(want))
			}
			return nil
		})
	}
}

// survivesInACluster freezes the leader past its lease, and kills a follower.
func (r *relay) survivesInACluster(t *testing.T) {
	c := newCluster(t)
	c.program, c.workspace = "relay", c.with(r.env...)
	c.dir, r.workspace = r.dir, r.with("TINE_STATE="+c.redis.LossyURL())
	c.meanwhile = func() {
		r.feed(12)
		r.post(c.workers[len(c.workers)-1].http)
	}
	for range 3 {
		c.add()
	}
	leader, _ := c.settles()
	c.exclude(leader).signal(syscall.SIGSTOP)
	_, follower := c.settles()
	leader.signal(syscall.SIGCONT)
	c.include(leader)
	c.settles()
	c.exclude(follower).signal(syscall.SIGKILL)
	c.settles()
	r.post(leader.http)
	c.run("tine", "stop").exits(0)
	r.run("relay", "--drain").exits(0)
	r.isExact()
}
