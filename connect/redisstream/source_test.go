package redisstream_test

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/connecttest"
	"github.com/tine/tine/connect/redisstream"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestSourceContract(t *testing.T) {
	server := redistest.Start(t)
	connecttest.Source(t, func(t *testing.T) connecttest.Input[string] {
		server.Do(t, "FLUSHALL")
		return connecttest.Input[string]{
			Source:     redisstream.Data(server.URL() + "?stream=s0&stream=s1&stream=s2"),
			Partitions: 3,
			Add:        func(partition int, texts []string) { add(t, server, fmt.Sprint("s", partition), texts...) },
		}
	})
}

func TestEntriesKeepTheirFields(t *testing.T) {
	server := redistest.Start(t)
	server.Do(t, "XADD", "a b&c", "5-18446744073709551615", "z", "1", "a", "\xff\x00", "z", "")
	for _, protocol := range []string{"2", "3"} {
		topology := trident.New("entries")
		out := tridenttest.NewSink[string]()
		entries := trident.From(topology, "in", redisstream.Entries(server.URL()+"/0?stream=a+b%26c&protocol="+protocol))
		trident.Map(entries, func(e redisstream.Entry) string { return e.Stream + ": " + e.String() }).To("out", out)
		tridenttest.Start(t, topology).Restart()
		want(t, out.Records(), `a b&c: 5-18446744073709551615 "z" "1" "a" "\xff\x00" "z" ""`)
	}
}

func TestAnEntryThatDoesNotDecodeIsABadRecord(t *testing.T) {
	server := redistest.Start(t)
	fill(t, server, 1, 1)
	server.Do(t, "XADD", "s", "2-0", "date", "x")
	fill(t, server, 3, 3)
	source := redisstream.Data(server.URL() + "?stream=s")
	out := tridenttest.NewSink[string]()
	wantError(t, drain(t, source, out, newStore(t)), batch.ErrBadRecord, `entry 2-0: it has no field "data"`)

	topology := pipe(source, out)
	letters := tridenttest.NewSink[trident.DeadLetter]()
	topology.DeadLetters().To("dead", letters)
	tridenttest.Start(t, topology)
	want(t, out.Records(), "1", "3")
	if got := letters.Records(); len(got) != 1 || got[0].Place != "s:2" || got[0].Record != `2-0 "date" "x"` {
		t.Fatalf("dead letters: %+v", got)
	}
}

func TestADecoderThatIsDownIsRetried(t *testing.T) {
	server := redistest.Start(t)
	fill(t, server, 1, 2)
	var healed atomic.Bool
	source := redisstream.From(server.URL()+"?stream=s", func(e redisstream.Entry) (string, error) {
		if !healed.Swap(true) {
			return "", trident.Transient(errors.New("the schema registry is down"))
		}
		return e.ID, nil
	})
	out := tridenttest.NewSink[string]()
	must(t, drain(t, source, out, newStore(t)))
	want(t, out.Records(), "1-0", "2-0")
}

func TestAStreamThatIsLeftOutResumesWhenItReturns(t *testing.T) {
	server := redistest.Start(t)
	store := newStore(t)
	out := tridenttest.NewSink[string]()
	for round, streams := range []string{"stream=a&stream=b", "stream=a", "stream=b&stream=a"} {
		add(t, server, "a", fmt.Sprint("a", round))
		add(t, server, "b", fmt.Sprint("b", round))
		must(t, drain(t, redisstream.Data(server.URL()+"?"+streams), out, store))
	}
	want(t, slices.Sorted(slices.Values(out.Records())), "a0", "a1", "a2", "b0", "b1", "b2")
}

func TestABusyStreamHoldsUpNoOther(t *testing.T) {
	server := redistest.Start(t)
	add(t, server, "a", numbers(1, 100)...)
	add(t, server, "b", "quiet")
	d := drive(t, redisstream.Data(server.URL()+"?stream=a&stream=b"))
	if got := d.read(10); !slices.Contains(got, "quiet") || d.cut.Lag != 91 || d.cut.Backlog == 0 {
		t.Fatalf("read %q with a lag of %d and a backlog of %d", got, d.cut.Lag, d.cut.Backlog)
	}
	d.read(100)
	if d.cut.Lag != 0 {
		t.Fatalf("a lag of %d at the end", d.cut.Lag)
	}
}

func TestLargeEntriesComeInSmallPages(t *testing.T) {
	server := redistest.Start(t)
	add(t, server, "s", slices.Repeat([]string{strings.Repeat("x", 400<<10)}, 20)...)
	r, err := redisstream.Data(server.URL()+"?stream=s").Open(t.Context(), batch.Resume{Drain: true, Logger: logger(t)})
	must(t, err)
	defer r.Close()
	records := 0
	_, err = r.Read(t.Context(), batch.Limit{Records: 1000, Bytes: 2 << 20}, func(b batch.Block[string]) error {
		records += b.Len
		return nil
	})
	if err != nil || records < 5 || records > 6 {
		t.Fatalf("2 MiB held %d records of 400 KiB: %v", records, err)
	}
}

func TestIdleStreamsAreWaitedOn(t *testing.T) {
	server := redistest.Start(t)
	out := tridenttest.NewSink[string]()
	url := server.URL() + "?stream=" + strings.Join(numbers(1, 256), "&stream=")
	h, err := trident.Start(t.Context(), pipe(redisstream.Data(url), out), newStore(t), trident.WithLogger(slog.New(slog.DiscardHandler)))
	must(t, err)
	server.Await(t, "blocked_clients:256", "INFO", "clients")
	add(t, server, "200", "late")
	eventually(t, "the record", func() bool { return len(out.Records()) == 1 })
	must(t, h.Close())
	server.Await(t, "blocked_clients:0", "INFO", "clients")
}

func TestTheTopologyWaitsForItsServer(t *testing.T) {
	server := redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always")
	out := tridenttest.NewSink[string]()
	fill(t, server, 1, 2)
	server.Kill()
	h := start(t.Context(), t, pipe(redisstream.Data(server.URL()+"?stream=s"), out), newStore(t))
	for _, next := range []int{3, 4} {
		awaitTrouble(t, h, server.Addr())
		must(t, server.Restart())
		fill(t, server, next, next)
		eventually(t, "the records", func() bool { return len(out.Records()) >= next })
		server.Kill()
	}
	want(t, out.Records(), numbers(1, 4)...)
}

func TestTrimsOnlyWhatHasCommitted(t *testing.T) {
	server := redistest.Start(t)
	add(t, server, "s", numbers(1, 30000)...)
	d := drive(t, redisstream.Data(server.URL()+"?stream=s").TrimAfter(8*time.Millisecond))
	d.read(25050)
	committed := d.cut.Committed
	d.read(10)
	committed()
	eventually(t, "the trim", func() bool { return server.Do(t, "XLEN", "s") == "4951" })
	want(t, d.read(30000), numbers(25061, 30000)...)
	want(t, contents(t, server, "s"), numbers(25050, 30000)...)
}

func TestTrimsWaitForTheirDelay(t *testing.T) {
	server := redistest.Start(t)
	fill(t, server, 1, 5)
	store := newStore(t)
	out := tridenttest.NewSink[string]()
	source := redisstream.Data(server.URL() + "?stream=s")
	must(t, drain(t, source.TrimAfter(time.Hour), out, store))
	must(t, drain(t, source.TrimAfter(time.Hour), out, store))
	want(t, contents(t, server, "s"), numbers(1, 5)...)

	start(t.Context(), t, pipe(source.TrimAfter(time.Millisecond), out), store)
	for last := 5; last < 8; last++ {
		eventually(t, "the trim", func() bool { return slices.Equal(contents(t, server, "s"), []string{strconv.Itoa(last)}) })
		fill(t, server, last+1, last+1)
	}
}

func TestWrongSetUpsAreRefused(t *testing.T) {
	server := redistest.Start(t)
	server.Do(t, "SET", "text", "x")
	fill(t, server, 1, 1)
	server.Do(t, "ACL", "SETUSER", "u", "on", ">secret", "~*", "+@all", "-xinfo")
	for url, phrase := range map[string]string{
		server.URL():                  "?stream=NAME",
		server.URL() + "?stream=":     "?stream=NAME",
		server.URL() + "?stream=typo": "nothing to drain",
		server.URL() + "?stream=text": "not a stream",
		server.URL() + "?stream=" + strings.Join(numbers(1, 257), "&stream="): "at most 256",
		server.URL() + "?stream=s&password=a&secret":                          "percent-encode",
		"redis://:secret/@" + server.Addr() + "?stream=s":                     "percent-encoded",
		"redis://u:secret2@" + server.Addr() + "?stream=s":                    "WRONGPASS",
		"redis://u:secret@" + server.Addr() + "?stream=s":                     "+xinfo",
	} {
		_, err := redisstream.Data(url).Open(t.Context(), batch.Resume{Drain: true, Logger: logger(t)})
		wantError(t, err, batch.ErrInvalid, phrase)
	}
	_, err := redisstream.Data(server.URL()+"?stream=s").TrimAfter(0).Open(t.Context(), batch.Resume{})
	wantError(t, err, batch.ErrInvalid, "above zero")
}

func TestAFullServerIsReadAndTrimmed(t *testing.T) {
	server := redistest.Start(t)
	out := tridenttest.NewSink[string]()
	fill(t, server, 1, 5)
	server.Do(t, "CONFIG", "SET", "maxmemory", "1")
	start(t.Context(), t, pipe(redisstream.Data(server.URL()+"?stream=s").TrimAfter(time.Millisecond), out), newStore(t))
	eventually(t, "the trim", func() bool { return server.Do(t, "XLEN", "s") == "1" })
}
