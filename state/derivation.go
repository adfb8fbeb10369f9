package state

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tine/tine/batch"
)

// Derivation says where the rows of a derived table come from.
type Derivation struct {
	// By names the operation, and From its input tables.
	By   string   `json:"by"`
	From []string `json:"from"`
	// Added is the txid after which the table was added, if there was one, and AddedAs its name then. It must then be filled.
	Added   batch.TxID `json:"added,omitempty"`
	AddedAs string     `json:"added_as,omitempty"`
}

// String describes it for an error. It may be nil.
func (d *Derivation) String() string {
	if d == nil {
		return "fed by a stream"
	}
	return fmt.Sprintf("derived by %s from %s", d.By, strings.Join(d.From, " and "))
}

// noteAdded sets when each derived table was added: as the store has it, or else now.
func (c Catalog) noteAdded(stored Catalog, now batch.TxID) {
	for name, schema := range c.Tables {
		if schema.Derived == nil {
			continue
		}
		d := *schema.Derived
		d.Added, d.AddedAs = now, name
		for stored.hasAdded(now, d.AddedAs) { // That table has been renamed, with no commit since.
			d.AddedAs += "'"
		}
		if old := stored.Tables[name].Derived; old != nil {
			d.Added, d.AddedAs = old.Added, old.AddedAs
		}
		schema.Derived = &d
		c.Tables[name] = schema
	}
}

func (c Catalog) hasAdded(txid batch.TxID, name string) bool {
	for _, schema := range c.Tables {
		if d := schema.Derived; d != nil && d.Added == txid && d.AddedAs == name {
			return true
		}
	}
	return false
}

// RenameTable is [Rename] for a table. Other tables that name it as an input get the new name, or keep the old one if it is dropped.
func (c Catalog) RenameTable(from, to string) {
	Rename(c.Tables, from, to)
	if to == "" {
		return
	}
	for name, schema := range c.Tables {
		if schema.With == from {
			schema.With = to
			c.Tables[name] = schema
		}
		inputs := schema.FedBy
		if schema.Derived != nil {
			inputs = schema.Derived.From
		}
		for i := range inputs {
			if inputs[i] == from {
				inputs[i] = to
			}
		}
	}
}

// missing returns the first of some tables that the catalog does not have, or "".
func (c Catalog) missing(tables []string) string {
	for _, name := range tables {
		if _, has := c.Tables[name]; !has {
			return name
		}
	}
	return ""
}

// lacksInput reports whether one of its inputs is not in a catalog. It may be nil.
func (d *Derivation) lacksInput(c Catalog) bool {
	return d != nil && c.missing(d.From) != ""
}

// CheckInputs returns an error if derived tables have lost an input. Their rows would then follow from nothing.
func (c Catalog) CheckInputs() error {
	c.Tables = maps.Clone(c.Tables)
	var flags []string
	for more := true; more; {
		more = false
		for _, name := range c.Names(Values) {
			if c.Tables[name].Derived.lacksInput(c) {
				delete(c.Tables, name)
				flags = append(flags, "--table "+WholeOf(name))
				more = true
			}
		}
	}
	if flags == nil {
		return nil
	}
	slices.Sort(flags)
	return batch.Errorf(batch.ErrInvalid, "other tables are derived from what is to be dropped: drop them too, by adding `%s`",
		strings.Join(slices.Compact(flags), " "))
}
