package drpc_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/query"
)

const forms = `"arguments":{"number":"a whole number","shape":"JSON such as {\"Length\":1,\"First\":\"text\"}"},` +
	`"keys":{"shapes":"JSON such as {\"Length\":1,\"First\":\"text\"}"}`

func TestHTTPAnswers(t *testing.T) {
	r := newRig(t, drpc.Access{})
	for path, result := range map[string]string{
		"/drpc":                                   `{"queries":["each","echo","most","number","risky","shape","words"],"tables":["counts","shapes","spent"],"inboxes":["payments"],` + forms + `}`,
		"/drpc/words/the%20sea%20whale":           `3`,
		"/drpc/words":                             `0`,
		"/drpc/words/the?at_least=1&timeout=1m":   `2`,
		"/drpc/most/sea%20the":                    `2`,
		"/drpc/most/whale":                        `null`,
		"/drpc/each/sky%20the":                    `[1,2]`,
		"/drpc/each/":                             `[]`,
		"/drpc/echo/https://a//b/../c+d%2Fe%3F":   `["https://a//b/../c+d/e?"]`,
		"/drpc/echo/%3Cb%3E%0A%22":                `["<b>\n\""]`,
		"/drpc/number/9007199254740993":           `[9007199254740993]`,
		`/drpc/shape/{"Length":2}`:                `[{"Length":2,"First":""}]`,
		"/tables/counts/the":                      `2`,
		"/tables/counts/whale":                    `null`,
		"/tables/counts?key=sky&key=&key=the":     `[1,null,2]`,
		"/tables/counts?prefix=s":                 `[{"key":"sea","value":1},{"key":"sky","value":1}]`,
		"/tables/counts?prefix=x":                 `[]`,
		"/tables/counts?limit=1":                  `[{"key":"sea","value":1}],"next":"~c2t5"`,
		"/tables/counts?from=~c2t5":               `[{"key":"sky","value":1},{"key":"the","value":2}]`,
		`/tables/shapes/{"Length":3,"First":"s"}`: `2`,
		`/tables/shapes?prefix={"Length":3}`:      `[{"key":{"Length":3,"First":"s"},"value":2},{"key":{"Length":3,"First":"t"},"value":1}]`,
	} {
		r.get(path).is(`{"txid":1,"result":` + result + `}`)
	}
	posted := r.do(http.DefaultClient, r.request(http.MethodPost, "/drpc/words", "the\nsky\n"))
	posted.is(`{"txid":1,"result":3}`)
	equal(t, posted.header.Get("Content-Type"), "application/json")
	equal(t, posted.header.Get("X-Content-Type-Options"), "nosniff")

	r.commit("caf\xe9")
	r.get("/tables/counts/caf%E9").is(`{"txid":2,"result":1}`)
	r.get("/tables/counts?prefix=c").has(http.StatusOK, `"key_base64":"Y2Fm6Q=="`)
}

func TestBadHTTPRequestsGetTheirStatusAndDisturbNothing(t *testing.T) {
	r := newRig(t, drpc.Access{})
	for path, want := range map[string]struct {
		status int
		phrase string
	}{
		"/drpc/wrods/x?at_least=9":                  {404, `\"words\"`},
		"/tables/count":                             {404, `\"counts\"`},
		"/metrics":                                  {404, "/drpc/QUERY/ARGS"},
		"/state":                                    {404, "/status and /history"},
		"/drpc/number/ten?at_least=9":               {400, "Expected: a whole number"},
		"/drpc/number/1%202":                        {400, "more follows"},
		"/drpc/number":                              {400, "no value"},
		`/drpc/shape/{"Width":2}`:                   {400, "unknown field"},
		"/drpc/words/who?":                          {400, "%3F"},
		"/drpc/words/who?me":                        {400, "%3F"},
		"/drpc/words/x?at_least=-1":                 {400, "at_least"},
		"/drpc/words/x?timeout=5":                   {400, "missing unit"},
		"/tables/counts?limit=10001":                {400, "10000"},
		"/tables/counts?from=sky":                   {400, "page before"},
		"/tables/counts?key=a&prefix=b":             {400, "prefix"},
		`/tables/shapes?prefix={"First":"s"}`:       {400, "first fields"},
		"/watch/tables/counts/the":                  {400, "whole table"},
		"/drpc/risky/bad":                           {400, "no such thing"},
		"/drpc/words/" + strings.Repeat("k", 17000): {413, "16 KiB"},
		"/drpc/risky/panic":                         {500, "boom"},
		"/watch/drpc/risky/panic":                   {500, "boom"},
		"/drpc/risky/marshal":                       {500, "in a marshaller"},
		"/drpc/risky/outage":                        {503, "database is down"},
		"/drpc/risky/wait?timeout=10ms":             {504, "deadline"},
		"/drpc/words/x?at_least=9&timeout=10ms":     {504, "deadline"},
	} {
		r.get(path).has(want.status, want.phrase)
	}
	r.do(http.DefaultClient, r.request(http.MethodDelete, "/tables/counts/the", "")).has(405, "GET")

	r.get("/tables/counts?at_least=1"+strings.Repeat("&key=the", query.MaxLimit)).has(200, "2,2]")
	r.get("/tables/counts?at_least=1"+strings.Repeat("&key=the", query.MaxLimit+1)).has(413, "10000")
	r.get("/drpc/words/"+strings.Repeat("%20", drpc.MaxRequest+1)).has(413, "1 MiB")
	largest := strings.Repeat(" ", drpc.MaxRequest)
	r.do(http.DefaultClient, r.request(http.MethodPost, "/drpc/words", largest)).is(`{"txid":1,"result":0}`)
	r.do(http.DefaultClient, r.request(http.MethodPost, "/drpc/words", largest+" ", "Expect: 100-continue")).has(413, "1 MiB")

	r.commit("the")
	r.get("/drpc/words/the").is(`{"txid":2,"result":3}`)
	equal(t, r.Handle().Health().Trouble, nil)
}

func TestTooManyAtOnceAreRefusedUntilTheirClientsLeave(t *testing.T) {
	const limit = 256
	r := newRig(t, drpc.Access{})
	ctx, leave := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for i := range limit {
		clients.Go(func() {
			if i%2 == 0 {
				failsWith(t, failure(http.DefaultClient.Do(r.request(http.MethodPost, "/drpc/risky", "wait").WithContext(ctx))), context.Canceled, "")
			} else {
				failsWith(t, failure(drpc.NewQuery[string, int](r.client, "risky").Call(ctx, "wait")), context.Canceled, "")
			}
		})
		<-r.begun
	}
	r.get("/drpc/words/the").has(429, "limit of 256")
	failsWith(t, failure(r.client.Ask(t.Context(), query.Request{})), query.ErrBusy, "limit of 256")
	r.commit("the")

	leave()
	clients.Wait()
	for range limit {
		<-r.ended
	}
	for r.get("/drpc").status == 429 { // A slot is given back just after its query has ended.
	}
	r.get("/drpc/words/the").is(`{"txid":2,"result":3}`)
}

func TestServerSentEvents(t *testing.T) {
	r := newRig(t, drpc.Access{})
	subscribe := func(path string) (expect func(string)) {
		resp, err := http.DefaultClient.Do(r.request(http.MethodGet, path, ""))
		must(t, err)
		t.Cleanup(func() { _ = resp.Body.Close() })
		equal(t, resp.Header.Get("Content-Type"), "text/event-stream")
		events := bufio.NewReader(resp.Body)
		return func(want string) {
			t.Helper()
			got := make([]byte, len(want)+2)
			must(t, failure(io.ReadFull(events, got)))
			equal(t, string(got), want+"\n\n")
		}
	}
	result := subscribe("/watch/drpc/words/the")
	changes := subscribe("/watch/tables/counts")
	result(`data: {"txid":1,"result":2}`)
	changes(`data: {"txid":1,"result":[]}`)
	r.commit("-sea")
	r.commit("the")
	result(`data: {"txid":3,"result":3}`)
	changes(`data: {"txid":2,"result":[{"key":"sea","deleted":true}]}`)
	changes(`data: {"txid":3,"result":[{"key":"the","value":3}]}`)

	must(t, r.Handle().Close())
	changes("event: error\n" + `data: {"error":"unavailable","message":"the topology has stopped"}`)
}
