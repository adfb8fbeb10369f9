package batch

import "github.com/zeebo/xxh3"

// Shards is the number of shards that keys are hashed to, whatever the
// parallelism. It is part of the stored format.
const Shards = 256

// Shard is a fixed share of all keys. One task owns it at a time.
type Shard uint8

// ShardOf returns the shard of an encoded key: the top byte of its XXH3-64 hash.
// It is part of the stored format.
func ShardOf(key []byte) Shard { return Shard(xxh3.Hash(key) >> 56) }
