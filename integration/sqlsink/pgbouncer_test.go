//go:build interop

package sqlsink_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/sqlsink"
)

func TestInteropPgBouncer(t *testing.T) {
	scenarios(t, map[string]func(*rig){
		"it has too many clients": bouncerIsFull("max_client_conn", "max_client_conn = 1"),
		"it has no free server":   bouncerIsFull("query_wait_timeout", "default_pool_size = 1", "query_wait_timeout = 1"),
		"the login is wrong":      bouncerRefusesLogin,
		"it pools by transaction": bouncerPoolsByTransaction,
		"a statement is gone":     bouncerForgetsStatements,
	})
}

func bouncerIsFull(cause string, settings ...string) func(*rig) {
	return func(r *rig) {
		r.add(3)
		url := r.pg.Bouncer(r, settings...)
		other := r.connect(url)
		_, err := other.Exec("SELECT 1")
		must(r, err)
		h := r.start(sqlsink.Each(r.connect(url), insert))
		r.awaitTrouble(h, cause)
		must(r, other.Close())
		must(r, h.CatchUp(r.Context()))
		r.want(r.fed...)
	}
}

func bouncerRefusesLogin(r *rig) {
	r.add(1)
	url := r.pg.Bouncer(r)
	for text, wrong := range map[string]string{
		"authentication failed":         strings.Replace(url, "@", "x@", 1),
		"no such database":              strings.Replace(url, "/postgres?", "/typo?", 1),
		"unsupported startup parameter": url + "&work_mem=1MB",
	} {
		failsWith(r, r.drain(sqlsink.Each(r.connect(wrong), insert)), batch.ErrInvalid, text)
	}
}

// A second run finds the statements that the first has prepared.
func bouncerPoolsByTransaction(r *rig) {
	url := r.pg.Bouncer(r, "pool_mode = transaction", "default_pool_size = 1")
	run := func(url string) error {
		r.add(2)
		return r.drain(sqlsink.Each(r.connect(url), insert))
	}
	must(r, run(url))
	err := run(url)
	failsWith(r, err, batch.ErrInvalid, "already exists")
	failsWith(r, err, batch.ErrInvalid, "default_query_exec_mode=exec")
	for range 2 {
		must(r, run(url+"&default_query_exec_mode=exec"))
	}
	r.want(r.fed...)
}

// A client that is given another server does not find what it has prepared.
func bouncerForgetsStatements(r *rig) {
	r.feed.Add("a", "b")
	err := r.drain(sqlsink.Each(r.connect(r.pg.URL()), func(ctx context.Context, tx *sql.Tx, text string) error {
		if _, err := tx.ExecContext(ctx, "DEALLOCATE ALL"); err != nil {
			return err
		}
		return insert(ctx, tx, text)
	}))
	failsWith(r, err, batch.ErrInvalid, "default_query_exec_mode=exec")
}
