package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tine/tine/trident/tridenttest"
)

func TestUsageIsSummedOnceAndErased(t *testing.T) {
	s := service{meter: newMeter()}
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
	if rows := tridenttest.Rows(kit, s.usage); len(rows) != 1 || rows["bob"]["2026-01"] != 5 {
		t.Errorf("the table is left with %v", rows)
	}

	expect("POST /customers/ada/usage", "", january, http.StatusBadRequest, "Idempotency-Key")
	expect("POST /customers/ada/usage", "4", `{"unit":5}`, http.StatusBadRequest, "units")
	expect("POST /customers/ada/usage", "4", january+february, http.StatusBadRequest, "and one")
	expect("GET /customers/ada/usage/January", "", "", http.StatusBadRequest, "YYYY-MM")
	expect("GET /customers/ada/usage/2026-01?after=events:99", "", "", http.StatusBadRequest, "only 5 events")
}
