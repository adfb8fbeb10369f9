package redisstream

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tine/tine/internal/redisconn"
)

// trimsPerDelay is how many trims are pending at a time, however many commits there are.
const trimsPerDelay = 8

// trimmer deletes the entries before cursors that were committed a while ago. It keeps the entry at the cursor,
// which the reader uses to recognize the stream.
type trimmer struct {
	client *redisconn.Client
	logger *slog.Logger
	delay  time.Duration

	mu        sync.Mutex
	committed map[string]position
}

// onCommit returns the function to call when the streams' present positions have committed.
func (t *trimmer) onCommit(streams []*stream) func() {
	cursors := map[string]position{}
	for _, s := range streams {
		if s.Sum != "" { // A seek alone deletes nothing.
			cursors[s.name] = s.position
		}
	}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		maps.Copy(t.committed, cursors)
	}
}

func (t *trimmer) take() (cursors map[string]position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	cursors = t.committed
	t.committed = map[string]position{}
	return cursors
}

func (t *trimmer) run(ctx context.Context) {
	var pending [trimsPerDelay]map[string]position
	due := map[string]position{}
	for i := 0; ; i = (i + 1) % len(pending) {
		maps.Copy(due, pending[i])
		pending[i] = t.take()
		for name, cursor := range due {
			if err := t.trim(ctx, name, cursor); err == nil {
				delete(due, name)
			} else if ctx.Err() == nil {
				t.logger.Warn("could not trim a stream", "stream", name, "cause", err)
			}
		}
		select {
		case <-time.After(max(t.delay/trimsPerDelay, time.Millisecond)):
		case <-ctx.Done():
			return
		}
	}
}

// trim deletes whole radix tree nodes, a bounded number per call, and then the remaining entries of the last node.
func (t *trimmer) trim(ctx context.Context, name string, cursor position) error {
	v, err := readView(ctx, t.client, name, cursor.ID, lastID, 1)
	if err != nil || v.isOtherStream(cursor) || v.hasHoleAt(cursor) {
		return err // If another stream has replaced it, those entries are unread.
	}
	return t.client.On(ctx, name, func(server *goredis.Client) error {
		for {
			removed, err := server.XTrimMinIDApprox(ctx, name, cursor.ID.String(), 0).Result()
			if err != nil {
				return err
			}
			if removed == 0 {
				return server.XTrimMinID(ctx, name, cursor.ID.String()).Err()
			}
		}
	})
}
