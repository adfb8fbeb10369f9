package app

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/tine/tine/trident"
)

const (
	barSteps    = 1000
	barTrim     = 14 // Columns for the percentage, the bar's ends, and an echoed ^C.
	barInterval = 200 * time.Millisecond
	rateWindow  = 10 // In intervals.
)

// progress shows a bar on a terminal. Logs are written through it, so that they
// do not land in the middle of the bar.
type progress struct {
	mu       sync.Mutex
	out      *os.File
	bar      *progressbar.ProgressBar // Nil unless out is a terminal.
	barWidth int
}

func newProgress(out *os.File, drain bool) *progress {
	p := &progress{out: out}
	if term.IsTerminal(int(out.Fd())) {
		steps := -1 // Input that is followed has no end to measure against.
		if drain {
			steps = barSteps
		}
		p.barWidth = min(20, p.columns()/6)
		p.bar = progressbar.NewOptions(steps,
			progressbar.OptionSetWriter(out),
			progressbar.OptionSetWidth(p.barWidth),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false),
			progressbar.OptionShowDescriptionAtLineEnd(),
			progressbar.OptionSetSpinnerChangeInterval(0),
		)
	}
	return p
}

func (p *progress) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	return p.out.Write(text)
}

// follow shows progress until the topology ends, and returns why it did.
func (p *progress) follow(h *trident.Handle) error {
	if p.bar == nil {
		return h.Wait()
	}
	start, ended := time.Now(), make(chan error, 1)
	go func() { ended <- h.Wait() }()
	ticker := time.NewTicker(barInterval)
	defer ticker.Stop()
	counts, largest := []int64{0}, int64(1)
	for {
		select {
		case err := <-ended:
			n, took := h.Health().Records, time.Since(start)
			_, _ = fmt.Fprintf(p, "%s in %s\n", describe(n, n, took), took.Round(time.Millisecond))
			return err
		case <-ticker.C:
		}
		health := h.Health()
		counts, largest = append(counts[max(0, len(counts)-rateWindow):], health.Records), max(largest, health.Backlog)
		text := describe(health.Records, health.Records-counts[0], time.Duration(len(counts)-1)*barInterval)
		done := int(barSteps * (1 - float64(health.Backlog)/float64(largest)))
		if health.Records == 0 {
			done = 0
		}
		p.draw(min(done, barSteps-1), text+condition(health))
	}
}

func (p *progress) draw(done int, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	room := max(0, p.columns()-p.barWidth-barTrim) // A line that wraps cannot be redrawn.
	p.bar.Describe(text[:min(len(text), room)])
	_ = p.bar.Set(done)
}

func (p *progress) columns() int {
	columns, _, _ := term.GetSize(int(p.out.Fd())) // Not above zero if it is unknown.
	return cmp.Or(max(columns, 0), 80)
}

func describe(total, recent int64, during time.Duration) string {
	return fmt.Sprintf("%d records (%.0f a second)", total, float64(recent)/during.Seconds())
}

func condition(h trident.Health) string {
	switch {
	case h.Trouble != nil:
		return ", retrying"
	case h.Paused:
		return ", paused"
	case h.Held:
		return ", store is behind"
	}
	return ""
}
