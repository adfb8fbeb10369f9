package kafka

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tine/tine/batch"
)

const (
	mirrorEvery = time.Second
	// mirrorAgain keeps the offsets of an idle topic from expiring.
	mirrorAgain = time.Hour
	// mirrorLast is how long a reader that is closed waits for the last copy.
	mirrorLast = 2 * time.Second
)

// mirror copies committed offsets to a consumer group, for lag monitors. Nothing reads
// them back, so a failure is only logged. A nil mirror does nothing.
type mirror struct {
	client
	group  string
	logger *slog.Logger
	stop   context.CancelFunc
	done   chan struct{}

	mu      sync.Mutex
	offsets map[key]int64
	changed bool
}

func newMirror(c client, from batch.Resume, offsets map[key]int64) *mirror {
	group := cmp.Or(c.params.Get("group"), "tine:"+from.Topology+":"+from.Source)
	if group == "off" {
		return nil
	}
	ctx, stop := context.WithCancel(context.Background())
	m := &mirror{client: c, group: group, logger: from.Logger, stop: stop, done: make(chan struct{}), offsets: offsets, changed: true}
	go m.run(ctx)
	return m
}

func (m *mirror) note(offsets map[key]int64) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.Copy(m.offsets, offsets)
	m.changed = true
}

func (m *mirror) run(ctx context.Context) {
	defer close(m.done)
	var sent time.Time
	var failed error
	for last := false; !last; {
		last = !pause(ctx, mirrorEvery)
		m.mu.Lock()
		offsets, due := maps.Clone(m.offsets), m.changed || failed != nil || time.Since(sent) > mirrorAgain
		m.changed = false
		m.mu.Unlock()
		if !due || len(offsets) == 0 {
			continue
		}
		var err error
		if last {
			err = m.send(context.WithoutCancel(ctx), mirrorLast, offsets)
		} else {
			err = m.send(ctx, m.timeout, offsets)
			if ctx.Err() != nil {
				m.note(nil) // Cut short, so the last copy is still to be made.
				continue
			}
		}
		if err != nil && failed == nil {
			m.logger.Warn("offsets are not reaching the consumer group, so lag monitors will be behind; "+
				"group=off in the URL turns this off", "group", m.group, "cause", err)
		}
		sent, failed = time.Now(), err
	}
}

func (m *mirror) send(ctx context.Context, limit time.Duration, offsets map[key]int64) error {
	var all kadm.Offsets
	for k, offset := range offsets {
		all.AddOffset(k.topic, k.number, offset, noEpoch)
	}
	responses, err := within(ctx, limit, func(ctx context.Context) (kadm.OffsetResponses, error) {
		return kadm.NewClient(m.Client).CommitOffsets(ctx, m.group, all)
	})
	return cmp.Or(err, responses.Error())
}

func (m *mirror) close() {
	if m != nil {
		m.stop()
		<-m.done
	}
}
