package stored

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tine/tine/internal/redistest"
)

// dumpRedis writes all keys as commands that redis-cli reads. An RDB file would load on no older server.
func dumpRedis(t *testing.T, server *redistest.Server) (dump []byte) {
	command := func(words ...string) {
		for _, word := range words {
			dump = append(dump, '"')
			for _, c := range []byte(word) {
				if c < ' ' || c > '~' || c == '"' || c == '\\' {
					dump = fmt.Appendf(dump, `\x%02x`, c)
				} else {
					dump = append(dump, c)
				}
			}
			dump = append(dump, `" `...)
		}
		dump[len(dump)-1] = '\n'
	}
	ctx, client := t.Context(), server.Client
	for _, key := range slices.Sorted(slices.Values(must(client.Keys(ctx, "*").Result())(t))) {
		switch kind := server.Do(t, "TYPE", key); kind {
		case "hash":
			fields := must(client.HGetAll(ctx, key).Result())(t)
			for _, field := range slices.Sorted(maps.Keys(fields)) {
				command("HSET", key, field, fields[field])
			}
		case "zset":
			for _, z := range must(client.ZRangeWithScores(ctx, key, 0, -1).Result())(t) {
				command("ZADD", key, fmt.Sprint(z.Score), fmt.Sprint(z.Member))
			}
		case "set":
			command(append([]string{"SADD", key}, must(client.SMembers(ctx, key).Result())(t)...)...)
		default:
			t.Fatalf("%s is a %s", key, kind)
		}
	}
	return dump
}

func loadRedis(t *testing.T, server *redistest.Server, dump []byte) {
	pipeline := server.Client.Pipeline()
	for rest := range strings.Lines(string(dump)) {
		var words []any
		for rest != "" {
			quoted := must(strconv.QuotedPrefix(rest))(t)
			words, rest = append(words, must(strconv.Unquote(quoted))(t)), rest[len(quoted)+1:]
		}
		pipeline.Do(t.Context(), words...)
	}
	must(pipeline.Exec(t.Context()))(t)
}
