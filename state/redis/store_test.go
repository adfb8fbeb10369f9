package redis_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/redis"
	"github.com/tine/tine/state/storetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func failsWith(t *testing.T, err, kind error, phrase string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v, want an error of kind %q with %q and no password", err, kind, phrase)
	}
}

func open(t *testing.T, url string) *redis.Store {
	t.Helper()
	store, err := redis.Open(url)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func fence(t *testing.T, url string) error {
	_, err := open(t, url).Ledger("test").Fence(t.Context(), 1)
	return err
}

func runContract(t *testing.T, params string, servers ...*redistest.Server) {
	last := ""
	storetest.Run(t, func(t *testing.T, dir string) state.Store {
		for _, server := range servers {
			if dir != last {
				server.Do(t, "FLUSHALL")
			}
		}
		last = dir
		store, err := redis.Open(servers[0].URL() + params)
		must(t, err)
		return store
	})
}

func TestContract(t *testing.T) {
	t.Parallel()
	runContract(t, "", redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always"))
}

func TestContractOnACluster(t *testing.T) {
	t.Parallel()
	runContract(t, "?loss=ok", redistest.Cluster(t)...)
}

func TestWrongURLsAreRefusedWithoutTheirPassword(t *testing.T) {
	for url, phrase := range map[string]string{
		"redis://:secret%zz@host":                       "percent-encoded",
		"redis://:12/secret@host":                       "percent-encoded",
		"redis://:#secret@host":                         "percent-encoded",
		"redis://:?secret@host":                         "percent-encoded",
		"redis://:p@ss?secret@host":                     "percent-encoded",
		"redis://host?master_name=m&password=a&secret":  "percent-encode",
		"redis://:secret@host/zero":                     "database number",
		"redis://:secret@host?replica=1":                "replica",
		"redis://:secret@host?replicas=all":             "number of replicas",
		"redis://:secret@host?loss=yes":                 "only be ok",
		"redis://:secret@host?tls_ca=ca.pem":            "rediss://",
		"redis://host?master_name=m&replica_only=true":  "replicas",
		"redis://host?master_name=m&password=secret%zz": "percent-encoded",
	} {
		_, err := redis.Open(url)
		failsWith(t, err, batch.ErrInvalid, phrase)
	}
	if got := open(t, "redis://u:secret@host:1/2?master_name=m&password=secret").String(); got != "redis://host:1/2?master_name=m" {
		t.Errorf("the store calls itself %s", got)
	}
}

func TestPasswords(t *testing.T) {
	server := redistest.Start(t, "--requirepass", "secret/1")
	must(t, fence(t, "redis://:secret%2F1@"+server.Addr()+"/3?loss=ok"))
	failsWith(t, fence(t, "redis://:secret2@"+server.Addr()), batch.ErrInvalid, "check the URL")
	failsWith(t, fence(t, server.URL()), batch.ErrInvalid, "check the URL")
	failsWith(t, fence(t, "redis://:secret%2F1@"+server.Addr()+"/99"), batch.ErrInvalid, "DB index")
}

func TestUserNeedsAllItsRightsBeforeAnyWrite(t *testing.T) {
	server := redistest.Start(t)
	server.Do(t, "ACL", "SETUSER", "u", "on", ">secret", "~tine:*", "+@all", "-@dangerous", "+info")
	must(t, fence(t, "redis://u:secret@"+server.Addr()+"?loss=ok"))
	server.Do(t, "ACL", "SETUSER", "u", "-zadd")
	failsWith(t, fence(t, "redis://u:secret@"+server.Addr()+"?loss=ok"), batch.ErrInvalid, "may not run ZADD")
}

func TestUnfitServersAreRefused(t *testing.T) {
	server := redistest.Start(t, "--maxmemory-policy", "allkeys-lru")
	failsWith(t, fence(t, server.LossyURL()), batch.ErrInvalid, "noeviction")
	server.Do(t, "CONFIG", "SET", "maxmemory-policy", "volatile-lru")
	must(t, fence(t, server.LossyURL()))

	server.Do(t, "HSET", "tine:{test}:head", "record", `{"format":3}`)
	failsWith(t, fence(t, server.LossyURL()), batch.ErrMismatch, "upgrade Tine")
	failsWith(t, fence(t, redistest.Start(t, "--sentinel").URL()), batch.ErrInvalid, "master_name")
}

func hasWaitAOF(t *testing.T, server *redistest.Server) bool {
	return strings.Contains(server.Do(t, "COMMAND", "INFO", "WAITAOF"), "waitaof")
}

func TestConfirmedWritesWaitForTheAOF(t *testing.T) {
	server := redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always")
	if !hasWaitAOF(t, server) {
		t.Skip("this Redis is older than 7.2, and cannot confirm its AOF")
	}
	ledger := open(t, server.URL()).Ledger("test")
	head, err := ledger.Fence(t.Context(), 1)
	must(t, err)
	must(t, ledger.Append(t.Context(), head.Epoch, batch.Commit{}, state.Entry{Commit: batch.Commit{TxID: 1}}))
	if stats := server.Do(t, "INFO", "commandstats"); !strings.Contains(stats, "cmdstat_waitaof:calls=4,") {
		t.Errorf("want one to see that it is allowed, and waits for the list of topologies, the fence and the commit: %s", stats)
	}
}
