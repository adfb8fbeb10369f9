package etcd

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// FuzzURL puts a secret within a password that is not percent-encoded.
func FuzzURL(f *testing.F) {
	f.Add("http://", "", "", "localhost:2379/prefix, localhost:2380")
	f.Add("https://", "12/", ",", "[::1]")
	f.Add("", "1,", "%", "localhost?tls_ca=ca.pem")
	f.Fuzz(func(t *testing.T, scheme, before, after, rest string) {
		const secret = "hunter2"
		urls := scheme + "me:" + before + secret + after + "@" + rest
		if strings.Contains(strings.ToLower(urls), "https") && strings.Contains(urls, "?") {
			return // It may name a file to read.
		}
		if strings.Count(urls, secret) > 1 || strings.Contains(scheme+before, "@") && strings.Contains(before+after, ",") {
			return // The latter is a list, in which the secret is a host.
		}
		a, err := parseAddress(urls)
		if err != nil {
			if strings.Contains(err.Error(), secret) {
				t.Fatalf("%q: %v", urls, err)
			}
			return
		}
		if strings.Contains(fmt.Sprint(a, a.prefix), secret) || !strings.HasSuffix(a.prefix, "/") {
			t.Fatalf("%q is %s, under %q", urls, a, a.prefix)
		}
		if len(a.endpoints) == 0 || slices.ContainsFunc(a.endpoints, func(e string) bool { return strings.HasPrefix(e, "https:") != (a.tls != nil) }) {
			t.Fatalf("%q is %s, and has TLS: %t", urls, a, a.tls != nil)
		}
	})
}
