//go:build unix

package trident_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tine/tine/connect/generate"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state/redis"
	"github.com/tine/tine/trident"
)

// With this time-out, a wait of a second counts as being stuck.
var impatient = trident.WithBatchTimeout(2 * time.Second)

func ticking() (*trident.Topology, trident.Stream[int]) {
	topology := trident.New("test")
	return topology, trident.From(topology, "in", generate.Records(func(n int64) int { return int(n) }).PerSecond(200))
}

func diagnosed(t *testing.T, h *trident.Handle, level query.Level, pattern string) (status query.Status) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("the diagnosis was %+v", status.Diagnosis)
		}
	}()
	eventually(t, "the diagnosis is "+pattern, func() bool {
		status, _ = h.Status(t.Context())
		return status.Diagnosis.Level == level && regexp.MustCompile(pattern).MatchString(status.Diagnosis.Text)
	})
	return status
}

type sharedLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *sharedLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *sharedLog) await(t *testing.T, pattern string) {
	t.Helper()
	eventually(t, "the log has "+pattern, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return regexp.MustCompile(pattern).Match(l.text.Bytes())
	})
}

func TestTheDiagnosisNamesARedisThatIsDown(t *testing.T) {
	t.Parallel()
	server, log := redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always"), &sharedLog{}
	store := succeeds[*redis.Store](t)(redis.Open(server.URL()))
	t.Cleanup(func() { must(t, store.Close()) })
	topology, numbers := ticking()
	total(numbers)
	h := start(t.Context(), t, topology, store, impatient, trident.WithLogger(slog.New(slog.NewTextHandler(log, nil))))
	diagnosed(t, h, query.Healthy, `^keeping up, at [\d.]+ records a second$`)

	must(t, server.Signal(syscall.SIGSTOP))
	diagnosed(t, h, query.Stuck, `^txid \d+ has waited [\d.]+ s to commit: the store .*`+server.Addr()+`.* has not answered`)
	server.Kill()
	refuses := `txid \d+ has waited [\d.]+ s to commit: .*` + server.Addr() + `.* refuses connections`
	if status := diagnosed(t, h, query.Stuck, refuses); !strings.Contains(status.Errors[0].Text, "refuses connections") {
		t.Errorf("the errors are %+v", status.Errors)
	}
	log.await(t, `level=ERROR msg=stuck .*diagnosis="`+refuses)

	must(t, server.Restart())
	diagnosed(t, h, query.Healthy, "keeping up")
	log.await(t, `msg="no longer stuck"`)
}

func TestTheDiagnosisNamesASink(t *testing.T) {
	t.Parallel()
	topology, numbers := ticking()
	var fails atomic.Bool
	release := make(chan struct{})
	numbers.ToFunc("hook", func(ctx context.Context, _ string, _ int) error {
		select {
		case <-release:
		case <-ctx.Done():
		}
		if fails.Load() {
			return errOutage
		}
		return nil
	})
	h := start(t.Context(), t, topology, newStore(t), impatient, trident.WithJournalSize(2<<10))
	if status := diagnosed(t, h, query.Stuck, `^the journal is full, so the sources wait: sink hook has not returned for [\d.]+ s, and is \d+ commits? behind`); status.Sinks[0].Behind == 0 {
		t.Errorf("the sinks are %+v", status.Sinks)
	}
	fails.Store(true)
	close(release)
	diagnosed(t, h, query.Stuck, `delivery has failed for [\d.]+ s, .* behind: sink hook: outage$`)
	fails.Store(false)
	diagnosed(t, h, query.Healthy, "keeping up")
}

// hanging adds a step that blocks while hangs is set, between two that do not.
func hanging(numbers trident.Stream[int], hangs *atomic.Bool) {
	same := func(n int) int { return n }
	total(trident.Map(trident.Each(trident.Map(numbers, same), func(ctx context.Context, n int, emit func(int)) error {
		for hangs.Load() && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		emit(n)
		return nil
	}).Named("enrich"), same))
}

func TestTheDiagnosisNamesAFunctionThatHangs(t *testing.T) {
	t.Parallel()
	topology, numbers := ticking()
	var hangs atomic.Bool
	hangs.Store(true)
	hanging(numbers, &hangs)
	h := start(t.Context(), t, topology, newStore(t), impatient)
	const blamed = `^txid 1 has waited [\d.]+ s to commit: step enrich \(diagnosis_test.go:\d+\) (has|did) not return`
	eventually(t, "the batch is tried again", func() bool {
		batches := diagnosed(t, h, query.Stuck, blamed).Batches
		return len(batches) == 1 && batches[0].Attempt > 1 && batches[0].Phase == "processing"
	})
	hangs.Store(false)
	diagnosed(t, h, query.Healthy, "keeping up")
	succeeds[query.Status](t)(h.Pause(t.Context()))
	diagnosed(t, h, query.Halted, "^paused")
}

func TestAnyWorkerShowsTheWorkOfAll(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var workers []worker
	var hangs [2]atomic.Bool
	for i := range hangs {
		topology, numbers := ticking()
		hanging(numbers.Shuffle(), &hangs[i])
		workers = append(workers, s.join(t, topology, trident.WithBatchTimeout(6*time.Second)))
	}
	follower := awaitRoles(t, workers[1].Handle, query.Leader, query.Follower).Workers[1]
	eventually(t, "the follower has sent its figures", func() bool {
		status, _ := workers[1].Status(t.Context())
		history, _ := workers[1].History(t.Context())
		return len(status.Components) > 0 && status.Components[1].Tasks == 6 && len(history) > 1 && history[len(history)-1].Rate > 0
	})
	if m := workers[1].Metrics(); m.Leader != nil || m.Commits != 0 || m.Components[1].Tasks != 3 {
		t.Errorf("the follower's metrics are %+v", m)
	}
	hangs[1].Store(true)
	diagnosed(t, workers[0].Handle, query.Stuck, `step enrich \(.*\) on worker `+follower.ID)
	hangs[1].Store(false)
}

func TestTheStatusCountsEachStepAndOnlyCommittedDeadLetters(t *testing.T) {
	topology, _, numbers := fed(upTo(1000)...)
	var failed atomic.Bool
	evens := trident.Each(numbers, func(_ context.Context, n int, emit func(int)) error {
		switch {
		case n%25 == 0:
			return trident.BadRecord(errors.New(strings.Repeat("x", 3000)))
		case n%2 == 0:
			emit(n)
		}
		return nil
	}).Named("evens")
	collect(evens, "out")
	collect(topology.DeadLetters(), "dead")
	store := hooked{newStore(t), func(op string, write func() error) error {
		if op == "commit" && !failed.Swap(true) {
			return errOutage
		}
		return write()
	}}
	h := start(t.Context(), t, topology, store, trident.WithParallelism(1))
	must(t, h.CatchUp(t.Context()))
	m := h.Metrics()
	equal(t, [3]int64{m.Records, m.DeadLetters, m.Retries}, [3]int64{1000, 40, 1})
	letters := m.Leader.DeadLetters
	equal(t, fmt.Sprint(len(letters), letters[0].Place, letters[19].Record, len(letters[0].Error)), fmt.Sprint(20, "feed:1000", "525", 1027))
	counts := map[string]int64{}
	for _, c := range m.Components {
		counts[c.Title()] = c.Records.Total
		for _, step := range c.Steps {
			counts["step "+step.Name] = step.Records.Total
		}
	}
	read := counts["source in"] // Some were read twice.
	if read <= 1000 || counts["step evens"] <= 1000 || counts["step evens"] > read || counts["sink out"] != 480 || counts["sink dead"] != 40 {
		t.Errorf("the counts are %v", counts)
	}
	equal(t, slices.ContainsFunc(m.Leader.Errors, func(e query.Incident) bool { return strings.Contains(e.Text, "outage") }), true)
}

func TestTheStatusShowsNoPasswordOfAnError(t *testing.T) {
	t.Parallel()
	topology, numbers := ticking()
	numbers.ToFunc("hook", func(context.Context, string, int) error {
		return trident.Transient(errors.New("https://me:hunter2@host/a@b and host=db password=hunter2 are down"))
	})
	status := diagnosed(t, start(t.Context(), t, topology, newStore(t), impatient), query.Stuck, "are down")
	const want = "sink hook: https://me:***@b and host=db password=*** are down"
	if shown := fmt.Sprintf("%+v", status); strings.Contains(shown, "hunter2") || status.Errors[0].Text != want {
		t.Errorf("the status is %s", shown)
	}
}
