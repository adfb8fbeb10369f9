package state

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/internal/paged"
)

// row checks a row of a table, or of the journal.
func (c *checker) row(id TableID, key, value []byte) {
	var problem string
	switch inbox := c.inboxes[id.Name]; {
	case id.Kind == Values:
		switch schema := c.catalog.Tables[id.Name]; {
		case !conforms(schema.Key, key):
			problem = "is no " + schema.Key.String()
		case schema.Entry != nil:
			problem = pageProblem(schema, value, true)
		case !conforms(schema.Value, value):
			problem = "has a value that is no " + schema.Value.String()
		}
	case id.Kind == Pages:
		problem = pageProblem(c.catalog.Tables[id.Name], value, false)
	case id.Kind == Output:
		if schema := c.catalog.Sinks[id.Name].Record; !conforms(schema, value) {
			c.addDamage(id.String(), "the journal has output that is no "+schema.String())
		}
	case id.Kind == Events:
		problem = inbox.row(key, value)
	case id.Kind == IDs:
		problem = problemUnless(isIndexRow(key, value), malformed)
	case id.Kind == Timers:
		problem = problemUnless(len(key) >= 2 && key[0] == byte(batch.ShardOf(key)), "is no timer's")
	case id.Kind == Clock, id.Name == RefusedSource, id.Name == FillSource, id.Name == MaintenanceSource:
		problem = problemUnless(json.Valid(value), "has a value that does not parse")
	case id.Name == HistorySource:
		problem = problemUnless(len(key) == 8 && len(value) == 8, "is no epoch's")
	case inbox != nil:
		done, err := inboxrow.PlaceOf(map[string][]byte{string(key): value})
		inbox.committed = max(inbox.committed, done.Passed)
		problem = problemUnless(err == nil, "has no position of an inbox")
	case c.options.Position != nil:
		if err := c.options.Position(id.Name, string(key), value); err != nil {
			problem = "has a bad position: " + err.Error()
		}
	}
	if problem != "" {
		c.addDamage(id.String(), fmt.Sprintf("the key %.80q %s", key, problem))
	}
}

// pageProblem checks one row of a table of maps or lists by itself.
func pageProblem(schema TableSchema, page []byte, isRoot bool) (problem string) {
	parses := schema.Entry != nil && paged.Check(page, isRoot, func(key, value []byte) {
		if !conforms(*schema.Entry, key) || !conforms(schema.Value, value) {
			problem = fmt.Sprintf("has an entry that is no %s with a %s", schema.Entry, schema.Value)
		}
	})
	return cmp.Or(problemUnless(parses, "has no page of a map or a list"), problem)
}

func problemUnless(ok bool, problem string) string {
	if ok {
		return ""
	}
	return problem
}

const malformed = "is not as an inbox writes it"

// inboxCheck follows an inbox's rows in key order. An event may be absent only if a batch has committed it.
type inboxCheck struct {
	schema codec.Schema
	// These are event numbers: the last that was added, the last found, the last missing, and the last committed.
	added, found, absent, committed uint64
}

func (c *inboxCheck) row(key, value []byte) (problem string) {
	switch kind := string(key[:min(1, len(key))]); {
	case string(key) == inboxrow.End:
		end, ok := inboxrow.ParseEnd(value)
		c.added = end.Passed
		return problemUnless(ok, malformed)
	case string(key) == inboxrow.ErasKey:
		_, ok := inboxrow.ParseEras(value)
		return problemUnless(ok, malformed)
	case kind == inboxrow.Hashes:
		return problemUnless(len(key) == 9 && inboxrow.HashList(value).WellFormed(), malformed)
	case kind == inboxrow.PlainID:
		_, ok := inboxrow.ParseRemembered(value)
		return problemUnless(ok, malformed)
	case kind != inboxrow.PlainIDs && kind != inboxrow.Events || len(key) != 9 || len(value) < 8 || !Rows(value[8:]).WellFormed(false):
		return malformed
	case kind == inboxrow.PlainIDs:
		return ""
	}
	first := binary.BigEndian.Uint64(value)
	if first <= c.found {
		return "has events whose numbers are taken"
	}
	if first > c.found+1 {
		c.absent = first - 1
	}
	c.found = first - 1
	for _, event := range Rows(value[8:]).All() {
		c.found++
		if problem == "" && !conforms(c.schema, event) {
			problem = fmt.Sprintf("has event %d, which is no %s", c.found, c.schema)
		}
	}
	return problem
}

// loss describes an event that is missing though no batch has committed it, or returns "".
func (c *inboxCheck) loss() (problem string) {
	if c.added > c.found {
		c.absent = c.added
	}
	return problemUnless(c.absent <= c.committed,
		fmt.Sprintf("event %d is missing, and only those up to %d are counted", c.absent, c.committed))
}
