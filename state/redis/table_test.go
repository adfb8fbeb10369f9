package redis_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/state"
)

const (
	hashKey   = "tine:{test}:table:t"
	looseKey  = "tine:{test}:keys:table:t"
	blocksKey = "tine:{test}:blocks:table:t"
)

var tableID = state.TableID{Kind: state.Values, Name: "t"}

// rows is the content of a table, or changes to it, where nil is a deletion.
type rows map[string][]byte

func numbered(from, to, step int, value []byte) rows {
	r := rows{}
	for n := from; n < to; n += step {
		r[fmt.Sprintf("key %07d", n)] = value
	}
	return r
}

// modelled is a table in Redis, with what it should hold.
type modelled struct {
	*testing.T
	server *redistest.Server
	ledger state.Ledger
	head   state.Head
	want   rows
}

func newModelled(t *testing.T) *modelled {
	m := &modelled{T: t, server: redistest.Start(t), want: rows{}}
	m.ledger = open(t, m.server.LossyURL()).Ledger("test")
	m.fence()
	m.head.Commit = batch.Commit{TxID: 1}
	must(t, m.ledger.Append(t.Context(), m.head.Epoch, batch.Commit{}, state.Entry{Commit: m.head.Commit}))
	return m
}

func (m *modelled) fence() {
	m.Helper()
	head, err := m.ledger.Fence(m.Context(), 1)
	must(m.T, err)
	m.head = head
}

// piece returns the next piece, and takes it for written.
func (m *modelled) piece(changes rows) state.Piece {
	piece := state.Piece{After: m.head.Fold, Through: m.head.Commit, Changes: state.ChangesOf(tableID, changes)}
	m.head.Fold = piece.Next()
	for key, value := range changes {
		if value == nil {
			delete(m.want, key)
		} else {
			m.want[key] = value
		}
	}
	return piece
}

func (m *modelled) fold(changes rows) {
	m.Helper()
	must(m.T, m.ledger.Fold(m.Context(), m.head.Epoch, m.piece(changes)))
}

// scansFrom checks so many pages, or all that are left.
func (m *modelled) scansFrom(start string, limit, pages int) {
	m.Helper()
	keys := slices.Sorted(maps.Keys(m.want))
	at, _ := slices.BinarySearch(keys, start)
	for from := []byte(start); pages > 0; pages-- {
		page, err := m.ledger.Scan(m.Context(), tableID, from, limit)
		must(m.T, err)
		first := at
		for key, value := range page.Rows.All() {
			if at == len(keys) || string(key) != keys[at] || !bytes.Equal(value, m.want[keys[at]]) {
				m.Fatalf("from %.40q came %.40q = %.40q, want the key %.40q", from, key, value, keys[at:min(at+1, len(keys))])
			}
			at++
		}
		if at == len(keys) && page.Next == nil {
			return
		}
		if at == first || at-first > limit || at == len(keys) || string(page.Next) != keys[at] {
			m.Fatalf("a page of %d from %.40q has %d of %d rows, and %.40q next", limit, from, at-first, len(keys)-first, page.Next)
		}
		from = page.Next
	}
}

func (m *modelled) isWhole() {
	m.Helper()
	m.scansFrom("", 1500, len(m.want)+1)
	keys := [][]byte{[]byte("never written")}
	for key := range m.want {
		keys = append(keys, []byte(key))
	}
	values, _, err := m.ledger.Get(m.Context(), tableID, keys)
	must(m.T, err)
	for i, key := range keys {
		if want := m.want[string(key)]; !bytes.Equal(values[i], want) || (values[i] == nil) != (want == nil) {
			m.Fatalf("%.40q is %.40q, want %.40q", key, values[i], want)
		}
	}
}

func (m *modelled) members(key string) int {
	return int(m.server.Client.ZCard(m.Context(), key).Val())
}

// calls counts the calls of a command that a function causes.
func (m *modelled) calls(command string, cause func()) int {
	m.server.Do(m, "CONFIG", "RESETSTAT")
	cause()
	_, stats, _ := strings.Cut(m.server.Do(m, "INFO", "commandstats"), "cmdstat_"+command+":calls=")
	count, _, _ := strings.Cut(stats, ",")
	n, _ := strconv.Atoi(count)
	return n
}

func TestLargeTableAgreesWithAMap(t *testing.T) {
	t.Parallel()
	const space = 40_000
	// The digits are those that an escape, a terminator or a locale could put out of order.
	keyOf := func(n int) string {
		digits := strconv.FormatInt(int64(n)+1<<18, 8)[1:]
		key := strings.Map(func(digit rune) rune { return rune("\x00\x01Ba\x7f"[digit%8%5]) + digit%8/5*0xfe }, digits)
		if n%997 == 0 {
			key += strings.Repeat("\x00\xff", 1+n%3000)
		}
		return strings.TrimPrefix(key, "\x00\x00")
	}
	m, random := newModelled(t), rand.New(rand.NewPCG(1, 2))
	for round := range 120 {
		count := 1 + random.IntN(1<<(4+random.IntN(9)))
		width := min(space, count<<random.IntN(12))
		first, deletions := random.IntN(space-width+1), []float64{0, 0, 0, 0.3, 1}[random.IntN(5)]
		changes := rows{}
		for range count {
			key := keyOf(first + random.IntN(width))
			changes[key] = nil
			if random.Float64() >= deletions {
				changes[key] = fmt.Append(nil, round)
			}
		}
		m.fold(changes)
		m.scansFrom(keyOf(first), 1+random.IntN(1<<random.IntN(10)), 3)
		if round%20 == 0 {
			m.isWhole()
		}
	}
	m.isWhole()

	gone := rows{}
	for key := range m.want {
		gone[key] = nil
	}
	m.fold(gone)
	if left := m.server.Do(t, "EXISTS", hashKey, looseKey, blocksKey); left != "0" {
		t.Errorf("an empty table has %s keys of Redis", left)
	}
}

func TestDenseRowsGoStraightIntoBlocks(t *testing.T) {
	t.Parallel()
	m := newModelled(t)
	for from := 0; from < 10_000; from += 2000 {
		m.fold(numbered(from, from+2000, 1, []byte("1")))
	}
	if loose, blocks := m.members(looseKey), m.members(blocksKey); loose > 0 || blocks > 10_000/25 {
		t.Errorf("there are %d loose keys and %d blocks", loose, blocks)
	}
	for _, step := range []int{1, 100} {
		if n := m.calls("zadd", func() { m.fold(numbered(0, 10_000, step, []byte("2"))) }); n > 0 {
			t.Errorf("an update of one row in %d wrote to an index %d times", step, n)
		}
	}
	m.isWhole()
}

func TestScatteredKeysAreLooseUntilThereAreMany(t *testing.T) {
	for _, each := range []int{20, 100} {
		t.Run(fmt.Sprint(each, " to a piece"), func(t *testing.T) {
			t.Parallel()
			m := newModelled(t)
			m.fold(numbered(0, 1e6, 1000, []byte("1")))
			m.fold(numbered(1, 1e6, 100, []byte("1")))
			most := 0
			for n := range 8000 / each {
				m.fold(numbered(2+n, 1e6, 1e6/each, []byte("2")))
				most = max(most, m.members(looseKey))
			}
			if most < 2000 || most > 3000 {
				t.Errorf("at most %d keys were loose", most)
			}
			m.isWhole()
		})
	}
}

func TestDeletionsAmongVeryLongKeys(t *testing.T) {
	t.Parallel()
	m := newModelled(t)
	long := func(step int, value []byte) rows {
		r := rows{}
		for key := range numbered(0, 600, step, nil) {
			r[key+strings.Repeat("\x00", 10_000)] = value
		}
		return r
	}
	m.fold(long(1, []byte("1")))
	m.fold(long(3, nil)) // Their blocks are too much for one read.
	m.isWhole()
}

func TestReadsAreBoundedInBytesAndNotInCalls(t *testing.T) {
	t.Parallel()
	m := newModelled(t)
	m.fold(numbered(0, 2000, 1, []byte("1")))
	if n := m.calls("hmget", m.isWhole); n > 20 {
		t.Errorf("reading 2000 small rows twice took %d commands", n)
	}
	m.fold(numbered(1000, 1040, 1, make([]byte, 300<<10)))
	page, err := m.ledger.Scan(t.Context(), tableID, nil, 2000)
	must(t, err)
	if len(page.Rows) > 4<<20 {
		t.Errorf("a page has %d bytes", len(page.Rows))
	}
	m.isWhole()
}

// watched is a context that calls a function whenever the client is about to use a connection.
type watched struct {
	context.Context
	look func()
}

func (w watched) Done() <-chan struct{} {
	w.look()
	return w.Context.Done()
}

func TestPieceIsPlannedAgainIfItsBlocksChange(t *testing.T) {
	t.Parallel()
	m := newModelled(t)
	m.fold(numbered(0, 1000, 4, []byte("1")))
	first, second := m.piece(numbered(1, 1000, 4, []byte("2"))), m.piece(numbered(2, 1000, 4, []byte("3")))
	other, written := open(t, m.server.LossyURL()).Ledger("test"), false
	m.server.Do(t, "CONFIG", "RESETSTAT")
	afterTheRead := func() {
		if !written && strings.Contains(m.server.Do(t, "INFO", "commandstats"), "cmdstat_zlexcount") {
			written = true
			must(t, other.Fold(t.Context(), m.head.Epoch, first))
		}
	}
	must(t, m.ledger.Fold(watched{t.Context(), afterTheRead}, m.head.Epoch, second))
	m.isWhole()
}

func TestDamageToAnIndexIsReported(t *testing.T) {
	replace := func(member string) [][]any { return [][]any{{"ZPOPMIN", blocksKey}, {"ZADD", blocksKey, 0, member}} }
	for name, harm := range map[string][][]any{
		"no blocks":       {{"DEL", blocksKey}},
		"a block is gone": {{"ZPOPMAX", blocksKey}},
		"no loose keys":   {{"DEL", looseKey}},
		"another type":    {{"SET", blocksKey, "x"}},
		"no list":         replace("key 0000001"),
		"a list cut off":  replace("key 0000001\x00\x00\xabkey"),
		"a list of other": replace("key 0000001\x00\x00\x01\x02"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newModelled(t)
			m.fold(numbered(0, 1000, 1, []byte("1")))
			m.fold(rows{"loose": {}})
			for _, command := range harm {
				m.server.Do(t, command...)
			}
			_, err := m.ledger.Scan(t.Context(), tableID, nil, 10)
			failsWith(t, err, batch.ErrCorrupt, "tine state reset")
			failsWith(t, m.ledger.Fold(t.Context(), m.head.Epoch, m.piece(numbered(0, 100, 1, nil))), batch.ErrCorrupt, "tine state reset")
		})
	}
}

func TestFullServerStillFoldsAndPacks(t *testing.T) {
	t.Parallel()
	m := newModelled(t)
	m.server.Do(t, "CONFIG", "SET", "maxmemory", "1")
	m.fold(numbered(0, 1e6, 100, []byte("1")))
	for n := range 5 {
		m.fold(numbered(1+n, 1e6, 1000, []byte("2")))
	}
	m.fold(numbered(0, 1e6, 10_000, nil))
	if loose := m.members(looseKey); loose >= 4000 {
		t.Errorf("%d keys are loose", loose)
	}
	m.isWhole()
}

func TestSizeIsNearToWhatRedisCounts(t *testing.T) {
	t.Parallel()
	m := newModelled(t)
	size := func() int64 {
		bytes, err := m.ledger.(interface {
			Size(context.Context) (int64, error)
		}).Size(t.Context())
		must(t, err)
		return bytes
	}
	if got := size(); got != 0 {
		t.Errorf("no tables take %d bytes", got)
	}
	m.fold(numbered(0, 20_000, 1, []byte("value")))
	var exact int64
	for _, key := range []string{hashKey, blocksKey} {
		exact += m.server.Client.MemoryUsage(t.Context(), key, 0).Val()
	}
	if got := size(); got < exact*9/10 || got > exact*11/10 {
		t.Errorf("the size is %d, and Redis counts %d", got, exact)
	}
}
