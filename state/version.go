package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tine/tine/batch"
)

// VersionOr1 returns the version of the rows.
func (s TableSchema) VersionOr1() int { return cmp.Or(s.Version, 1) }

// checkNotOlder refuses a program whose tables a newer one has migrated. Its error is to be given alone: other
// differences may well be the newer program's too, and the advice for those would delete its data.
func (c Catalog) checkNotOlder(stored Catalog) error {
	var problems []error
	for _, name := range c.Names(Values) {
		if version, own := stored.Tables[name].VersionOr1(), c.Tables[name].VersionOr1(); version > own {
			problems = append(problems, batch.Errorf(batch.ErrMismatch,
				"table %q has been migrated to version %d, and the program's is %d: "+
					"run the newer program. If this is that one without its migrations, call SetVersion", name, version, own))
		}
	}
	return errors.Join(problems...)
}

func unmigrated(table string, stored, program int) error {
	return batch.Errorf(batch.ErrMismatch, "table %[1]q is of version %[2]d, and the program's is %[3]d: "+
		"add a migration from version %[2]d, or run `tine state drop --table %[1]s` to start the table empty", table, stored, program)
}

// KeptWith lists, in order, a table and the others in which its step keeps something of the same keys.
func (c Catalog) KeptWith(table string) []string {
	return slices.DeleteFunc(c.Names(Values), func(name string) bool {
		return WholeOf(name) != table && c.Tables[WholeOf(name)].With != table
	})
}

// Versions describes the versions on which a table's rows depend: its own, that of its step's keys, and those of the
// tables that it is derived from. A program may read the table only if its own catalog gives the same.
func (c Catalog) Versions(table string) string {
	versions := map[string]int{}
	seen := map[string]bool{}
	for next := []string{table}; len(next) > 0; next = next[1:] {
		name := next[0]
		schema := c.Tables[name]
		if seen[name] {
			continue
		}
		seen[name] = true
		if schema.VersionOr1() > 1 {
			versions[name] = schema.Version
		}
		next = append(next, WholeOf(name), schema.With)
		if schema.Derived != nil {
			next = append(next, schema.Derived.From...)
		}
	}
	return fmt.Sprint(versions)
}
