package trident

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/state"
)

// Versioned is a [Table], a [MapTable] or a [ListTable], with keys of type K and values of type V.
type Versioned[K comparable, V any] interface {
	versioned(K, V) (*Topology, string)
}

func (t Table[K, V]) versioned(K, V) (*Topology, string) { return t.outlet.owner(), t.stored.Name }

func (m MapTable[K, E, V]) versioned(K, V) (*Topology, string) { return m.table.versioned() }

func (l ListTable[K, V]) versioned(K, V) (*Topology, string) { return l.table.versioned() }

func (c *collection) versioned() (*Topology, string) {
	if c == nil {
		panic(neverAssigned())
	}
	return c.topology, c.Name
}

// MigrateValues says how to turn a value that an earlier version of a table has stored into one of today's. A table's
// first version is 1, and today's is one more than the highest that it has a migration from.
//
// If the store has that version, all its values are converted as the topology starts, before any is read, and take
// their places in one write. After a crash or an error the old values are whole, and the next start begins again.
// Tables that are derived from it are then filled afresh.
//
// For a table of maps or lists, f converts each entry. For windows it also converts the last results, which revisions
// replace. Sessions, and count windows of over 32 slices, are refused.
func MigrateValues[K comparable, Old, V any](table Versioned[K, V], from int, f func(key K, old Old) (V, error)) {
	t, name := table.versioned(*new(K), *new(V))
	t.require(f != nil, "the function of MigrateValues")
	keys, olds, values := keyCodec[K](t), valueCodec[Old](t), valueCodec[V](t)
	if t.overflows[state.TableID{Kind: state.Values, Name: name}] != nil {
		t.check(fmt.Errorf("table %s keeps its values in parts, so only its keys can be migrated", name))
	}
	m := t.migration(name, from)
	if m.Value != nil {
		t.check(fmt.Errorf("the values of table %s have a migration from version %d already", name, from))
	}
	if olds.Untyped != nil {
		m.OldValue = new(olds.Schema())
	}
	m.Value = func(encodedKey, encoded []byte) ([]byte, error) {
		var key K
		var old Old
		if err := errors.Join(keys.Decode(encodedKey, &key), olds.Decode(encoded, &old)); err != nil {
			return nil, err
		}
		value, err := f(key, old)
		if err != nil {
			return nil, err
		}
		return values.Append([]byte{}, &value)
	}
}

// MigrateKeys is [MigrateValues] for keys. A key's timers, maps and lists move with it, so the function must give the same
// answer each time. It is an error if two keys become one. A table may have both migrations from one version, and the function
// for values then gets the new key.
func MigrateKeys[Old, K comparable, V any](table Table[K, V], from int, f func(old Old) (K, error)) {
	t, name := table.versioned(*new(K), *new(V))
	t.require(f != nil, "the function of MigrateKeys")
	olds, keys := keyCodec[Old](t), table.stored.Keys
	m := t.migration(name, from)
	if m.Key != nil {
		t.check(fmt.Errorf("the keys of table %s have a migration from version %d already", name, from))
	}
	if olds.Untyped != nil {
		m.OldKey = new(olds.Untyped.Schema())
	}
	m.Key = func(encoded []byte) ([]byte, error) {
		var old Old
		if err := olds.Decode(encoded, &old); err != nil {
			return nil, err
		}
		key, err := f(old)
		if err != nil {
			return nil, err
		}
		next := keys.Append([]byte{}, &key)
		return next, t.checkNewKey(name, encoded, next)
	}
}

func (t *Topology) checkNewKey(table string, old, next []byte) error {
	if len(next) > batch.MaxKeySize {
		return fmt.Errorf("the new key is over the limit of %d KiB", batch.MaxKeySize>>10)
	}
	keepsWindows := slices.ContainsFunc(t.clocks, func(c *timed) bool { return c.Table == table && c.Windows != nil })
	if keepsWindows && !bytes.Equal(codec.WindowOf(old), codec.WindowOf(next)) {
		return errors.New("the new key must have the same window")
	}
	return nil
}

// SetVersion gives a table its version, in a program that no longer has the migrations that led to it.
func SetVersion[K comparable, V any](table Versioned[K, V], version int) {
	t, name := table.versioned(*new(K), *new(V))
	t.raiseVersion(name, version)
}

var errFirstVersion = errors.New("a table's first version is 1")

func (t *Topology) raiseVersion(table string, version int) {
	schema, ok := t.tables[table]
	switch {
	case version < 1:
		t.check(errFirstVersion)
	case schema.Derived != nil:
		t.check(fmt.Errorf("table %s is %s, so it has no version of its own: drop it, and it is filled again", table, schema.Derived))
	case ok && version > schema.VersionOr1():
		schema.Version = version
		t.tables[table] = schema
	}
}

// migration returns that from a version of a table, which it adds if need be.
func (t *Topology) migration(table string, from int) *program.Migration {
	if from < 1 {
		t.check(errFirstVersion)
	} else {
		t.raiseVersion(table, from+1)
	}
	i := slices.IndexFunc(t.migrations, func(m *program.Migration) bool { return m.Table == table && m.From == from })
	if i < 0 {
		i = len(t.migrations)
		t.migrations = append(t.migrations, &program.Migration{Table: table, From: from})
	}
	return t.migrations[i]
}

// checkMigrations finds those that would skip a later one. Each converts straight to today's version.
func (t *Topology) checkMigrations() (problems []error) {
	for _, m := range t.migrations {
		for _, later := range t.migrations {
			if later.Table == m.Table && later.From > m.From && (later.Key != nil && m.Key == nil || later.Value != nil && m.Value == nil) {
				problems = append(problems, fmt.Errorf("%s: the migration of table %s from version %d leaves out what that from version %d "+
					"converts: each goes straight to today's version, so give it functions for both keys and values", t.site, m.Table, m.From, later.From))
			}
		}
	}
	return problems
}
