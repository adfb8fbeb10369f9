package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestUsageIsSummedOnceAndErased(t *testing.T) {
	s := service{meter: newMeter(webhook(""))}
	kit := tridenttest.Start(t, s.topology)
	expect := func(request, key, body string, code int, want string) {
		t.Helper()
		method, path, _ := strings.Cut(request, " ")
		r := httptest.NewRequest(method, path, strings.NewReader(body))
		w := httptest.NewRecorder()
		r.Header.Set("Idempotency-Key", key)
		s.running = kit.Handle()
		s.routes().ServeHTTP(w, r)
		if w.Code != code || !strings.Contains(w.Body.String(), want) {
			t.Fatalf("%s gave %d %s, want %d %s", request, w.Code, w.Body, code, want)
		}
	}
	const january, february = `{"units":5,"time":"2026-02-01T00:30:00+01:00"}`, `{"units":7,"time":"2026-02-01T00:30:00Z"}`
	expect("POST /customers/ada/usage", "1", january, http.StatusOK, `{"receipt":"events:1-`)
	expect("POST /customers/ada/usage", "2", february, http.StatusOK, `{"receipt":"events:2-`)
	expect("POST /customers/bob/usage", "1", january, http.StatusOK, `{"receipt":"events:3-`)
	kit.Restart()
	expect("POST /customers/ada/usage", "1", january, http.StatusOK, `{"receipt":"events:1-`)
	expect("POST /customers/ada/usage", "3", january, http.StatusOK, `{"receipt":"events:4-`)
	expect("GET /customers/ada/usage/2026-01?after=events:4", "", "", http.StatusOK, `{"units":10}`)
	expect("GET /customers/ada/usage/2026-02", "", "", http.StatusOK, `{"units":7}`)

	expect("DELETE /customers/ada", "", "", http.StatusOK, "receipt")
	expect("GET /customers/ada/usage/2026-01", "", "", http.StatusOK, `{"units":0}`)
	expect("POST /customers/ada/usage", "1", january, http.StatusGone, "erased")
	hours, err := kit.Handle().Service().Ask(t.Context(), query.Request{Op: query.Scan, Name: "hourly"})
	if err != nil || strings.Contains(string(hours.Result), "ada") || !strings.Contains(string(hours.Result), "bob") {
		t.Errorf("the hours are %s, with error %v", hours.Result, err)
	}
	if rows := tridenttest.Rows(kit, s.usage); len(rows) != 1 || rows["bob"]["2026-01"].Units != 5 {
		t.Errorf("the table is left with %v", rows)
	}

	expect("POST /customers/ada/usage", "", january, http.StatusBadRequest, "Idempotency-Key")
	expect("POST /customers/ada/usage", "4", `{"unit":5}`, http.StatusBadRequest, "units")
	expect("POST /customers/ada/usage", "4", january+february, http.StatusBadRequest, "and one")
	expect("GET /customers/ada/usage/January", "", "", http.StatusBadRequest, "YYYY-MM")
	expect("GET /customers/ada/usage/2026-01?after=events:99", "", "", http.StatusBadRequest, "only 5 events")
}

func (s service) post(customer, key string) int {
	r := httptest.NewRequest(http.MethodPost, "/customers/"+customer+"/usage", strings.NewReader(`{"units":1,"time":"2026-01-01T00:00:00Z"}`))
	r.Header.Set("Idempotency-Key", key)
	w := httptest.NewRecorder()
	s.routes().ServeHTTP(w, r)
	return w.Code
}

func TestExactlyTheQuotaIsAdmittedAndARetryGetsItsFirstAnswer(t *testing.T) {
	const clients, each = 32, 8
	s := service{meter: newMeter(webhook("")), quota: 100}
	kit := tridenttest.Start(t, s.topology)
	all := func() (codes [clients * each]int) {
		s.running = kit.Handle()
		var running sync.WaitGroup
		for client := range clients {
			running.Go(func() {
				for n := client * each; n < (client+1)*each; n++ {
					codes[n] = s.post("ada", fmt.Sprint(n))
				}
			})
		}
		running.Wait()
		return codes
	}
	kit.FailCommit()
	first := all()
	counts := map[int]int{}
	for _, code := range first {
		counts[code]++
	}
	if counts[http.StatusOK] != 100 || counts[http.StatusTooManyRequests] != clients*each-100 {
		t.Errorf("the answers are %v", counts)
	}
	kit.Restart()
	s.quota = 1000
	if all() != first {
		t.Error("a retry has got another answer")
	}
	if got := tridenttest.Rows(kit, s.usage)["ada"]["2026-01"]; got != (month{100, clients*each - 100}) {
		t.Errorf("the month is %+v", got)
	}
}

func TestANoticeThatIsRefusedCanBeSentAgainOrErased(t *testing.T) {
	var mended atomic.Bool
	got := make(chan string, 2)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); mended.Load() {
			got <- string(body)
		} else {
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	defer receiver.Close()
	s := service{meter: newMeter(webhook(receiver.URL)), quota: 1}
	kit := tridenttest.Start(t, s.topology)
	s.running = kit.Handle()
	for _, key := range []string{"1", "2", "3"} {
		s.post("ada", key)
		s.post("bob", key)
	}
	kit.Commit()
	if _, err := s.erase(t.Context(), "bob", nil); err != nil {
		t.Fatal(err)
	}
	mended.Store(true)
	done, err := s.running.Redrive(t.Context(), query.Redrive{})
	kit.Commit()
	if err != nil || done.Letters != 1 || len(got) != 1 || <-got != `{"customer":"ada","month":"2026-01"}` {
		t.Errorf("the re-drive gives %+v and %v", done, err)
	}
}

func TestTheFirstVersionOfTheTableIsMigrated(t *testing.T) {
	old := trident.New("metering")
	inbox := trident.NewInbox[event](old, "events")
	trident.EachWithState(trident.GroupBy(inbox.Events(), func(e event) string { return e.Customer }), "usage",
		func(_ context.Context, state trident.State[string, map[string]int64], e event, _ func(struct{})) error {
			state.Set(map[string]int64{e.Month: e.Units})
			return nil
		})
	kit := tridenttest.Start(t, old)
	if _, err := inbox.Append(t.Context(), kit.Handle(), "1", event{Customer: "ada", Month: "2026-01", Units: 5}); err != nil {
		t.Fatal(err)
	}
	kit.Commit()
	m := newMeter(webhook(""))
	if err := kit.Deploy(m.topology); err != nil || tridenttest.Rows(kit, m.usage)["ada"]["2026-01"].Units != 5 {
		t.Errorf("the table is not migrated: %v", err)
	}
}
