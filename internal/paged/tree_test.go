package paged_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tine/tine/internal/paged"
)

// table is one map's rows, and a tree that works on them.
type table struct {
	paged.Tree
	t     *testing.T
	root  []byte
	pages map[paged.ID][]byte
}

func newTable(t *testing.T) *table {
	m := &table{t: t, pages: map[paged.ID][]byte{}}
	var last paged.ID
	m.NewID = func() paged.ID { last++; return last }
	m.Read = func(id paged.ID) ([]byte, error) { return m.pages[id], nil }
	m.Open(nil)
	return m
}

// commit returns how many bytes it has written.
func (m *table) commit() (written int) {
	m.t.Helper()
	if err := m.Err(); err != nil {
		m.t.Fatal(err)
	}
	m.root = bytes.Clone(m.Close(func(id paged.ID, c paged.Change) {
		if !bytes.Equal(c.Before, m.pages[id]) {
			m.t.Fatalf("page %d is said to have had other bytes than it has", id)
		}
		written += len(c.After)
		if m.pages[id] = bytes.Clone(c.After); c.After == nil {
			delete(m.pages, id)
		}
	}))
	m.Open(m.root)
	return written + len(m.root)
}

func (m *table) holds(want map[string]string) {
	m.t.Helper()
	for _, backward := range []bool{false, true} {
		var keys []string
		m.Walk(nil, nil, backward, func(key, value []byte) bool {
			keys = append(keys, string(key))
			return want[string(key)] == string(value)
		})
		if backward {
			slices.Reverse(keys)
		}
		if !slices.Equal(keys, slices.Sorted(maps.Keys(want))) || m.Len() != int64(len(want)) {
			m.t.Fatalf("it has %d keys and counts %d, want %d", len(keys), m.Len(), len(want))
		}
	}
}

func TestAgreesWithAGoMap(t *testing.T) {
	for seed := range uint64(12) {
		r, m := rand.New(rand.NewPCG(seed, 0)), newTable(t)
		padding := strings.Repeat("-", []int{0, 30, 300, 1500}[seed%4]) // Long keys make the tree deep.
		key := func() string { return fmt.Sprintf("%04d%s", r.IntN(1500), padding) }
		want, saved := map[string]string{}, map[string]string{}
		for range 4000 {
			switch k := key(); r.IntN(200) {
			default:
				want[k] = strings.Repeat("v", r.IntN(1+r.IntN(2)*r.IntN(700)))
				m.Set([]byte(k), []byte(want[k]))
			case 0, 1, 2, 3, 4, 5, 6, 7, 8, 9:
				if _, had := want[k]; m.Delete([]byte(k)) != had {
					t.Fatalf("seed %d: Delete is wrong about whether a key was there", seed)
				}
				delete(want, k)
			case 10:
				until := key()
				m.DeleteRange([]byte(k), []byte(until))
				maps.DeleteFunc(want, func(have, _ string) bool { return have >= k && have < until })
			case 11, 12, 13:
				m.Save()
				saved = maps.Clone(want)
			case 14:
				m.Restore()
				want = maps.Clone(saved)
			case 15, 16:
				m.commit()
				saved = maps.Clone(want)
				m.holds(want)
			}
		}
		m.holds(want)
		m.DeleteRange(nil, nil)
		if m.commit(); m.root != nil || len(m.pages) > 0 {
			t.Errorf("seed %d: the empty map has %d pages", seed, len(m.pages))
		}
	}
}

func TestAChangeWritesAFewPagesHoweverLargeTheMap(t *testing.T) {
	m := newTable(t)
	for n := range 100_000 {
		m.Set(fmt.Appendf(nil, "%06d", n), []byte("a payment"))
	}
	m.commit()
	for _, key := range []string{"100000", "050000+", "0"} {
		m.Set([]byte(key), []byte("one more"))
		if written := m.commit(); written > 6*paged.PageSize {
			t.Errorf("adding %s wrote %d bytes", key, written)
		}
	}
}

func TestAMissingPageIsDamage(t *testing.T) {
	m := newTable(t)
	for n := range 1000 {
		m.Set(fmt.Appendf(nil, "%06d", n), []byte("value"))
	}
	m.commit()
	delete(m.pages, 2)
	m.Walk(nil, nil, false, func(_, _ []byte) bool { return true })
	if !errors.Is(m.Err(), paged.ErrDamaged) {
		t.Errorf("got %v", m.Err())
	}
}

func FuzzDamagedPages(f *testing.F) {
	f.Add([]byte{1, 0, 0, 1, 1, 'k', 'v'}, []byte{})
	f.Add([]byte{2, 0, 1, 0, 8, 0, 0, 0, 0, 0, 0, 0, 1}, []byte{0, 1, 1, 'k', 'v', 1, 0, 'l'})
	f.Add([]byte{2, 0, 1, 0, 8, 0, 0, 0, 0, 0, 0, 0, 1}, []byte{1, 0, 8, 0, 0, 0, 0, 0, 0, 0, 1})
	f.Fuzz(func(t *testing.T, root, page []byte) {
		tree := paged.Tree{Read: func(paged.ID) ([]byte, error) { return page, nil }}
		tree.Open(root)
		tree.Delete([]byte("k"))
		if !paged.Check(root, true, func(_, _ []byte) {}) && tree.Err() == nil {
			t.Error("a root that fails its check is read without an error")
		}
	})
}

// A search first compares the keys' first eight bytes, padded with zeros.
func TestKeysThatBeginAlike(t *testing.T) {
	m, r := newTable(t), rand.New(rand.NewPCG(1, 2))
	want := map[string]string{}
	for i := range 3000 {
		key := make([]byte, 1+r.IntN(11))
		for at := range key {
			key[at] = []byte{0, 0, 0, 0xff}[r.IntN(4)]
		}
		want[string(key)] = fmt.Sprint(i)
		m.Set(key, []byte(want[string(key)]))
	}
	m.commit()
	m.holds(want)
}
