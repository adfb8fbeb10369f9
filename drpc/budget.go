package drpc

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/query"
)

// The bytes that requests may hold at once. Posts and reads have separate budgets, so that posts cannot starve
// reads.
const postBudget, readBudget = 128 << 20, 64 << 20

// budget limits the memory that requests of one kind hold.
type budget struct {
	bytes *semaphore.Weighted
	busy  error
}

func newBudget(bytes int64, of string) budget {
	busy := batch.Errorf(query.ErrBusy, "the server has its limit of %d MiB of %s in hand: try again shortly", bytes>>20, of)
	return budget{bytes: semaphore.NewWeighted(bytes), busy: busy}
}

// reservation is the part of a budget that one request holds.
type reservation struct {
	of    budget
	bytes int64
}

// tryReserve fails at once if there is no room. It is for a request that has already been read, and so would hold
// its memory while it waited.
func (b budget) tryReserve(bytes int64) (*reservation, error) {
	if bytes > 0 && !b.bytes.TryAcquire(bytes) {
		return nil, b.busy
	}
	return &reservation{b, bytes}, nil
}

// reserve waits up to clientTimeout for room. It is for a request whose body has not been read yet.
func (b budget) reserve(ctx context.Context, bytes int64) (*reservation, error) {
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	if b.bytes.Acquire(ctx, bytes) != nil {
		return nil, b.busy
	}
	return &reservation{b, bytes}, nil
}

func (s *reservation) shrinkTo(bytes int64) {
	if bytes < s.bytes {
		s.of.bytes.Release(s.bytes - bytes)
		s.bytes = bytes
	}
}

func (s *reservation) release() { s.shrinkTo(0) }

// postCost estimates the memory that a post needs: its body, which is copied as it is read, and the events of one
// write. A short body may have many events, each far longer once it is encoded.
func postCost(body int64) int64 { return 2*body + min(32*body, 2<<20) }

// readCost estimates the memory that a read needs: one copy as it arrives, and one once parsed. Small requests are
// free, since maxRequests already bounds them.
func readCost(size int64) int64 {
	if size <= countedBytes {
		return 0
	}
	return 2 * size
}
