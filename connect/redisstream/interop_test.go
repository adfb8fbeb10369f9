//go:build interop

package redisstream_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/redisstream"
	"github.com/tine/tine/internal/redistest"
)

// trimAcked has a consumer group acknowledge some entries and keep the others pending.
// It then adds an entry with a trim, which takes just those that were acknowledged.
func trimAcked(t *testing.T, server *redistest.Server, next int, acked ...string) {
	t.Helper()
	server.Do(t, "XREADGROUP", "GROUP", "g", "c", "STREAMS", "s", ">")
	for _, n := range acked {
		server.Do(t, "XACK", "s", "g", n+"-0")
	}
	server.Do(t, "XADD", "s", "ACKED", "MAXLEN", 0, fmt.Sprint(next, "-0"), "data", next)
}

func TestInteropAckedTrim(t *testing.T) {
	redistest.UseRecent(t)
	server := redistest.Start(t)
	source := redisstream.Data(server.URL() + "?stream=s")
	refill := func(t *testing.T, entries int) {
		server.Do(t, "FLUSHALL")
		fill(t, server, 1, entries)
		server.Do(t, "XGROUP", "CREATE", "s", "g", 0)
	}

	t.Run("of entries that were read", func(t *testing.T) {
		refill(t, 9)
		d := drive(t, source)
		d.read(4)
		trimAcked(t, server, 10, "2", "3", "4")
		want(t, contents(t, server, "s"), append([]string{"1"}, numbers(5, 10)...)...)
		want(t, d.read(1), "5")
		want(t, d.read(100), numbers(6, 10)...)
		trimAcked(t, server, 11, "10")
		d.stop()
		want(t, d.read(100), "11")
	})

	t.Run("of the last entry read and the next", func(t *testing.T) {
		refill(t, 9)
		d := drive(t, source)
		d.read(4)
		trimAcked(t, server, 10, "4", "5")
		_, err := d.try(1)
		wantError(t, err, batch.ErrLostInput, "lost 1 unread entry after ID 4-0")
		d.seek("next")
		want(t, d.read(100), numbers(6, 10)...)
	})

	t.Run("ahead of a drain", func(t *testing.T) {
		refill(t, 9)
		d := drive(t, source)
		d.drain = true
		d.read(4)
		trimAcked(t, server, 10, "7")
		d.fails(batch.ErrLostInput, "lost 1 unread entry")
	})

	// It must stop if an unread entry is taken, and only then.
	for seed := range uint64(50) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			refill(t, 8)
			d := drive(t, source)
			read := 0
			for last := 8; last < 20; last++ {
				upTo := min(last, read+1+random.IntN(2))
				want(t, d.read(upTo-read), numbers(read+1, upTo)...)
				read = upTo
				acked := slices.DeleteFunc(numbers(1, read), func(string) bool { return random.IntN(4) > 0 })
				loses := read < last && random.IntN(20) == 0
				if loses {
					acked = append(acked, fmt.Sprint(read+1+random.IntN(last-read)))
				}
				trimAcked(t, server, last+1, acked...)
				if random.IntN(3) == 0 {
					d.stop()
				}
				if loses {
					d.fails(batch.ErrLostInput, "lost 1 unread entry")
					return
				}
			}
			want(t, d.read(100), numbers(read+1, 20)...)
		})
	}
}
