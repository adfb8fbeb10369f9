package redisstream_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/connecttest"
	"github.com/tine/tine/connect/redisstream"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/state/redis"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestSinkContract(t *testing.T) {
	server := redistest.Start(t)
	connecttest.Sink(t, func(t *testing.T) connecttest.Output[string] {
		server.Do(t, "FLUSHALL")
		return connecttest.Output[string]{
			Sink:    redisstream.ToData(server.URL() + "?stream=out"),
			Visible: func() []string { return contents(t, server, "out") },
		}
	})
}

// hooked is a sink whose flushes a test can hold up, or follow with a crash.
type hooked struct {
	batch.Sink[string]
	around func(flush func() error) error
}

func (h hooked) Open(ctx context.Context, at batch.Outlet) (batch.Writer[string], batch.Commit, error) {
	w, mark, err := h.Sink.Open(ctx, at)
	if err != nil {
		return nil, mark, err
	}
	return hookedWriter{w, w.(batch.Buffer), h.around}, mark, nil
}

type hookedWriter struct {
	batch.Writer[string]
	batch.Buffer
	around func(flush func() error) error
}

// Flush goes ahead when the topology has stopped, as one that is on the wire would.
func (w hookedWriter) Flush(ctx context.Context) error {
	return w.around(func() error { return w.Buffer.Flush(context.WithoutCancel(ctx)) })
}

func TestAWriterThatPausedAndWasReplacedWritesNothing(t *testing.T) {
	server := redistest.Start(t)
	store, err := redis.Open(server.LossyURL())
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	source := redisstream.Data(server.URL() + "?stream=s")
	sink := redisstream.ToData(server.URL() + "?stream=out")
	fill(t, server, 1, 3)

	paused := make(chan struct{})
	resume := make(chan struct{})
	outcome := make(chan error, 1)
	var once sync.Once
	a := start(t.Context(), t, pipe(source, hooked{sink, func(flush func() error) (err error) {
		once.Do(func() {
			close(paused)
			<-resume
			outcome <- flush()
		})
		return errors.New("replaced")
	}}), store)
	<-paused
	fill(t, server, 4, 6)
	must(t, start(t.Context(), t, pipe(source, sink), store, trident.WithDrain()).Wait())
	close(resume)
	wantError(t, <-outcome, batch.ErrTransient, "another writer")
	fill(t, server, 7, 7)
	if err := a.Wait(); err == nil {
		t.Fatal("the first topology ended with no error")
	}
	want(t, contents(t, server, "out"), numbers(1, 6)...)
}

func TestACrashAfterAWriteRepeatsNothing(t *testing.T) {
	server := redistest.Start(t)
	store := newStore(t)
	feed := tridenttest.NewFeed(numbers(1, 3)...)
	sink := redisstream.ToData(server.URL() + "?stream=out")
	ctx, crash := context.WithCancel(t.Context())
	defer crash()
	h, err := trident.Start(ctx, pipe(feed, hooked{sink, func(flush func() error) error {
		defer crash()
		return errors.Join(flush(), context.Canceled)
	}}), store, trident.WithLogger(logger(t)))
	if err == nil {
		_ = h.Wait() // It has crashed.
	}
	want(t, contents(t, server, "out"), numbers(1, 3)...)
	feed.Add("4")
	must(t, start(t.Context(), t, pipe(feed, sink), store, trident.WithDrain()).Wait())
	want(t, contents(t, server, "out"), numbers(1, 4)...)
}

func TestRowsOfAFailedFlushArriveOnce(t *testing.T) {
	server := redistest.Start(t, "--maxmemory", "1")
	feed := tridenttest.NewFeed(numbers(1, 100)...)
	h := start(t.Context(), t, pipe(feed, redisstream.ToData(server.URL()+"?stream=out")), newStore(t))
	awaitTrouble(t, h, "out of memory")
	want(t, contents(t, server, "out"))
	server.Do(t, "CONFIG", "SET", "maxmemory", "0")
	must(t, h.CatchUp(t.Context()))
	want(t, contents(t, server, "out"), numbers(1, 100)...)
}

func TestTheSinkOutlastsItsServer(t *testing.T) {
	server := redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always")
	all := numbers(1, 20000)
	flushes := 0
	sink := hooked{redisstream.ToData(server.URL() + "?stream=out"), func(flush func() error) error {
		flushes++
		if flushes == 2 {
			server.Kill()
		}
		return flush()
	}}
	feed := tridenttest.NewFeed(all[:10]...)
	h := start(t.Context(), t, pipe(feed, sink), newStore(t))
	must(t, h.CatchUp(t.Context()))
	feed.Add(all[10:]...)
	caughtUp := make(chan error)
	go func() { caughtUp <- h.CatchUp(t.Context()) }()
	awaitTrouble(t, h, server.Addr())
	must(t, server.Restart())
	must(t, <-caughtUp)
	want(t, contents(t, server, "out"), all...)
}

func TestRecordsThatCannotBeEntriesAreRefused(t *testing.T) {
	server := redistest.Start(t)
	sink := redisstream.To(server.URL()+"?stream=out", func(record string) ([]redisstream.Field, error) {
		fields := make([]redisstream.Field, map[string]int{"one": 1, "most": 1000, "too many": 1001}[record])
		if record == "bad" {
			return nil, errors.New("it is bad")
		}
		for i := range fields {
			fields[i] = redisstream.Field{Name: "data", Value: record}
		}
		return fields, nil
	})
	topology := pipe(tridenttest.NewFeed("one", "bad", "none", "most", "too many"), sink)
	letters := tridenttest.NewSink[string]()
	trident.Map(topology.DeadLetters(), func(l trident.DeadLetter) string { return l.Record }).To("dead", letters)
	tridenttest.Start(t, topology)
	want(t, contents(t, server, "out"), "one", "most")
	want(t, letters.Records(), "bad", "none", "too many")
}

func write(t *testing.T, url string, texts ...string) error {
	w, mark, err := redisstream.ToData(url).Open(t.Context(), batch.Outlet{Topology: "t", Sink: "s"})
	if err != nil {
		return err
	}
	defer w.Close()
	out := batch.Output[string]{Delivery: batch.Delivery{After: mark, Commit: batch.Commit{TxID: mark.TxID + 1}}, Records: texts}
	for i := range texts {
		out.Numbers = append(out.Numbers, i)
	}
	must(t, w.Write(t.Context(), out))
	return w.(batch.Buffer).Flush(t.Context())
}

func TestAWrongSinkWritesNothing(t *testing.T) {
	server := redistest.Start(t)
	server.Do(t, "SET", "text", "x")
	server.Do(t, "SET", "tine:mark:{edited}:t:s", "12")
	server.Do(t, "ACL", "SETUSER", "noset", "on", ">secret", "~*", "+@all", "-set")
	server.Do(t, "ACL", "SETUSER", "noadd", "on", ">secret", "~*", "+@all", "-xadd")
	for url, phrase := range map[string]string{
		server.URL() + "?stream=a&stream=b":                   "just one stream",
		server.URL() + "?stream=a}":                           "closes no hash tag",
		server.URL() + "?stream=text":                         "not a stream",
		"redis://noset:secret@" + server.Addr() + "?stream=a": "+set",
		"redis://noadd:secret@" + server.Addr() + "?stream=a": "+xadd",
	} {
		wantError(t, write(t, url, "x"), batch.ErrInvalid, phrase)
	}
	wantError(t, write(t, server.URL()+"?stream=edited", "x"), batch.ErrCorrupt, "not as Tine wrote it")
	if keys := server.Do(t, "KEYS", "*"); len(strings.Fields(keys)) != 2 {
		t.Fatalf("the keys are %s", keys)
	}
}

func TestAPanicOfTheUsersFunctionBlamesItsRecord(t *testing.T) {
	server := redistest.Start(t)
	add(t, server, "s", "a:b", "c", "d:", "e:f")
	source := redisstream.From(server.URL()+"?stream=s", func(e redisstream.Entry) (string, error) {
		return strings.Split(e.Fields[0].Value, ":")[1], nil
	})
	sink := redisstream.To(server.URL()+"?stream=out", func(record string) ([]redisstream.Field, error) {
		return []redisstream.Field{{Name: "data", Value: string(record[0])}}, nil
	})
	topology := pipe(source, sink)
	letters := tridenttest.NewSink[string]()
	trident.Map(topology.DeadLetters(), func(l trident.DeadLetter) string { return l.Place }).To("dead", letters)
	tridenttest.Start(t, topology)
	want(t, contents(t, server, "out"), "b", "f")
	want(t, letters.Records(), "s:2", "")
}
