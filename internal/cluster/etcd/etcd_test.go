package etcd_test

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/certtest"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/cluster/etcd"
	"github.com/tine/tine/internal/etcdtest"
)

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func tryJoin(t *testing.T, url, id, build string, patience time.Duration) (cluster.Membership, error) {
	registry, err := etcd.New(url, patience, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	m, err := registry.Join(t.Context(), "test", cluster.Member{ID: id, Build: build, Tasks: 1})
	if err == nil {
		t.Cleanup(func() { m.Leave() })
	}
	return m, err
}

func join(t *testing.T, url, id, build string) cluster.Membership {
	t.Helper()
	return must[cluster.Membership](t)(tryJoin(t, url, id, build, 4*time.Second))
}

// eventually calls check at an interval until it returns nil, and fails the test after a minute.
func eventually(t *testing.T, interval time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(interval)
	}
}

// sees waits for a view with these workers, in order, and this build.
func sees(t *testing.T, m cluster.Membership, build string, ids ...string) {
	t.Helper()
	for {
		view, changed := m.View()
		if view.Assignment.Build == build && slices.EqualFunc(view.Workers, ids, func(w cluster.Member, id string) bool { return w.ID == id }) {
			return
		}
		select {
		case <-changed:
		case <-time.After(time.Minute):
			t.Fatalf("the view is %+v, want %q of build %q; trouble: %v", view, ids, build, m.Trouble())
		}
	}
}

func TestWorkersComeResignAndLeave(t *testing.T) {
	t.Parallel()
	server := etcdtest.Start(t)
	b := join(t, server.URL(), "b", "1")
	a := join(t, server.Addr(), "a", "1")
	join(t, server.URL()+"/other", "stranger", "1")
	sees(t, b, "", "b", "a")

	a.Assign(cluster.Assignment{Build: "not the leader's"})
	b.Assign(cluster.Assignment{Build: "1"})
	sees(t, a, "1", "b", "a")

	b.Resign()
	if view, _ := b.View(); view.Workers[0].ID != "a" {
		t.Errorf("a worker that has resigned still leads in %+v", view)
	}
	sees(t, b, "1", "a", "b")
	if a.Leave() {
		t.Error("the first to leave was the last")
	}
	sees(t, b, "1", "b")
	if !b.Leave() {
		t.Error("the last to leave was not")
	}
}

func TestEvictedWorkerThatLivesListsItselfAsTheNewest(t *testing.T) {
	t.Parallel()
	server := etcdtest.Start(t)
	a := join(t, server.URL(), "a", "1")
	b := join(t, server.URL(), "b", "1")
	if must[bool](t)(b.Evict(t.Context(), cluster.Member{ID: "unlisted"})) {
		t.Error("a worker that was not listed was evicted")
	}
	if !must[bool](t)(b.Evict(t.Context(), cluster.Member{ID: "a"})) {
		t.Error("the leader was not evicted")
	}
	sees(t, a, "", "b", "a")
	sees(t, b, "", "b", "a")
}

func TestAssignmentThatDoesNotChangeIsNotWritten(t *testing.T) {
	t.Parallel()
	server := etcdtest.Start(t)
	m := join(t, server.URL(), "a", "1")
	for range 100 {
		m.Assign(cluster.Assignment{Build: "1", Owners: []string{"a"}, LeftOut: map[string]string{"b": "no file caf\xe9"}})
		sees(t, m, "1", "a")
	}
	join(t, server.URL(), "b", "1")
	sees(t, m, "1", "a", "b")
	if reply := must[*clientv3.GetResponse](t)(server.Client(t).Get(t.Context(), "/tine/test/assignment")); reply.Kvs[0].Version != 1 {
		t.Errorf("it was written %d times", reply.Kvs[0].Version)
	}
}

func TestRunningBuildComesBackFirstAfterAWipe(t *testing.T) {
	t.Parallel()
	server := etcdtest.Start(t)
	old := join(t, server.URL(), "old", "1")
	standby := join(t, server.URL(), "standby", "2")
	old.Assign(cluster.Assignment{Build: "1"})
	sees(t, standby, "1", "old", "standby")
	server.Kill()
	must[int](t)(0, server.Wipe())
	registry := must[*etcd.Registry](t)(etcd.New(server.URL(), time.Minute, nil))
	eventually(t, 10*time.Millisecond, func() error {
		view := must[map[string]cluster.View](t)(registry.Views(t.Context()))["test"]
		if leader, known := view.Leader(); known && leader.ID != "old" {
			t.Fatalf("the standby leads in %+v", view)
		}
		if len(view.Workers) != 2 || view.Assignment.Build != "1" {
			return fmt.Errorf("the view is %+v, want two workers and build 1", view)
		}
		return nil
	})
}

func failsWith(t *testing.T, url string, kind error, phrase string) {
	t.Helper()
	patience := time.Minute
	if errors.Is(kind, batch.ErrTransient) {
		patience = 2 * time.Second
	}
	if _, err := tryJoin(t, url, "a", "1", patience); !errors.Is(err, kind) || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "hush") {
		t.Errorf("%s: got %v, want %v with %q and no password", url, err, kind, phrase)
	}
}

// withLogin starts a server whose user tine may use the default prefix, and returns that user's URL.
func withLogin(t *testing.T) (*etcdtest.Server, string) {
	server := etcdtest.Start(t, "--bcrypt-cost", "4")
	client := server.Client(t)
	ctx := t.Context()
	for _, user := range []string{"root", "tine"} {
		must[*clientv3.AuthUserAddResponse](t)(client.UserAdd(ctx, user, "hush,@1"))
		must[*clientv3.AuthRoleAddResponse](t)(client.RoleAdd(ctx, user))
		must[*clientv3.AuthUserGrantRoleResponse](t)(client.UserGrantRole(ctx, user, user))
	}
	must[*clientv3.AuthRoleGrantPermissionResponse](t)(client.RoleGrantPermission(ctx, "tine", "/tine/", clientv3.GetPrefixRangeEnd("/tine/"), clientv3.PermissionType(clientv3.PermReadWrite)))
	must[*clientv3.AuthEnableResponse](t)(client.AuthEnable(ctx))
	return server, "http://tine:hush%2C%401@" + server.Addr()
}

func TestPassword(t *testing.T) {
	t.Parallel()
	server, url := withLogin(t)
	failsWith(t, server.URL(), batch.ErrInvalid, "give the login")
	failsWith(t, "http://tine:hush@"+server.Addr(), batch.ErrInvalid, "invalid user ID or password")
	failsWith(t, url+"/other", batch.ErrInvalid, "the prefix /other/")
	m := join(t, url, "a", "1")

	server.Kill() // That ends the tokens of all logins.
	must[int](t)(0, server.Restart())
	join(t, url, "b", "1")
	sees(t, m, "", "a", "b")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	cert, key := certtest.Write(t)
	server := etcdtest.Start(t, "--cert-file", cert, "--key-file", key, "--trusted-ca-file", cert, "--client-cert-auth")
	sees(t, join(t, server.URL()+"?tls_ca="+cert+"&tls_cert="+cert+"&tls_key="+key, "a", "1"), "", "a")
	failsWith(t, server.URL(), batch.ErrTransient, "is out of reach")
}

func TestMalformedURLs(t *testing.T) {
	for url, phrase := range map[string]string{
		" , ":                           "there is none",
		"redis://127.0.0.1":             "write http://",
		"http://u:hush/1@127.0.0.1":     "percent-encoded",
		"http://u:123,hush@127.0.0.1":   "percent-encoded",
		"http://u:hush#1@127.0.0.1":     "percent-encoded",
		"http://a,https://b":            "some are http and some https",
		"http://127.0.0.1?tls_ca=x":     "https://",
		"https://127.0.0.1?cacert=hush": `no parameter "cacert"`,
	} {
		failsWith(t, url, batch.ErrInvalid, phrase)
	}
}
