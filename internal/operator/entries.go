package operator

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/paged"
	"github.com/tine/tine/state"
)

// Collection is a table that has an ordered map for each key of one keyed step. The table's rows are the roots of
// [paged.Tree]s, and their pages are the rows of a second table. A list is a map whose keys count up.
type Collection struct {
	Name string
	// Entries encodes the keys of a map's entries, and Values their values.
	Entries              *codec.Ordered
	Values               *codec.Value
	EntryType, ValueType *Type
	IsList               bool
	// Expiry, if set, has the time at which each entry was set: see [expiry].
	Expiry *Collection
}

// Roots and Pages name its two tables.
func (c *Collection) Roots() state.TableID { return state.TableID{Kind: state.Values, Name: c.Name} }

func (c *Collection) Pages() state.TableID { return state.TableID{Kind: state.Pages, Name: c.Name} }

// Entries is the map of the key that a step is working on. It follows the key's value through checkpoints, so a call
// that fails leaves no trace in it either.
//
// Its methods return no errors, since a function that went on with half a map could only go wrong. A record that
// is to blame makes them panic, as any bad call may. A read that fails ends the task before it does so.
type Entries struct {
	*Collection
	// Key and Value hold the arguments and results of the methods, so that those need not be allocated.
	Key, Value Record

	step         *Step
	roots, pages *workingSet
	tree         paged.Tree
	expiry       *expiry

	owner []byte // The step's key.
	row   int    // Its root's, once open.
	open  bool

	txid                batch.TxID
	newPages            uint64 // Those of that txid.
	encoded, encodedKey []byte

	lastDecoded []byte // See shared.
	lastValue   Record
}

// A page's id is the txid that made it, and then its number among those that the task made in that batch.
// So no id is used twice, and a fold adds its pages side by side.
const pageNumberBits = 24

func newEntries(s *Step, c *Collection) *Entries {
	e := &Entries{Collection: c, Key: c.EntryType.alloc(1), Value: c.ValueType.alloc(1), step: s, encoded: []byte{}}
	e.lastValue = c.ValueType.alloc(1)
	e.roots = newWorkingSet(s, c.Roots())
	e.pages = newWorkingSet(s, c.Pages())
	e.roots.companions = append(e.roots.companions, e.pages)
	e.tree.Read = func(id paged.ID) ([]byte, error) { return e.pages.Peek(id.Key(e.pages.shard)) }
	e.tree.NewID = e.newPageID
	if c.Expiry != nil {
		e.expiry = newExpiry(e)
	}
	return e
}

func (e *Entries) newPageID() paged.ID {
	if e.txid != e.step.TxID {
		e.txid, e.newPages = e.step.TxID, 0
	}
	e.newPages++
	if e.newPages >= 1<<pageNumberBits {
		e.must(e.step.overBudget())
	}
	return PageID(e.txid, e.newPages)
}

// PageID returns the id of a page that a txid has made.
func PageID(txid batch.TxID, number uint64) paged.ID {
	return paged.ID(uint64(txid)<<pageNumberBits | number)
}

// must ends the task if there is an error, which is no record's fault.
func (e *Entries) must(err error) {
	if err != nil {
		e.step.fail(e.step.failed("", fmt.Errorf("table %s: %w", e.Name, err)))
		panic(err)
	}
}

// turnTo makes a key the current one. Its map is read only if it is used.
func (e *Entries) turnTo(key []byte) {
	e.owner = key
	e.open = false
}

func (e *Entries) opened() *Entries {
	if e.open {
		return e
	}
	e.row = e.roots.Want(e.owner)
	e.tree.Open(e.roots.At(e.row))
	e.must(cmp.Or(e.roots.Err(), e.tree.Err()))
	e.open = true
	if e.expiry != nil {
		e.expiry.open()
	}
	return e
}

func (e *Entries) save() {
	if e.open {
		e.tree.Save()
	}
	if e.open && e.expiry != nil {
		e.expiry.index.save()
	}
}

func (e *Entries) restore() {
	if e.open {
		e.tree.Restore()
	}
	if e.open && e.expiry != nil {
		e.expiry.index.restore()
	}
}

// store puts the changes in the working sets, and reports whether there may be any.
func (e *Entries) store() (changed bool) {
	if !e.open {
		return false
	}
	if e.expiry != nil {
		e.expiry.store()
	}
	e.open = false
	root := e.tree.Close(func(id paged.ID, page paged.Change) {
		e.pages.Replace(id.Key(e.pages.shard), page.Before, page.After)
		changed = true
	})
	return e.roots.SetAt(e.row, root) || changed
}

// Len counts the entries.
func (e *Entries) Len() int { return int(e.tree.Len()) }

// Serial returns a number that the map keeps for as long as it has entries. A list has its next key there.
func (e *Entries) Serial() *int64 { return &e.tree.Serial }

// EncodeKey returns the encoding of Key, which holds until the next call.
func (e *Entries) EncodeKey() []byte {
	key, err := e.Entries.Append(e.encodedKey[:0], e.Key)
	if len(key) > batch.MaxKeySize {
		err = oversized(key)
	}
	if err != nil {
		panic(err)
	}
	e.encodedKey = key
	return key
}

// ListKey is EncodeKey for the number of an entry of a list.
func (e *Entries) ListKey(number int64) []byte {
	e.encodedKey = codec.AppendInt(e.encodedKey[:0], number)
	return e.encodedKey
}

// Get decodes a key's value into Value, and reports whether it has one.
func (e *Entries) Get(key []byte) bool {
	value := e.get(key)
	if value != nil {
		e.decode(value)
	}
	return value != nil
}

func (e *Entries) get(key []byte) []byte {
	value := e.tree.Get(key)
	e.must(e.tree.Err())
	return value
}

func (e *Entries) decode(value []byte) { e.must(e.Values.Decode(value, e.Value)) }

// Set stores Value under a key, and reports whether the key is new.
func (e *Entries) Set(key []byte) (added bool) { return e.encode(key, e.Value) }

// Append adds a value at the end of a list.
func (e *Entries) Append(value Record) {
	e.encode(e.ListKey(e.tree.Serial), value)
	e.tree.Serial++
}

func (e *Entries) encode(key []byte, value Record) (added bool) {
	encoded, err := e.Values.Append(e.encoded[:0], value)
	if err != nil {
		panic(err)
	}
	if len(encoded) < paged.PageSize {
		e.encoded = encoded
	}
	return e.set(key, encoded)
}

func (e *Entries) set(key, value []byte) (added bool) {
	added = e.tree.Set(key, value)
	e.must(e.tree.Err())
	// One key may take a whole batch, and its pages are spent only at the end.
	if written := e.tree.Written(); written > 0 && !e.step.affords(pageWeight*written) {
		e.step.fail(e.step.overBudget())
		panic(ErrOverBudget)
	}
	if e.expiry != nil && (added || !e.IsList) {
		e.expiry.renew(key)
	}
	return added
}

// Delete removes a key, and reports whether it was there.
func (e *Entries) Delete(key []byte) bool {
	found := e.tree.Delete(key)
	e.must(e.tree.Err())
	if found && e.expiry != nil {
		e.expiry.forget(key, paged.After(key))
	}
	return found
}

// DeleteRange removes the keys from one on and, unless that is nil, before another.
func (e *Entries) DeleteRange(from, until []byte) {
	e.tree.DeleteRange(from, until)
	e.must(e.tree.Err())
	if e.expiry != nil {
		e.expiry.forget(from, until)
	}
}

// Walk decodes each entry of such a range into Key and Value, and calls visit, until that returns false. visit may
// change the map.
func (e *Entries) Walk(from, until []byte, backward bool, visit func() bool) {
	e.walk(from, until, backward, func(key, value []byte) bool {
		e.must(e.Entries.Decode(key, e.Key))
		e.decode(value)
		return visit()
	})
}

func (e *Entries) walk(from, until []byte, backward bool, visit func(key, value []byte) bool) {
	e.tree.Walk(from, until, backward, visit)
	e.must(e.tree.Err())
}

// edge returns the first entry that walk would visit, or nil.
func (e *Entries) edge(from, until []byte, backward bool) (key, value []byte) {
	key, value = e.tree.Edge(from, until, backward)
	e.must(e.tree.Err())
	return key, value
}

// Edge decodes the first or the last entry into Key and Value, and reports whether there is one.
func (e *Entries) Edge(last bool) bool {
	key, value := e.edge(nil, nil, last)
	if key != nil {
		e.must(e.Entries.Decode(key, e.Key))
		e.decode(value)
	}
	return key != nil
}

// EachShared visits all values, for a step that does not change them.
func (e *Entries) EachShared(visit func(Record)) {
	e.walk(nil, nil, false, func(_, value []byte) bool {
		visit(e.shared(value))
		return true
	})
}

// shared decodes a value that will not be changed. One record of a join often meets many, so the last is kept.
func (e *Entries) shared(value []byte) Record {
	if e.lastDecoded != nil && bytes.Equal(value, e.lastDecoded) {
		return e.lastValue
	}
	e.must(e.Values.Decode(value, e.lastValue))
	e.lastDecoded = append(e.lastDecoded[:0], value...)
	if len(value) > 64*paged.PageSize {
		e.lastDecoded = nil
	}
	return e.lastValue
}

func (e *Entries) want(key []byte) {
	e.roots.Want(key)
	if e.expiry != nil {
		e.expiry.want(key)
	}
}

// ownKey is EncodeKey for a key of the engine's own, which has no limit on its size. It holds until the next call, or Set.
func (e *Entries) ownKey() []byte {
	var err error
	e.encoded, err = e.Entries.Append(e.encoded[:0], e.Key)
	e.must(err)
	return e.encoded
}

// textKey is ownKey for a map whose keys are strings.
func (e *Entries) textKey(prefix, text []byte) []byte {
	*(*string)(e.Key) = string(prefix) + string(text)
	return e.ownKey()
}
