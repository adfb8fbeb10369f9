package monitor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/query"
)

const (
	mostIncidents = 20
	mostSamples   = 600
	mostText      = 1 << 10
)

var commitBuckets = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}

// record is what a process has seen since it started.
type record struct {
	mu      sync.Mutex
	totals  query.Metrics
	errors  []query.Incident // The newest first, as are the letters.
	letters []query.SetAside
	samples []query.Sample

	errorCount int64
	loss       *query.Loss
}

func newRecord() *record {
	r := &record{totals: query.Metrics{CommitsWithin: map[float64]uint64{}}}
	for _, bucket := range commitBuckets {
		r.totals.CommitsWithin[bucket] = 0
	}
	return r
}

func newest[T any](list []T, item T) []T {
	return slices.Insert(list[:min(len(list), mostIncidents-1)], 0, item)
}

// shorten cuts a text to at most some bytes. It returns a copy, so as not to keep a larger buffer alive.
func shorten(text string, most int) string {
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "..."
	}
	return strings.Clone(text)
}

func (r *record) incident(at time.Time, cause string) {
	cause = shorten(text.Redact(cause), 4*mostText)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.errors) == 0 || r.errors[0].Text != cause {
		r.errors = newest(r.errors, query.Incident{Text: cause})
	}
	r.errors[0].At = at
	r.errors[0].Times++
	r.errorCount++
}

// Retrying notes a failure that is being retried.
func (r *record) Retrying(cause string) {
	r.incident(time.Now(), cause)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.totals.Retries++
}

// Lost notes that the store has gone back from one txid to another.
func (r *record) Lost(from, to batch.TxID) {
	const format = "the store has lost commits: it went back from txid %d to txid %d, so their input is read again, " +
		"and a sink with no mark may get their output twice"
	loss := &query.Loss{At: time.Now(), From: from, To: to, Text: fmt.Sprintf(format, from, to)}
	r.incident(loss.At, loss.Text)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.loss = loss
}

// Committed notes a batch that the store has taken.
func (r *record) Committed(txid batch.TxID, records int, took time.Duration, dead operator.Letters) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := &r.totals
	t.Commits++
	t.Records += int64(records)
	t.DeadLetters += dead.Count
	t.CommitSeconds += took.Seconds()
	for _, bucket := range commitBuckets {
		if took.Seconds() <= bucket {
			t.CommitsWithin[bucket]++
		}
	}
	for _, letter := range dead.Last {
		letter.Error = text.Redact(letter.Error)
		for _, text := range []*string{&letter.Place, &letter.Record, &letter.Key, &letter.Error} {
			*text = shorten(*text, mostText)
		}
		r.letters = newest(r.letters, query.SetAside{At: time.Now(), TxID: txid, DeadLetter: letter.DeadLetter})
	}
}

func (r *record) sample(s query.Sample) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.samples = append(r.samples[max(0, len(r.samples)+1-mostSamples):], s)
}

// History returns the samples that this worker took while it led.
func (r *record) History() []query.Sample {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]query.Sample{}, r.samples...)
}

// describe fills in what a status says of the past.
func (r *record) describe(s *query.Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.Loss = r.loss
	s.Errors = slices.Clone(r.errors)
	s.ErrorCount = r.errorCount
	s.DeadLetterCount = r.totals.DeadLetters
	s.DeadLetters = slices.Clone(r.letters)
}

func (r *record) metrics() query.Metrics {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.totals
	m.CommitsWithin = maps.Clone(m.CommitsWithin)
	return m
}
