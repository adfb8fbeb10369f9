//go:build unix

package integration

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/tine/tine/internal/redistest"
)

// entries writes input that gives bob's map one entry, and ann's more than fit a page. It returns the rows of both as JSON.
func (w workspace) entries() (rows []string) {
	lines := "set bob -3\nappend bob 7\n"
	for n := range 2000 {
		lines += fmt.Sprintln("set ann", 1999-n)
		rows = append(rows, fmt.Sprintf(`{"key":{"Key":"ann","Entry":%d},"value":%d}`, n, n%100))
	}
	w.write("a.txt", lines)
	return append(rows, `{"key":{"Key":"bob","Entry":-3},"value":-3}`)
}

func TestStateCommandsOnCollections(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]string{"bbolt": "state.db", "redis": redistest.Start(t).LossyURL()} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t).with("TINE_STATE=" + store)
			want := strings.Join(w.entries(), "\n") + "\n"
			w.drain("collect").exits(0)
			w.state("list").exits(0).shows("table maps: string -> int64 -> int64")
			w.state("dump", "--table", "maps").exits(0).prints(want)
			w.state("dump", "--table", "lists").exits(0).shows(`{"key":{"Key":"bob","Entry":0},"value":{`, `"Cents":7`)
			w.state("check").exits(0).shows("no damage")

			w.state("rename", "--table", "maps", "--to", "old").exits(0)
			w.state("dump", "--table", "old").exits(0).prints(want)
			w.state("drop", "--table", "old", "--yes").exits(0)
			w.append("a.txt", "set ann 5\n")
			w.drain("collect").exits(0)
			w.state("dump", "--table", "maps").exits(0).prints(`{"key":{"Key":"ann","Entry":5},"value":5}` + "\n")
		})
	}
}

func TestCollectionsOverHTTP(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	want := w.entries()
	w.drain("collect").exits(0)
	_, address, client := w.serve("collect", "--input", "a.txt")
	maps := "http://" + address + "/tables/maps"

	read := func(parameters string) (rows []string) {
		for next := ""; ; {
			var page struct {
				Result []json.RawMessage
				Next   string
			}
			w.must(json.Unmarshal([]byte(w.fetch(maps+"?limit=300&from="+url.QueryEscape(next)+parameters)), &page))
			for _, row := range page.Result {
				rows = append(rows, string(row))
			}
			if next = page.Next; next == "" {
				return rows
			}
		}
	}
	for prefix, want := range map[string][]string{
		"": want, "ann": want[:2000], "an": nil, `{"Key":"bob"}`: want[2000:], `{"Key":"ann","Entry":12}`: want[12:13],
	} {
		if got := read("&prefix=" + url.QueryEscape(prefix)); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("the prefix %q gave %d rows, want %d", prefix, len(got), len(want))
		}
	}
	w.must(w.answers(maps+"/"+url.PathEscape(`{"Key":"ann","Entry":1234}`), `"result":34`))
	for _, wholeKey := range []string{"ann", `{"Key":"ann"}`} {
		w.must(w.answers(maps+"/"+url.PathEscape(wholeKey), "with that key as its prefix"))
	}
	w.must(w.answers("http://"+address+"/watch/tables/maps", "cannot be watched"))
	client.run("tine", "query", "--table", "maps").exits(0).shows(want[0])
}
