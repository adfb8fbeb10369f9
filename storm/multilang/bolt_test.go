package multilang_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/storm"
	"github.com/tine/tine/storm/multilang"
	"github.com/tine/tine/trident/tridenttest"
)

func init() {
	// It emits the text of each tuple.
	roles["quote"] = func([]string) {
		for p, _ := greet(); ; {
			m := p.next()
			p.emit(m, strconv.Quote(string(must(json.Marshal(m.Tuple)))))
			p.ack(m)
		}
	}
	roles["router"] = func(args []string) {
		p, hello := greet()
		m := p.next()
		p.send("\r\n{\n\"command\": \"emit\",\n\"anchors\": %s, \"stream\": \"odd\", \"tuple\": [1]}\r", m.ID)
		went := p.taskIDs()
		p.send(`{"command": "emit", "anchors": [%s], "stream": "aimed", "task": 6, "tuple": [true]}`, m.ID)
		p.send(`{"command": "log", "msg": "take care", "level": 3}`)
		p.send(`{"command": "error", "msg": "not fatal"}`)
		p.send(`{"command": "metrics", "name": "m", "params": 1}`)
		for _, text := range []string{hello.text, m.text, went, args[0], os.Getenv("GREETING"), must(os.Getwd())} {
			p.emit(m, strconv.Quote(text))
		}
		p.ack(m)
		p.next()
	}
	// It holds its tuples until a tick, and then emits their number, anchored to all.
	roles["batcher"] = func([]string) {
		p, _ := greet()
		for held := []heard(nil); ; {
			m := p.next()
			held = append(held, m)
			if m.Comp != "__system" || m.Stream != "__tick" {
				continue
			}
			var ids []string
			for _, m := range held {
				ids = append(ids, string(m.ID))
			}
			p.emit(heard{ID: []byte(strings.Join(ids, ","))}, strconv.Itoa(len(held)-1))
			for _, m := range held {
				p.ack(m)
			}
			held = nil
		}
	}
}

type order struct {
	ID     uint64 `json:"id"`
	Cents  int64
	Weight float64
	Note   *string
	At     time.Time
	Tags   map[string][]int64
	Extra  json.RawMessage
}

func TestAStructIsATuple(t *testing.T) {
	sent := order{
		ID: math.MaxUint64, Cents: math.MinInt64 + 1, Weight: 2, At: time.Unix(0, 1).UTC(),
		Tags: map[string][]int64{"\nend\n": {1<<53 + 1}}, Extra: []byte(`{"n":9007199254740993}`),
	}
	topology := storm.New("typed")
	orders := storm.From(topology, "orders", tridenttest.NewFeed(sent))
	back := collect(topology, "back", storm.AddBolt(topology, "echo", multilang.Bolt[order, order](as("echo")), orders.Shuffle()).Shuffle())
	text := collect(topology, "text", storm.AddBolt(topology, "quote", multilang.Bolt[order, string](as("quote")), orders.Shuffle()).Shuffle())
	drain(t, topology)
	if got := back.list(); !reflect.DeepEqual(got, []order{sent}) {
		t.Errorf("got %+v, want %+v", got, sent)
	}
	wantEqual(t, text.list(), []string{`[18446744073709551615,-9223372036854775807,2.0,null,"1970-01-01T00:00:00.000000001Z",{"\nend\n":[9007199254740993]},{"n":9007199254740993}]`})
}

func TestHandshakeStreamsAndLogs(t *testing.T) {
	const odd, aimed = storm.Named[int]("odd"), storm.Named[bool]("aimed")
	type pair struct {
		Word  string `json:"word,omitempty"`
		Count int
	}
	c := as("router", "$HOME; `id` *")
	c.Conf = []byte(`{"seed": 9007199254740993}`)
	c.Env = append(c.Env, "GREETING=hello")
	c.Dir = t.TempDir()
	topology := storm.New("routes")
	pairs := storm.From(topology, "pairs", tridenttest.NewFeed(pair{"a", 1}))
	router := storm.AddBolt(topology, "router", multilang.Bolt[pair, string](c, multilang.Declare(odd), multilang.Declare(aimed)), pairs.LocalOrShuffle())
	texts := collect(topology, "texts", router.Shuffle())
	odds := collect(topology, "odds", odd.Of(router).All())
	missed := collect(topology, "missed", aimed.Of(router).Direct())
	hit := collect(topology, "hit", aimed.Of(router).Direct())
	log := drain(t, topology)

	wantEqual(t, odds.list(), []int{1})
	wantEqual(t, hit.list(), []bool{true})
	wantEqual(t, missed.list(), nil)
	wantText(t, log, `level=WARN msg="take care" topology=routes component=router`, `level=ERROR msg="not fatal"`)
	got := texts.list()
	wantText(t, got[0], `"topology.name":"routes"`, `"tine.drain":true`, `"seed":9007199254740993`,
		`"taskid":2,"componentid":"router"`, `"6":"hit"`, `"streams":["aimed","default","odd"]`, `"odd":["value"]`,
		`"odd":{"odds":{"type":"ALL"`, `{"pairs":{"default":{"type":"LOCAL_OR_SHUFFLE"`,
		`"source->stream->fields":{"pairs":{"default":["word","Count"]}}`)
	wantEqual(t, got[1:], []string{`{"id":"1","comp":"pairs","stream":"default","task":1,"tuple":["a",1]}`, "[4]", "$HOME; `id` *", "hello", c.Dir})
	if _, err := os.Stat(decode(got[0]).PidDir); !os.IsNotExist(err) {
		t.Errorf("the pid directory is left: %v", err)
	}
}

func TestTicksComeWhileTheCapIsReached(t *testing.T) {
	c := as("batcher")
	c.MaxPending = 4
	topology := storm.New("ticks")
	batcher := storm.AddBolt(topology, "batcher", multilang.Bolt[int, int](c), numbers(topology, 30).Shuffle()).TickEvery(5 * time.Millisecond)
	sizes := collect(topology, "sizes", batcher.Shuffle())
	drain(t, topology)
	total := 0
	for _, size := range sizes.list() {
		total += size
		if size > c.MaxPending {
			t.Errorf("it had %d tuples", size)
		}
	}
	if total != 30 {
		t.Errorf("it got %d tuples", total)
	}
}

func TestAnchorsCarryAFailureBackToTheSpout(t *testing.T) {
	topology := storm.New("anchors")
	echo := storm.AddBolt(topology, "echo", multilang.Bolt[int, int](as("echo")), numbers(topology, 5000).Shuffle()).Parallelism(2)
	got := failEachOnce(topology, echo.Stream)
	drain(t, topology)
	wantEqual(t, distinct(got.list()), upTo(5000))
}

// failEachOnce collects the numbers that come a second time.
func failEachOnce(t *storm.Topology, in storm.Stream[int]) *record[int] {
	got := &record[int]{}
	seen := map[int]bool{}
	storm.AddBasicBolt(t, "picky", func(_ context.Context, n int, _ func(int)) error {
		if !seen[n] {
			seen[n] = true
			return fmt.Errorf("%d is new", n)
		}
		got.add(n)
		return nil
	}, in.Shuffle()).Parallelism(1)
	return got
}
