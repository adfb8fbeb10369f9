package app

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

// Go collects whenever the heap has doubled. A collection costs by the pointers that it
// follows, so that suits neither a small heap, for which it is dozens of times a second, each of which
// shows in the latency of queries, nor one that is mostly a cache of plain bytes.
const (
	// heapFloor is allocated and never touched, so it takes no memory. Go has no setting for a least heap.
	heapFloor = 32 << 20
	// leastGrowth is what any heap may gain between collections, if that is no more than doubling.
	leastGrowth = 96 << 20
)

// paceCollector lets the heap grow between collections by an eighth, plus the bytes that the
// collector must scan. It leaves alone a percentage that the user has set.
func paceCollector() (stop func()) {
	floor := make([]byte, heapFloor)
	var stopped atomic.Bool
	var adjust func(last uint64)
	adjust = func(last uint64) {
		heap := []metrics.Sample{{Name: "/gc/gogc:percent"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
		metrics.Read(heap)
		if stopped.Load() || heap[0].Value.Uint64() != last {
			return
		}
		percent := growthPercent(heap[1].Value.Uint64(), heap[2].Value.Uint64())
		if percent != last {
			debug.SetGCPercent(int(percent))
		}
		runtime.AddCleanup(new(*byte), adjust, percent) // After the next collection.
	}
	if os.Getenv("GOGC") == "" {
		adjust(100)
	}
	return func() {
		stopped.Store(true)
		runtime.KeepAlive(floor)
	}
}

// growthPercent goes in fives, since each change stops the program for a moment.
func growthPercent(live, withPointers uint64) uint64 {
	return min(100, (100*max(leastGrowth, live/8+withPointers)/(live+1)+2)/5*5)
}
