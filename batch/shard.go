package batch

import "github.com/zeebo/xxh3"

// Shards is the number of shards that keys are hashed to, whatever the
// parallelism. It is part of the stored format.
const Shards = 256

// Shard is a fixed share of all keys. One task owns it at a time.
type Shard uint8

// ShardOf returns the shard of an encoded key: the top byte of its XXH3-64 hash, unless the key ends in the suffix
// that [Shard.Place] adds. It is part of the stored format.
func ShardOf(key []byte) Shard {
	if n := len(key); n >= PlaceSize && key[n-2] == placeMark[1] && key[n-3] == placeMark[0] {
		return Shard(key[n-1])
	}
	return Shard(xxh3.Hash(key) >> 56)
}

// No UTF-8 text has these bytes. A key that ends in them by chance is merely sharded by its last byte.
const placeMark = "\xff\xfe"

// PlaceSize is how many bytes [Shard.Place] adds.
const PlaceSize = len(placeMark) + 1

// Place appends a suffix that puts a key in this shard, so that keys which are used together can share one.
func (s Shard) Place(key []byte) []byte { return append(append(key, placeMark...), byte(s)) }
