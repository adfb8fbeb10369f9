// Package redisstream reads and writes Redis Streams exactly once, on Redis 7.0 or
// later: one server, Sentinel or Cluster. A URL is that of the Redis store, with
// the parameter stream, as in redis://HOST:6379/0?stream=orders.
//
// The source uses no consumer group: its positions commit with the topology's
// tables. Redis itself passes over entries that are gone, so the source counts
// them, and stops if it misses one. docs/redis-streams.md has the details.
package redisstream
