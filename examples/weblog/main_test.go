package main

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

var noon = time.Date(2020, time.March, 1, 12, 0, 0, 0, time.UTC)

func line(visitor string, afterNoon time.Duration, path string, status int) string {
	return fmt.Sprintf(`%s - - [%s] "GET %s HTTP/1.1" %d 5`, visitor, noon.Add(afterNoon).Format(timeLayout), path, status)
}

func start(t *testing.T) (*tridenttest.Feed[string], weblog, *tridenttest.Kit) {
	lines := tridenttest.NewFeed[string]()
	w := build(lines)
	return lines, w, tridenttest.Start(t, w.topology)
}

func check[A, R any](t *testing.T, kit *tridenttest.Kit, q trident.Query[A, R], arg A, want ...R) {
	t.Helper()
	if got, err := q.Call(t.Context(), kit.Handle(), arg); err != nil || !reflect.DeepEqual(got.Result, want) {
		t.Errorf("got %+v, %v\nwant %+v", got.Result, err, want)
	}
}

func TestReportIsTheSameAfterFailures(t *testing.T) {
	lines, w, kit := start(t)
	lines.Add(line("ada", 0, "/", 200), "", line("bob", time.Hour, "/a?x=1", 404), "oops")
	kit.FailCommit()
	kit.Commit()
	kit.Restart()
	lines.Add(line("ada", time.Hour, "/a", 200))
	kit.Commit()
	kit.Drain()

	var got strings.Builder
	if err := w.report(t.Context(), kit.Handle(), &got); err != nil {
		t.Fatal(err)
	}
	want := `hits: 3
bad lines: 1
visitors: 2
ended sessions: 3
hours with hits: 2
busiest hour: 2020-03-01 13:00 UTC, with 2

by status
       2  200
       1  404

top paths
       2  "/a"
       1  "/"

top paths of the 5 minutes before 2020-03-01 13:00:01 UTC
       2  "/a"
`
	if got.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &got, want)
	}
	check(t, kit, w.hours, "2020-03-01", hour{noon, tally[int]{200: 1}}, hour{noon.Add(time.Hour), tally[int]{200: 1, 404: 1}})
}

func TestSteadyPathWinsThoughItIsNeverInTheTopOfAMinute(t *testing.T) {
	lines, w, kit := start(t)
	for minute := range 5 {
		lines.Add(line("ada", time.Duration(minute)*time.Minute, "/steady", 200))
		for i := range 2 * topSize {
			lines.Add(line("ada", time.Duration(minute)*time.Minute, fmt.Sprintf("/%d/%d", minute, i/2), 200))
		}
		kit.Commit()
	}
	want := []pathHits{{"/steady", 5}}
	for i := range topSize - 1 {
		want = append(want, pathHits{fmt.Sprint("/0/", i), 2})
	}
	until := noon.Add(4*time.Minute + time.Second)
	check(t, kit, w.recent, "", ranking{until.Add(-recentSpan), until, want})
	check(t, kit, w.top, struct{}{}, want)
}

func TestLastMinutesEndWithTheNewestLineOrNow(t *testing.T) {
	lines, w, kit := start(t)
	lines.Add(line("ada", 0, "/out", 200), line("ada", recentSpan, "/newest", 200))
	kit.Commit()
	lines.Add(line("ada", time.Second, "/in", 200), line("ada", 200*365*day, "/future", 200))
	kit.Commit()
	from := noon.Add(time.Second)
	check(t, kit, w.recent, "", ranking{from, from.Add(recentSpan), []pathHits{{"/in", 1}, {"/newest", 1}}})

	if now, err := w.recent.CallOne(t.Context(), kit.Handle(), "now"); err != nil || len(now.Result.Paths) > 0 {
		t.Errorf("an old log has hits now: %+v, %v", now, err)
	}
	if _, err := w.recent.CallOne(t.Context(), kit.Handle(), "soon"); !errors.Is(err, query.ErrArgument) {
		t.Errorf("got %v for a wrong argument", err)
	}
}

func TestLateHitJoinsTwoSessions(t *testing.T) {
	lines, w, kit := start(t)
	lines.Add(line("ada", 0, "/", 200), line("ada", 40*time.Minute, "/", 200), line("bob", 80*time.Minute, "/", 200))
	kit.Commit()
	check(t, kit, w.totals, struct{}{}, totals{Statuses: tally[int]{200: 3}, Visitors: 2, Sessions: 2})

	lines.Add(line("ada", 20*time.Minute, "/", 200))
	kit.Commit()
	check(t, kit, w.totals, struct{}{}, totals{Statuses: tally[int]{200: 4}, Visitors: 2, Sessions: 1})
	check(t, kit, w.sessions, "ada", session{noon, noon.Add(40 * time.Minute), 3})
}

func TestParse(t *testing.T) {
	const begin = `::1 - - [01/Mar/2020:12:00:00 +0000] `
	for text, path := range map[string]string{
		begin + `"GET /a HTTP/1.1" 200 -`:                                  "/a",
		begin + `"GET /a?q=1 HTTP/2.0" 200 5 "-" "-"`:                      "/a",
		begin + `"GET /a b" 200 5 "" "curl" "192.0.2.1" 0.003`:             "/a b",
		begin + `"GET /\"a\" HTTP/1.1" 200 5 "\\" "a \"b\""`:               `/\"a\"`,
		begin + `"-" 200 0 "-" "-"`:                                        "-",
		begin + `"\x16\x03\x01" 200 0`:                                     "-",
		`::1 - ada l [01/Mar/2020:06:30:00 -0530] "GET /a HTTP/1.1" 200 5`: "/a",
	} {
		var got []hit
		err := parse(t.Context(), text, func(h hit) { got = append(got, h) })
		if want := []hit{{"::1", noon, path, 200}}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	cutOff := begin + `"GET /a HTTP/1.1" 200 5 "-" "Mozil`
	for _, text := range []string{
		cutOff,
		cutOff + line("bob", 0, "/", 200),
		`::1 - - [31/Feb/2020:12:00:00 +0000] "GET /a HTTP/1.1" 200 5`,
		line("ada", 0, strings.Repeat("/", maxKey+1), 200),
	} {
		if err := parse(t.Context(), text, func(hit) {}); err == nil {
			t.Errorf("took %.200s", text)
		}
	}
}

func TestMadeUpTrafficIsSkewedWithRareBadLines(t *testing.T) {
	const lines = 30_000
	paths := tally[string]{}
	statuses := tally[int]{}
	for n := range int64(lines) {
		_ = parse(t.Context(), madeUpLine(n), func(h hit) { paths[h.Path]++; statuses[h.Status]++ })
	}
	if bad := lines - paths.sum(); bad == 0 || bad > 30 {
		t.Errorf("%d bad lines", bad)
	}
	if top := best(paths); top[0].Hits < 5*top[topSize-1].Hits || statuses[200] < lines*0.8 || statuses[500] == 0 {
		t.Errorf("got the paths %v and the statuses %v", top, statuses)
	}
}
