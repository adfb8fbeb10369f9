package coordinator

import (
	"time"
)

const (
	// slowRecord is the cost of a record that the first batch allows for.
	slowRecord = 30 * time.Millisecond
	growth     = 4
	// Only records that cost less than cheapRecord skip a step of growth. Slower ones gain nothing by it, and a
	// worker that joins has to wait for the batches in flight.
	cheapRecord = 10 * time.Microsecond
	// mostStretch is how far the limit on bytes stretches, and stretchedTime how long a batch may then take.
	mostStretch   = 4
	stretchedTime = time.Second
	// callRounds is how many times over a batch should fill the places for slow calls. Its last calls leave most of them idle.
	callRounds = 4
)

// pace sizes batches. Large ones are cheaper for each record, but nobody knows
// what a record costs until some have run. So it starts small, and grows while
// batches take a small part of the time limit.
type pace struct {
	size, most int
	timeout    time.Duration
	stretch    int // What the limit on bytes is multiplied by.
	doublings  int // Of the budget.
	overlap    int // The size below which slow calls lack records.
	// slow is the last batch that made it shrink.
	slowRecords int
	slowTook    time.Duration
}

// cost is what the pace learns from a batch.
type cost struct {
	since         time.Time // When it was cut, or the batch before was prepared.
	size, stretch int       // The pace at its cut.
	more          bool      // It has left input behind.
	changes, made int       // In bytes.
}

func newPace(cfg Config) pace {
	p := pace{size: cfg.Limit.Records, most: cfg.Limit.Records, timeout: cfg.Timeout, stretch: 1}
	if cfg.Interval == 0 { // Otherwise an interval should be one batch.
		p.size = min(max(1, int(cfg.Timeout/slowRecord)), p.most)
	}
	for _, s := range cfg.Stages {
		if s.Calls > 0 { // Start with the rounds of calls that are sure to end in time.
			p.size = min(p.size, s.Calls*max(1, int(cfg.Timeout/s.Longest)))
		}
	}
	return p
}

// begin keeps what earlier epochs have learnt.
func (p *pace) begin(cfg Config) {
	if cfg.Changes == 0 {
		p.stretch = 1
	}
	p.overlap = 0
	for _, s := range cfg.Stages {
		p.overlap = max(p.overlap, callRounds*s.Calls*s.Tasks)
	}
}

func (p *pace) start(now time.Time) cost { return cost{since: now, size: p.size, stretch: p.stretch} }

func (p *pace) learn(b *inFlight, cfg Config, now time.Time) {
	took := now.Sub(b.since)
	p.finished(b.records, took)
	p.fit(b.records, b.made, cfg.Budget)
	p.restretch(b, cfg.Changes, took)
}

// overBudget is how many times its budget a batch may make, before it is abandoned and cut smaller.
const overBudget = 3

func (p *pace) budget() int { return overBudget << p.doublings }

// shrink makes the next batches much smaller than some that were over their budget. A batch of
// one record gets twice the budget instead.
func (p *pace) shrink(flight []*inFlight) {
	records := 0
	for _, b := range flight {
		if b.records == 0 || b.phase == cutting {
			records = max(records, b.size)
		}
		records = max(records, b.records)
	}
	p.halve(records / 8)
	if records <= 1 {
		p.doublings++
	}
}

func (p *pace) finished(records int, took time.Duration) {
	switch {
	case took < p.timeout/(16*growth*growth) && took < time.Duration(records)*cheapRecord:
		p.size = max(p.size, min(growth*growth*records, p.most))
	case took < p.timeout/16:
		p.size = max(p.size, min(growth*records, p.most))
	case records < p.overlap && took < p.timeout/3:
		// The time may be that of one slow call, which more records would share. If not, twice as many still end in time.
		p.size = max(p.size, min(2*records, p.overlap, p.most))
	case records <= p.slowRecords/2 && took > p.slowTook/10*9 && took < p.slowTook/10*11:
		// Fewer records took as long, so the time goes on something else.
	case took > p.timeout/4:
		p.slowRecords = records
		p.slowTook = took
		p.halve(records)
	}
}

// fit keeps batches to the size that makes about so many bytes, given what one has made.
func (p *pace) fit(records, made, budget int) {
	if made > 0 && budget > 0 {
		p.size = max(1, min(p.size, int(float64(max(1, records))*float64(budget)/float64(made))))
	}
}

func (p *pace) halve(records int) { p.size = max(1, min(p.size, records/2)) }

// restretch follows [Config.Changes].
func (p *pace) restretch(b *inFlight, budget int, took time.Duration) {
	switch {
	case !b.more || b.changes > 2*budget || took > 2*stretchedTime:
		p.stretch = max(1, b.stretch/2)
	case b.changes < budget && took < stretchedTime/2 && b.records < b.size: // It ended at the limit on bytes.
		p.stretch = min(2*b.stretch, mostStretch)
	}
}
