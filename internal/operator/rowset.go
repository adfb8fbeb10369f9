package operator

import (
	"bytes"
	"errors"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/backfill"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/keymap"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/state"
)

// rowSet is the parcel of the steps that follow a table's changes: encoded keys and values, by the shard
// of the key. Nobody changes one, so it is never copied.
type rowSet []shardRows

type shardRows struct {
	shard batch.Shard
	rows  state.Rows
}

func (s rowSet) Size() (n int) {
	for _, part := range s {
		for range part.rows.All() {
			n++
		}
	}
	return n
}

// rowsFor returns a parcel as rows. Of a chunk from the backfill, it takes the keys that are for a target.
func rowsFor(target backfill.Target, p Parcel) rowSet {
	c, isChunk := p.(chunk)
	if !isChunk {
		return p.(rowSet)
	}
	var out rowSender
	for i := range c.n {
		if key := (*backfill.Key)(c.At(i)); key.Target == target {
			out.add(key.Key, nil)
		}
	}
	return out.take()
}

// toKeyOwners returns a router for each of a step's inputs.
func toKeyOwners(target backfill.Target, inputs int) (routers []Router) {
	open := func(e Edge) func(Parcel) error {
		return func(p Parcel) error {
			sets := make([]rowSet, e.Tasks)
			for _, part := range rowsFor(target, p) {
				var task int
				if e.Route == graph.ByKey {
					task = e.Owners[part.shard]
				} else {
					task = e.only()
				}
				sets[task] = append(sets[task], part)
			}
			for task, set := range sets {
				if set == nil {
					continue
				}
				if err := e.Send(task, set); err != nil {
					return err
				}
			}
			return nil
		}
	}
	for range inputs {
		routers = append(routers, Router{Open: open, Wire: func() (Wire, error) { return rowSetWire{}, nil }})
	}
	return routers
}

type rowSetWire struct{}

func (rowSetWire) Append(dst []byte, p Parcel) ([]byte, error) {
	set := p.(rowSet)
	dst = tasks.AppendNumber(dst, len(set))
	for _, part := range set {
		dst = tasks.AppendBytes(tasks.AppendNumber(dst, part.shard), []byte(part.rows))
	}
	return dst, nil
}

func (rowSetWire) Decode(src []byte) (Parcel, error) {
	in := &tasks.Frame{Rest: bytes.Clone(src)}
	set := make(rowSet, in.Count())
	for i := range set {
		set[i] = shardRows{batch.Shard(in.Number()), in.Bytes()}
		if !set[i].rows.WellFormed(true) {
			return nil, errors.New("its rows do not parse")
		}
	}
	return set, in.Err
}

// rowSender gathers rows for the owners of their keys.
type rowSender struct {
	shards perShard[state.Rows]
	bytes  int
}

// parcelBytes is the size at which rows are worth sending before the batch ends.
const parcelBytes = 1 << 20

func (o *rowSender) add(key, value []byte) {
	o.shards.at(batch.ShardOf(key)).Set(key, value)
	o.bytes += len(key) + len(value) + 2
}

func (o *rowSender) take() (set rowSet) {
	for shard, rows := range o.shards.all() {
		set = append(set, shardRows{shard, *rows})
		*rows = nil
	}
	o.shards.reset()
	o.bytes = 0
	return set
}

// send passes the rows on, if they have more than so many bytes.
func (o *rowSender) send(s *Step, above int) {
	if o.bytes > above {
		s.spend(o.bytes)
		s.send(Main, o.take())
	}
}

// mailbox keeps the rows that a step gets until the batch ends.
type mailbox struct {
	target backfill.Target
	shards perShard[[]delivered]
	// runLength is how many keys the step reads at a time, less one.
	runLength int

	// After sort, keys has each different key of one shard, with one more than the index of its last message.
	keys     keymap.Map[int32]
	messages []message
}

type delivered struct {
	input int
	rows  state.Rows
}

// message is a row that a step has got.
type message struct {
	input   int32
	earlier int32 // As in mailbox.keys, for the message before it that has the same key.
	value   []byte
}

// Push implements [Operator].
func (m *mailbox) Push(input int, p Parcel) error {
	for _, part := range rowsFor(m.target, p) {
		all := m.shards.at(part.shard)
		*all = append(*all, delivered{input, part.rows})
	}
	return nil
}

// eachShard sorts the messages of each shard in turn, and calls visit. It leaves the mailbox empty.
func (m *mailbox) eachShard(visit func(batch.Shard) error) error {
	for shard, all := range m.shards.all() {
		m.sort(*all)
		if err := visit(shard); err != nil {
			return err
		}
		clear(m.messages)
		*all = release(*all)[:0]
	}
	m.shards.reset()
	return nil
}

func (m *mailbox) sort(all []delivered) {
	m.keys.Reset()
	m.messages = m.messages[:0]
	for _, d := range all {
		for key, value := range d.rows.All() {
			i, _ := m.keys.Add(key)
			m.messages = append(m.messages, message{int32(d.input), m.keys.Values[i], value})
			m.keys.Values[i] = int32(len(m.messages))
		}
	}
}

// each visits the messages of key i, in no particular order.
func (m *mailbox) each(i int, visit func(message)) {
	for n := m.keys.Values[i]; n > 0; n = m.messages[n-1].earlier {
		visit(m.messages[n-1])
	}
}

// touchedKey is a key whose row may have changed, with the highest input by which it has come.
type touchedKey struct {
	key   []byte
	shard batch.Shard
	input int
}

// A step reads enough keys at a time to be worth a call to another worker, unless their values are large.
const longestRun, runBytes = 2048, 4 << 20

// fitRuns sets the length of the next run, given the values that were read for this one.
func (m *mailbox) fitRuns(reads ...[][]byte) {
	bytes := 1
	for _, values := range reads {
		for _, value := range values {
			bytes += len(value)
		}
	}
	if keys := int64(len(reads[0])); keys > 0 {
		m.runLength = int(min(longestRun, int64(4*m.runLength+4), keys*runBytes/int64(bytes)))
	}
}

// eachRun passes on the different keys, a run at a time and in the order of their shards. It leaves the mailbox empty.
func (m *mailbox) eachRun(visit func([]touchedKey) error) error {
	var run []touchedKey
	for shard, all := range m.shards.all() {
		m.keys.Reset()
		first := len(run)
		for _, d := range *all {
			for key := range d.rows.All() {
				i, added := m.keys.Add(key)
				if added {
					run = append(run, touchedKey{key: key, shard: shard})
				}
				run[first+i].input = max(run[first+i].input, d.input)
			}
		}
		*all = release(*all)[:0]
		for len(run) > m.runLength {
			next := run[:m.runLength+1]
			run = run[len(next):]
			if err := visit(next); err != nil {
				return err
			}
		}
	}
	m.shards.reset()
	if len(run) == 0 {
		return nil
	}
	return visit(run)
}

func keysOf(run []touchedKey) [][]byte {
	keys := make([][]byte, len(run))
	for i := range run {
		keys[i] = run[i].key
	}
	return keys
}
