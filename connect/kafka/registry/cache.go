package registry

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"
)

// cacheSize is the most schemas that a decoder keeps.
const cacheSize = 1000

// cache keeps what load returns, but no failure. When it is full, any one entry makes room.
// A hit, which each record has, takes no lock: the map is replaced, and never changed.
type cache[K comparable, V any] struct {
	load    func(context.Context, K) (V, error)
	entries atomic.Pointer[map[K]V]
	loading singleflight.Group
	adding  sync.Mutex
}

func newCache[K comparable, V any](load func(context.Context, K) (V, error)) *cache[K, V] {
	c := &cache[K, V]{load: load}
	c.entries.Store(&map[K]V{})
	return c
}

func (c *cache[K, V]) get(key K) (V, error) {
	if value, ok := (*c.entries.Load())[key]; ok {
		return value, nil
	}
	loaded, err, _ := c.loading.Do(fmt.Sprint(key), func() (any, error) {
		if value, ok := (*c.entries.Load())[key]; ok { // Another load has just ended.
			return value, nil
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		value, err := c.load(ctx, key)
		if err == nil {
			c.add(key, value)
		}
		return value, err
	})
	return loaded.(V), err
}

func (c *cache[K, V]) add(key K, value V) {
	c.adding.Lock()
	defer c.adding.Unlock()
	entries := maps.Clone(*c.entries.Load())
	for old := range entries {
		if len(entries) < cacheSize {
			break
		}
		delete(entries, old)
	}
	entries[key] = value
	c.entries.Store(&entries)
}
