package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"golang.org/x/text/language"
	localized "golang.org/x/text/message"

	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/query"
)

// stuckAfter is how long a wait must last to count as being stuck, unless the batch timeout is short.
const stuckAfter = 5 * time.Second

// degradedAfterLoss is long enough for an alert on the level to fire.
const degradedAfterLoss = 10 * time.Minute

// findings holds every fact that a diagnosis is based on.
type findings struct {
	query.Status
	patience time.Duration

	waited   time.Duration // For the next commit.
	trouble  error         // The failure that is being retried.
	timedOut string        // What was behind it, if that is a time-out.
	call     blocked       // The task that has gone longest with no progress.
	store    blocked
	fold     time.Duration // How long the one that is under way has taken.
	load     load          // The leader's.

	sinks      []sinkFindings
	newCommits int // Commits of the last few seconds.
	throttled  string
	held       bool
	tuples     tupleFindings
	registry   error
	slowed     string // A setting of the store that holds writes up.
}

// blocked is a call that has yet to return, with the load of its worker.
type blocked struct {
	what string
	took time.Duration
	load load
}

type sinkFindings struct {
	call, failing time.Duration
	throttled     string // By what, if it is.
}

// diagnose names the most serious problem. It prefers a cause to its effects.
func (f findings) diagnose() query.Diagnosis {
	for _, check := range []func() (query.Level, string){f.commits, f.deliveries, f.halt, f.acks, f.faults, f.input, f.loss} {
		if level, cause := check(); cause != "" {
			return query.Diagnosis{Level: level, Text: shown(cause)}
		}
	}
	level, text := f.pace()
	return query.Diagnosis{Level: level, Text: text}
}

// shown redacts and shortens a cause, since anyone who may query can see it.
func shown(cause string) string { return shorten(text.Redact(cause), 2*mostText) }

const lookForBlock = ": look for a call that blocks"

// explain returns the end of a sentence about a long wait: another cause that would account for it, or else the
// advice.
func (f findings) explain(w blocked, advice string) string {
	if f.fold >= max(w.took/2, f.patience) {
		advice = fmt.Sprintf(", while a fold of the journal into the store has been running for %s", spoken(f.fold))
	}
	return cmp.Or(w.load.excuse(w.took), advice)
}

// storeSilence blames the store if a call to it has taken too long. It also does if a step has, and the
// store has been silent for half of that time, since the two clocks need not have started together.
func (f findings) storeSilence(least time.Duration) string {
	if f.store.took < least && (f.call.took < least || f.store.took < f.call.took/2) {
		return ""
	}
	return fmt.Sprintf("%s has not answered for %s%s", f.store.what, spoken(f.store.took), f.explain(f.store, ""))
}

// timeoutCause says why a batch has just timed out, or returns "" if nothing stands out.
func (f findings) timeoutCause(limit time.Duration) string {
	timedOut := "the batch timed out after " + spoken(limit)
	silence := f.storeSilence(limit / 2)
	excuse := f.explain(blocked{took: limit, load: f.load}, "")
	switch {
	case silence != "":
		return timedOut + ": " + silence
	case f.call.took >= limit/2:
		return f.call.what + " did not return within the batch timeout of " + spoken(limit) + f.explain(f.call, lookForBlock)
	case f.throttled != "":
		return timedOut + ", while " + f.throttled
	case excuse != "":
		return timedOut + excuse
	}
	return ""
}

func (f findings) commits() (query.Level, string) {
	var cause string
	switch silence := f.storeSilence(f.patience); {
	case f.trouble != nil && f.timedOut == "":
		cause = f.trouble.Error()
	case silence != "":
		cause = silence
	case f.call.took >= f.patience:
		cause = fmt.Sprintf("%s has not returned for %s%s", f.call.what, spoken(f.call.took), f.explain(f.call, lookForBlock))
		if f.Storm {
			return query.Stuck, cause
		}
	case f.timedOut != "":
		cause = f.timedOut
	case f.State == query.Recovering:
		cause = "the workers are taking up the work from the last commit"
	default:
		return "", ""
	}
	level := query.Degraded
	waited := max(f.waited, f.store.took)
	if max(waited, f.call.took) >= f.patience {
		level = query.Stuck
	}
	if f.Storm {
		return level, fmt.Sprintf("the topology has been held up for %s: %s", spoken(waited), cause)
	}
	return level, fmt.Sprintf("txid %d has waited %s to commit: %s", f.TxID+1, spoken(waited), cause)
}

func (f findings) deliveries() (level query.Level, text string) {
	for i, s := range f.Sinks {
		switch found := f.sinks[i]; {
		case found.call >= f.patience:
			level = query.Stuck
			lag := counted(s.Behind, "commit")
			text = fmt.Sprintf("sink %s has not returned for %s, and is %s behind", s.Name, spoken(found.call), lag)
			text += f.explain(blocked{took: found.call, load: f.load}, ": if it hangs, give its requests a time limit")
		case s.Trouble == "" || level == query.Stuck:
		default:
			level = query.Degraded
			if found.failing >= f.patience && found.throttled == "" { // Else the retry is getting on.
				level = query.Stuck
			}
			text = fmt.Sprintf("delivery has failed for %s, and is %s behind: %s",
				spoken(found.failing), counted(s.Behind, "commit"), s.Trouble)
		}
	}
	if text != "" && f.held {
		text = "the journal is full, so the sources wait: " + text
	}
	return level, text
}

func (f findings) halt() (query.Level, string) {
	if f.State == query.Paused {
		return query.Halted, "paused: it reads no input until it is resumed"
	}
	return "", ""
}

func (f findings) acks() (query.Level, string) {
	t := f.tuples
	if t.failing < f.patience {
		return "", ""
	}
	if t.culprit != t.spout {
		t.fault = t.culprit + ": " + t.fault
	}
	return query.Stuck, fmt.Sprintf("%s has had no message acked for %s: %s", t.spout, spoken(t.failing), t.fault)
}

func (f findings) faults() (query.Level, string) {
	if i := slices.IndexFunc(f.Workers, func(w query.WorkerStatus) bool { return w.Trouble != "" }); i >= 0 && f.registry == nil {
		return query.Degraded, fmt.Sprintf("worker %s is %s: %s", f.Workers[i].ID, f.Workers[i].Role, f.Workers[i].Trouble)
	}
	if f.registry != nil {
		return query.Degraded, "commits go on, but no worker can join or take over: " + f.registry.Error()
	}
	if f.waited >= f.patience && len(f.Errors) > 0 && time.Since(f.Errors[0].At) < f.waited {
		const format = "txid %d has waited %s to commit, while calls are retried: %s"
		return query.Degraded, fmt.Sprintf(format, f.TxID+1, spoken(f.waited), f.Errors[0].Text)
	}
	if f.tuples.fresh {
		return query.Degraded, "tuples are failing in " + f.tuples.culprit + ": " + f.tuples.fault
	}
	if f.slowed != "" {
		return query.Degraded, f.slowed
	}
	return "", ""
}

func (f findings) input() (query.Level, string) {
	for _, s := range f.Sources {
		if s.Waiting != "" {
			return query.Degraded, "source " + s.Name + ": " + s.Waiting
		}
	}
	return "", ""
}

func (f findings) loss() (query.Level, string) {
	if f.Loss == nil || time.Since(f.Loss.At) >= degradedAfterLoss {
		return "", ""
	}
	return query.Degraded, f.Loss.Text
}

func (f findings) pace() (query.Level, string) {
	unit := "records"
	if f.Storm {
		unit = "messages"
	}
	rate := english.Sprintf("%.0f %s a second", f.Now.Rate, unit)
	if f.Now.Rate < 10 {
		rate = fmt.Sprintf("%.1f %s a second", f.Now.Rate, unit)
	}
	var limit string
	var queued bool // Messages wait for a bolt that does all that it can.
	if i := slices.IndexFunc(f.Components, func(c query.Component) bool { return c.Busiest }); i >= 0 {
		limit = fmt.Sprintf("; %s is the busiest, at %.0f%%", f.Components[i].Title(), 100*f.Components[i].Busy)
		queued = f.Storm && f.Components[i].Busy >= 0.9 && f.Now.Latency >= 1
	}
	if f.held {
		limit = "; the sources wait until the journal has been folded into " + f.Store
	}
	if f.throttled != "" {
		limit = "; " + f.throttled
	}
	slow := f.slowSink()
	bytes, records := behind(f.Status)
	switch {
	case slow >= 0:
		why := "writes all the time, and is slower than the input"
		if cause := f.sinks[slow].throttled; cause != "" {
			why = "is throttled by " + cause
		}
		sink := f.Sinks[slow]
		return query.Behind, fmt.Sprintf("delivery is %s behind: sink %s %s", counted(sink.Behind, "commit"), sink.Name, why)
	case float64(records) > f.Now.Rate: // Less than a second's worth is only what has just come.
		return query.Behind, fmt.Sprintf("%s behind, at %s%s", counted(int(records), "record"), rate, limit)
	case records == 0 && bytes >= 1e5:
		return query.Behind, english.Sprintf("%.1f MB behind, at %s%s", float64(bytes)/1e6, rate, limit)
	case f.held || queued || f.waited >= f.patience:
		return query.Behind, "working at " + rate + limit
	case f.Now.Rate > 0:
		return query.Healthy, "keeping up, at " + rate
	}
	return query.Healthy, cmp.Or(f.working(), "caught up, and waiting for input")
}

// slowSink returns the index of a sink that has been busy for the last few seconds, and still lacks a commit from before them, or -1.
func (f findings) slowSink() int {
	for i, s := range f.Sinks {
		busy := func(c query.Component) bool { return c.Kind == "sink" && c.Name == s.Name && c.Busy >= 0.9 }
		if s.Behind > f.newCommits && slices.ContainsFunc(f.Components, busy) {
			return i
		}
	}
	return -1
}

func (f findings) working() string {
	if len(f.Batches) > 0 || slices.ContainsFunc(f.Components, func(c query.Component) bool { return c.Pending > 0 }) {
		return "working on its input"
	}
	return ""
}

func behind(s query.Status) (bytes, records int64) {
	for _, source := range s.Sources {
		bytes += source.Bytes
		records += source.Records
	}
	return bytes, records
}

var english = localized.NewPrinter(language.English)

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return english.Sprintf("%d %s", n, noun)
}

func spoken(d time.Duration) string {
	switch {
	case d < 10*time.Second:
		return fmt.Sprintf("%.2g s", d.Round(10*time.Millisecond).Seconds())
	case d < 3*time.Minute:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 3*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	}
	return fmt.Sprintf("%.0f h", d.Hours())
}
