package metrics

import (
	"maps"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
)

// Collector returns the metrics of a topology in this process. They carry its name, so one
// registry can have those of several. Nothing is done for them between scrapes.
func Collector(h *trident.Handle) prometheus.Collector { return collector{h} }

type collector struct{ handle *trident.Handle }

// Describe leaves the collector unchecked, since its metrics change with the worker's role.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(to chan<- prometheus.Metric) {
	m := c.handle.Metrics()
	health := c.handle.Health()
	s := scrape{to, prometheus.Labels{"topology": m.Topology}}
	s.gauge("ready", "Whether this worker can answer queries.", bit(health.Ready))
	s.gauge("leader", "Whether this worker leads.", bit(m.Leader != nil))
	s.gauge("committed_txid", "The last commit that this worker knows of.", float64(health.TxID))
	s.counter("commits_total", "Batches that this worker has committed as the leader.", float64(m.Commits))
	s.counter("committed_records_total", "Source records in those batches.", float64(m.Records))
	s.counter("dead_letters_total", "Dead letters in those batches.", float64(m.DeadLetters))
	s.counter("retries_total", "Failed attempts of batches, recoveries and deliveries.", float64(m.Retries))
	to <- prometheus.MustNewConstHistogram(s.describe("commit_duration_seconds",
		"Time from a batch's cut to its commit."), uint64(m.Commits), m.CommitSeconds, m.CommitsWithin)
	for _, component := range m.Components {
		s.component(component)
	}
	if m.Leader != nil {
		s.leader(*m.Leader)
	}
}

// scrape sends metrics that have the same labels.
type scrape struct {
	to     chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s scrape) component(c query.Component) {
	s = s.with("kind", c.Kind).with("component", c.Name)
	s.gauge("component_tasks", "Tasks that this worker runs.", float64(c.Tasks))
	s.counter("component_records_total", "Records that a source or spout has emitted, or that another component has taken in.",
		float64(c.Records.Total))
	s.counter("component_busy_seconds_total", "Time in which tasks waited neither for input nor for room to send.", c.BusySeconds)
	for _, step := range c.Steps {
		s.with("step", step.Name).counter("step_records_total", "Records that a step has taken in.", float64(step.Records.Total))
	}
	if c.Kind == "spout" || c.Kind == "bolt" {
		s.counter("component_acked_total", "A spout's messages, or a bolt's tuples, that were acked.", float64(c.Acked.Total))
		s.counter("component_failed_total", "A spout's messages, or a bolt's tuples, that failed.", float64(c.Failed.Total))
	}
	if c.Kind == "spout" {
		s.gauge("component_pending_messages", "A spout's messages that are neither acked nor failed.", float64(c.Pending))
	}
}

func (s scrape) leader(status query.Status) {
	for _, level := range []query.Level{query.Healthy, query.Behind, query.Halted, query.Degraded, query.Stuck} {
		s.with("level", string(level)).gauge("diagnosis", "Whether the diagnosis is of this level.", bit(status.Diagnosis.Level == level))
	}
	roles := map[query.Role]float64{query.Leader: 0, query.Follower: 0, query.Standby: 0, query.LeftOut: 0}
	for _, w := range status.Workers {
		roles[w.Role]++
	}
	for role, n := range roles {
		s.with("role", string(role)).gauge("workers", "Workers that the leader knows of.", n)
	}
	s.gauge("batches_in_flight", "Batches that are cut and not yet committed.", float64(len(status.Batches)))
	s.gauge("journal_bytes", "What waits to be folded or delivered.", float64(status.JournalBytes))
	s.gauge("journal_limit_bytes", "The size of the journal at which the sources wait.", float64(status.JournalLimit))
	for _, group := range status.Groups {
		s.group(group)
	}
	for _, source := range status.Sources {
		s := s.with("source", source.Name)
		s.gauge("source_lag_records", "Records that a source has yet to read, if it can tell.", float64(source.Records))
		s.gauge("source_lag_bytes", "Bytes that a source has yet to read, if it can tell.", float64(source.Bytes))
	}
	for _, sink := range status.Sinks {
		s.with("sink", sink.Name).gauge("sink_lag_commits", "Commits from the first whose output a sink lacks.", float64(sink.Behind))
	}
	for _, clock := range status.Clocks {
		s := s.with("table", clock.Table)
		s.counter("late_records_total", "Records that ever came too late.", float64(clock.Late))
		if !clock.Watermark.IsZero() {
			s.gauge("watermark_timestamp_seconds", "The event time that a table has reached.", float64(clock.Watermark.UnixMilli())/1e3)
		}
	}
}

// group gives the owner a metric of its own, so that a group's other series go on when it moves.
func (s scrape) group(g query.GroupStatus) {
	s = s.with("group", strconv.Itoa(g.Number))
	s.with("worker", g.Owner).gauge("group_owner", "1 for the worker that writes and folds a group.", 1)
	s.gauge("group_lag_commits", "Commits that wait for a group's next fold.", float64(g.Behind))
	if g.Bytes > 0 { // Zero means that the store has not told.
		s.gauge("group_bytes", "About what a group's tables take in the store.", float64(g.Bytes))
	}
}

func (s scrape) with(label, value string) scrape {
	labels := maps.Clone(s.labels)
	labels[label] = strings.ToValidUTF8(value, "\ufffd")
	return scrape{s.to, labels}
}

func (s scrape) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("tine_"+name, help, nil, s.labels)
}

func (s scrape) gauge(name, help string, value float64) {
	s.to <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.GaugeValue, value)
}

func (s scrape) counter(name, help string, value float64) {
	s.to <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.CounterValue, value)
}

func bit(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
