package redisconn

import (
	"errors"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
)

// FuzzURL puts a secret within a password that is not percent-encoded. It makes no client, since one may dial.
func FuzzURL(f *testing.F) {
	f.Add("redis", "", "", "localhost:6379/0?replicas=1&stream=a")
	f.Add("rediss", "12/", "#", "[::1]")
	f.Add("redis", "%", "@", "localhost:26379?master_name=m&addr=localhost:26380")
	f.Add("redis", "a&", "?", "localhost?tls_ca=ca.pem")
	f.Fuzz(func(t *testing.T, scheme, before, after, rest string) {
		const secret = "hunter2"
		password, all := before+secret+after, scheme+before+after+rest
		if strings.Contains(all, secret) || strings.ContainsAny(scheme, ":/?") {
			return
		}
		for _, url := range []string{
			scheme + "://me:" + password + "@" + rest,
			scheme + "://localhost?master_name=m&password=" + strings.ReplaceAll(password, "=", ""),
		} {
			if strings.EqualFold(scheme, "rediss") && strings.Contains(url, "?") {
				continue // It may name a file to read.
			}
			a, err := Parse(url)
			if err != nil {
				if !errors.Is(err, batch.ErrInvalid) || strings.Contains(err.Error(), secret) {
					t.Fatalf("%q: %v", url, err)
				}
				continue
			}
			a.Take("stream")
			if strings.Contains(a.String(), secret) || a.replicas < 0 || a.Take("stream") != nil {
				t.Fatalf("%q is %s, with %d replicas", url, a, a.replicas)
			}
		}
	})
}
