// Adviews is the job of the Yahoo streaming benchmark. It reads ad events as JSON Lines,
// and counts the views of each campaign in windows of 10 seconds, exactly once.
//
//	go run ./examples/adviews --input 'events/*.jsonl' --campaigns campaigns.csv --drain
//	go run ./cmd/tine state dump --topology adviews --table views
//
// A line that it cannot count, such as a view of an ad with no campaign, is logged with its place.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/format"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

// event has the fields that the job needs.
type event struct {
	Ad   string `json:"ad_id"`
	Type string `json:"event_type"`
	Time string `json:"event_time"`
}

// view is a campaign, with a time in Unix milliseconds.
type view = trident.Pair[string, int64]

func main() {
	var known campaigns
	flag.Var(&known, "campaigns", "a CSV `file` with the columns ad_id and campaign_id")

	t := trident.New("adviews")
	events := trident.From(t, "events", format.JSON[event](app.Input()))
	views := trident.Each(events, known.viewOf).Named("find-campaign")
	trident.Window(views, "views", trident.EventTime(time.UnixMilli), ops.Tumbling(10*time.Second),
		trident.KeepForever(), ops.Count[int64]())

	var uncounted atomic.Int64
	t.DeadLetters().ToFunc("log", func(_ context.Context, _ string, letter trident.DeadLetter) error {
		slog.Warn("set aside a line", "place", letter.Place, "error", letter.Error)
		uncounted.Add(1)
		return nil
	})

	app.Main(t, func(_ context.Context, h *trident.Handle) error {
		_, err := fmt.Printf("lines read in this run: %d\ndead letters in this run: %d\n", h.Health().Records, uncounted.Load())
		return err
	})
}

// campaigns is a flag that loads its file, so that a bad one is refused before any event is read.
type campaigns struct {
	path string
	byAd map[string]string
}

func (c *campaigns) String() string { return c.path }

func (c *campaigns) Set(path string) (err error) {
	type row struct{ AdID, CampaignID string }
	c.path = path
	c.byAd, err = format.LoadCSVMap(path, func(r row) (string, string) { return r.AdID, r.CampaignID })
	return err
}

func (c *campaigns) viewOf(_ context.Context, e event, emit func(view)) error {
	switch {
	case c.byAd == nil:
		return batch.Errorf(batch.ErrInvalid, "--campaigns is missing: give a CSV file with the columns ad_id and campaign_id")
	case e.Type == "":
		return trident.BadRecord(errors.New("it has no event_type"))
	case e.Type != "view":
		return nil
	}
	millis, err := strconv.ParseInt(e.Time, 10, 64)
	if err != nil {
		return trident.BadRecord(fmt.Errorf("its event_time %.40q is not Unix milliseconds", e.Time))
	}
	campaign := c.byAd[e.Ad]
	if campaign == "" {
		return trident.BadRecord(fmt.Errorf("the ad %.60q has no campaign in %s", e.Ad, c.path))
	}
	emit(view{Key: campaign, Value: millis})
	return nil
}
