//go:build interop

package sqlsink_test

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/connecttest"
	"github.com/tine/tine/connect/sqlsink"
	"github.com/tine/tine/integration/internal/mariadbtest"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// maria is a rig on MariaDB, whose sinks log in as an ordinary user.
type maria struct {
	*rig
	server *mariadbtest.Server
	clerk  *sql.DB
}

func newMaria(t *testing.T, server *mariadbtest.Server) maria {
	server.Exec(t, `DROP TABLE IF EXISTS texts, tine_marks; CREATE TABLE texts (n SERIAL, text VARCHAR(200));
		CREATE OR REPLACE USER clerk IDENTIFIED BY 'secret'; GRANT ALL ON test.* TO clerk`)
	return maria{rigOn(t, server.SQL), server, server.Connect(t, "clerk:secret", "")}
}

func (m maria) sink() sqlsink.Sink[string] {
	return execute(m.clerk, "INSERT INTO texts (text) VALUES (?)")
}

func TestInteropMariaDB(t *testing.T) {
	server := mariadbtest.Start(t)
	t.Run("the contract", func(t *testing.T) {
		connecttest.Sink(t, func(t *testing.T) connecttest.Output[string] {
			m := newMaria(t, server)
			return connecttest.Output[string]{Sink: m.sink(), Visible: m.texts}
		})
	})
	for name, scenario := range map[string]func(maria){
		"it is read-only":                 maria.readOnly,
		"it has no connection to spare":   maria.full,
		"the mark is locked":              maria.locked,
		"it crashes":                      maria.crashes,
		"names differ in case":            maria.namesInCase,
		"an older table ignores case":     maria.olderTable,
		"bad rows are refused":            maria.badRows,
		"mistakes stop it, and lose none": maria.mistakes,
	} {
		t.Run(name, func(t *testing.T) { scenario(newMaria(t, server)) })
	}
}

// waits demands that a sink names a cause, and goes on when that has ended.
func (m maria) waits(sink batch.Sink[string], cause string, end func()) {
	m.add(3)
	h := m.start(sink)
	m.awaitTrouble(h, cause)
	end()
	must(m, h.CatchUp(m.Context()))
	must(m, h.Close())
	m.want(m.fed...)
}

// The first time it cannot make its table, and the second time it cannot write.
func (m maria) readOnly() {
	for range 2 {
		m.db.Exec(m, "SET GLOBAL read_only = 1")
		m.waits(m.sink(), "--read-only", func() { m.db.Exec(m, "SET GLOBAL read_only = 0") })
	}
}

func (m maria) full() {
	m.db.Exec(m, "ALTER USER clerk WITH MAX_USER_CONNECTIONS 1")
	other := m.server.Connect(m, "clerk:secret", "")
	m.await("a connection", func() bool { return other.Ping() == nil }) // Those of other tests may still be closing.
	m.waits(m.sink(), "max_user_connections", func() { must(m, other.Close()) })
}

func (m maria) locked() {
	m.add(1)
	must(m, m.drain(m.sink()))
	tx, err := m.db.DB.BeginTx(m.Context(), nil)
	must(m, err)
	_, err = tx.Exec("UPDATE tine_marks SET txid = txid + 1")
	must(m, err)
	m.clerk = m.server.Connect(m, "clerk:secret", "innodb_lock_wait_timeout=0")
	m.waits(m.sink(), "Lock wait timeout", func() { must(m, tx.Rollback()) })
}

func (m maria) crashes() {
	crash := sync.OnceFunc(m.server.Kill)
	sink := sqlsink.Each(m.clerk, func(ctx context.Context, tx *sql.Tx, text string) error {
		if text == "1" {
			crash()
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO texts (text) VALUES (?)", text)
		return err
	})
	m.waits(sink, "connection refused", func() { must(m, m.server.Restart()) })
}

// drainAs writes its own names, as a topology and a sink of those names.
func (m maria) drainAs(name, sink string) error {
	topology := trident.New(name)
	trident.From(topology, "in", tridenttest.NewFeed(name+"/"+sink)).To(sink, m.sink())
	return rigOn(m.T, m.db).run(topology, trident.WithDrain()).Wait()
}

func (m maria) namesInCase() {
	must(m, m.drainAs("orders", "out"))
	must(m, m.drainAs("Orders", "out"))
	must(m, m.drainAs("orders", "Out"))
	m.want("orders/out", "Orders/out", "orders/Out")
}

// The table is as earlier releases made it. Its marks outlast the ALTER.
func (m maria) olderTable() {
	m.db.Exec(m, `CREATE TABLE tine_marks (topology VARCHAR(100) NOT NULL, sink VARCHAR(100) NOT NULL,
		txid BIGINT NOT NULL, commit_id BIGINT NOT NULL, PRIMARY KEY (topology, sink))`)
	m.add(1)
	must(m, m.drain(m.sink()))
	err := m.drainAs("Test", "out")
	failsWith(m, err, batch.ErrInvalid, `sink "out" of topology "test"`)
	m.db.Exec(m, err.Error()[strings.Index(err.Error(), "ALTER TABLE"):])
	must(m, m.drainAs("Test", "out"))
	m.add(1)
	must(m, m.drain(m.sink()))
	m.want("0", "Test/out", "1")
}

func (m maria) badRows() {
	m.db.Exec(m, "ALTER TABLE texts ADD UNIQUE (text), ADD CHECK (text <> '13'), ADD number INT")
	bad := []string{"1", "13", "word", "4 and more", "9999999999"}
	m.feed.Add(slices.Concat([]string{"1"}, bad, []string{"2"})...)
	letters, err := m.sift(execute(m.clerk, "INSERT INTO texts (text, number) VALUES (?, text)"))
	must(m, err)
	if !slices.Equal(letters, bad) {
		m.Errorf("the dead letters are %q", letters)
	}
	m.want("1", "2")
}

func (m maria) mistakes() {
	m.add(2)
	for text, sink := range map[string]sqlsink.Sink[string]{
		"SQL syntax":    execute(m.clerk, "INSRT INTO texts VALUES (?)"),
		"doesn't exist": execute(m.clerk, "INSERT INTO nowhere VALUES (?)"),
		"Column count":  execute(m.clerk, "INSERT INTO texts VALUES (?)"),
		"ambiguous":     execute(m.clerk, "INSERT INTO texts (text) SELECT text FROM texts a, texts b WHERE a.n = ?"),
		"Access denied": execute(m.server.Connect(m, "clerk:wrong", ""), "INSERT INTO texts (text) VALUES (?)"),
	} {
		letters, err := m.sift(sink)
		failsWith(m, err, batch.ErrInvalid, text)
		if len(letters) > 0 {
			m.Errorf("%v, with the dead letters %q", err, letters)
		}
	}
	_, err := m.sift(m.sink())
	must(m, err)
	m.want(m.fed...)
}
