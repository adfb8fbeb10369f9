package redis_test

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

const headKey = "tine:{test}:head"

// newFormat1 returns a table as the first release wrote it. It takes several writes to pack.
func newFormat1(t *testing.T) *modelled {
	m := newModelled(t)
	m.want = numbered(0, 5000, 1, []byte("1"))
	maps.Copy(m.want, numbered(3000, 3012, 1, make([]byte, 500<<10)))
	m.want[""] = []byte{}
	pipeline := m.server.Client.Pipeline()
	for key, value := range m.want {
		pipeline.HSet(t.Context(), hashKey, key, value)
		pipeline.Do(t.Context(), "ZADD", looseKey, 0, key)
	}
	record := strings.Replace(m.server.Do(t, "HGET", headKey, "record"), `"format":2`, `"format":1`, 1)
	pipeline.HSet(t.Context(), headKey, "rows:table:t", len(m.want), "record", record, "version", "of format 1")
	_, err := pipeline.Exec(t.Context())
	must(t, err)
	return m
}

// fenceFor lets a Fence make so many writes, and reports whether it needed no more.
func (m *modelled) fenceFor(writes int) (finished bool) {
	ctx, cancel := context.WithCancel(m.Context())
	defer cancel()
	versions := map[string]bool{}
	_, err := m.ledger.Fence(watched{ctx, func() {
		versions[m.server.Do(m, "HGET", headKey, "version")] = true
		if len(versions) > writes {
			cancel()
		}
	}}, 2)
	if !errors.Is(err, context.Canceled) {
		must(m.T, err)
	}
	return err == nil
}

func (m *modelled) isMigrated() {
	m.Helper()
	if m.members(looseKey) > 0 || m.server.Do(m, "HEXISTS", headKey, "rows:table:t") != "0" {
		m.Fatalf("%d keys are loose, and the head has %s", m.members(looseKey), m.server.Do(m, "HKEYS", headKey))
	}
}

func (m *modelled) hasBoundedPages() {
	m.Helper()
	page, err := m.ledger.Scan(m.Context(), tableID, []byte("key 0002990"), 2000)
	must(m.T, err)
	if len(page.Rows) > 4<<20 {
		m.Errorf("a page has %d bytes", len(page.Rows))
	}
}

func TestFormat1IsReadWithNoWrite(t *testing.T) {
	t.Parallel()
	m := newFormat1(t)
	m.isWhole()
	m.hasBoundedPages()
	if version := m.server.Do(t, "HGET", headKey, "version"); version != "of format 1" || m.members(blocksKey) > 0 {
		t.Error("a read has changed the store")
	}
}

func TestMigrationGoesOnAfterAnyOfItsWrites(t *testing.T) {
	t.Parallel()
	writes := 1
	for finished := false; !finished; writes++ {
		m := newFormat1(t)
		finished = m.fenceFor(writes)
		m.isWhole()
		m.hasBoundedPages()
		m.fence()
		m.isMigrated()
		m.hasBoundedPages()
		m.fold(numbered(0, 6000, 7, []byte("2")))
		m.fold(numbered(0, 6000, 500, nil))
		m.isWhole()
	}
	if writes < 5 {
		t.Errorf("it was stopped at only %d places", writes-2)
	}
}

func TestFullServerMigrates(t *testing.T) {
	t.Parallel()
	m := newFormat1(t)
	m.server.Do(t, "CONFIG", "SET", "maxmemory", "1")
	m.fence()
	m.isMigrated()
	m.isWhole()
}

func TestDamagedTableOfFormat1IsReportedAndCanBeReset(t *testing.T) {
	t.Parallel()
	m := newFormat1(t)
	m.server.Do(t, "HDEL", hashKey, "key 0000001")
	m.fence()
	_, err := m.ledger.Scan(t.Context(), tableID, nil, 1)
	failsWith(t, err, batch.ErrCorrupt, "tine state reset")
	must(t, state.Reset(t.Context(), open(t, m.server.LossyURL()), "test"))
	clear(m.want)
	m.isWhole()
}
