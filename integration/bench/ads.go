package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

const campaignsFile = "campaigns.csv"

const adWindow = 10_000 // In milliseconds.

// adIDs has 1,000 ads, and campaignOf puts them in 100 campaigns.
var adIDs, campaignOf = func() (ids []string, campaigns map[string]string) {
	r, campaigns := rand.New(rand.NewPCG(3, 4)), map[string]string{}
	for range 100 {
		campaign := uuid(r)
		for range 10 {
			ad := uuid(r)
			ids, campaigns[ad] = append(ids, ad), campaign
		}
	}
	return ids, campaigns
}()

func uuid(r *rand.Rand) string {
	return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", r.Uint32(), r.IntN(1<<16), r.IntN(1<<16), r.IntN(1<<16), r.Int64N(1<<48))
}

// adEvents makes the lines of the Yahoo streaming benchmark, 10,000 for each second of event time.
func adEvents(r *rand.Rand) func([]byte) []byte {
	adTypes, eventTypes := []string{"banner", "modal", "sponsored-search", "mail", "mobile"}, []string{"view", "click", "purchase"}
	var n int64
	return func(line []byte) []byte {
		n++
		return fmt.Appendf(line, `{"user_id":"%s","page_id":"%s","ad_id":"%s","ad_type":"%s",`+
			`"event_type":"%s","event_time":"%d","ip_address":"1.2.3.4"}`,
			uuid(r), uuid(r), adIDs[r.IntN(len(adIDs))], adTypes[r.IntN(len(adTypes))],
			eventTypes[r.IntN(len(eventTypes))], 1_700_000_000_000+n/10)
	}
}

func writeCampaigns(dir string) (flags []string, err error) {
	path, rows := filepath.Join(dir, campaignsFile), []byte("ad_id,campaign_id\n")
	for _, ad := range adIDs {
		rows = fmt.Appendf(rows, "%s,%s\n", ad, campaignOf[ad])
	}
	return []string{"--campaigns", path}, os.WriteFile(path, rows, 0o600)
}

// countView searches for its three fields, and validates nothing.
func countView(line []byte, counts map[string]*int64) {
	ad, line := field(line, `ad_id":"`)
	kind, line := field(line, `event_type":"`)
	if string(kind) != "view" {
		return
	}
	digits, _ := field(line, `event_time":"`)
	millis, _ := strconv.ParseInt(string(digits), 10, 64)
	add(counts, appendViewKey(make([]byte, 0, 64), campaignOf[string(ad)], millis-millis%adWindow), 1)
}

func field(line []byte, opening string) (value, rest []byte) {
	_, rest, _ = bytes.Cut(line, []byte(opening))
	end := bytes.IndexByte(rest, '"')
	return rest[:end], rest[end:]
}

func appendViewKey(key []byte, campaign string, start int64) []byte {
	return binary.BigEndian.AppendUint64(append(key, campaign...), uint64(start))
}

func viewKey(dumped []byte) (string, error) {
	var row struct {
		Key    string
		Window struct{ Start, End time.Time }
	}
	if err := json.Unmarshal(dumped, &row); err != nil {
		return "", err
	}
	if row.Window.End.Sub(row.Window.Start) != adWindow*time.Millisecond {
		return "", fmt.Errorf("the window of %s has the wrong size", dumped)
	}
	return string(appendViewKey(nil, row.Key, row.Window.Start.UnixMilli())), nil
}
