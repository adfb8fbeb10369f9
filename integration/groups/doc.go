// Package groups tests topologies whose shards are spread over groups in Redis, through the public API.
package groups
