// Package redisconn is what the Redis store and the Redis Streams connector share: the
// URL, the way to a key's primary, the wait for durability, and the kinds of error.
package redisconn
