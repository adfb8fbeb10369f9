package state_test

import (
	"bytes"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/state"
)

func schemaOf[V any](t *testing.T) codec.Schema {
	t.Helper()
	codec, err := codec.New[V]()
	if err != nil {
		t.Fatal(err)
	}
	return codec.Schema()
}

func sampleCatalog(t *testing.T) state.Catalog {
	return state.Catalog{
		Tables:  map[string]state.TableSchema{"counts": {Key: schemaOf[string](t), Value: schemaOf[int32](t)}},
		Sources: []string{"lines", "events"},
		Sinks:   map[string]state.SinkSchema{"out": {Record: schemaOf[string](t)}},
	}
}

func TestFit(t *testing.T) {
	text, number := schemaOf[string](t), schemaOf[int64](t)
	retypeSink := func(c *state.Catalog) { c.Sinks["out"] = state.SinkSchema{Record: number} }
	for name, c := range map[string]struct {
		change  func(*state.Catalog)
		trimmed batch.TxID
		says    []string
	}{
		"no change": {change: func(c *state.Catalog) { c.Sources = []string{"events", "lines"} }},
		"additions": {change: func(c *state.Catalog) {
			c.Tables["more"], c.Sinks["more"], c.Sources = c.Tables["counts"], c.Sinks["out"], append(c.Sources, "more")
		}},
		"wider value": {change: func(c *state.Catalog) { c.Tables["counts"] = state.TableSchema{Key: text, Value: number} }},
		"other key": {
			change: func(c *state.Catalog) { c.Tables["counts"] = state.TableSchema{Key: number, Value: number} },
			says:   []string{"keys of type string, and the program's are int64", "tine state drop --table counts"},
		},
		"other value": {
			change: func(c *state.Catalog) { c.Tables["counts"] = state.TableSchema{Key: text, Value: text} },
			says:   []string{"values of type int32, and the program's are string"},
		},
		"all left out": {
			change: func(c *state.Catalog) { *c = state.Catalog{} },
			says:   []string{"rename --table counts --to", "drop --source lines", "drop --source events", "drop --sink out"},
		},
		"other output, none waiting": {change: retypeSink, trimmed: 3},
		"other output, some waiting": {change: retypeSink, trimmed: 2, says: []string{"output of type string", "drop --sink out"}},
	} {
		t.Run(name, func(t *testing.T) {
			program, head := sampleCatalog(t), state.Head{Catalog: sampleCatalog(t).Encode()}
			c.change(&program)
			before := program.Encode()
			if got, err := program.Fit(head); err != nil || !bytes.Equal(got.Encode(), before) {
				t.Errorf("before the first commit, got %s, %v; want the program's catalog", got.Encode(), err)
			}
			head.Commit.TxID, head.Trimmed = 3, c.trimmed
			if got, err := program.Fit(head); c.says != nil {
				wantError(t, err, batch.ErrMismatch, c.says...)
			} else if err != nil || !bytes.Equal(got.Encode(), before) {
				t.Errorf("got %s, %v; want the program's catalog", got.Encode(), err)
			}
			if !bytes.Equal(program.Encode(), before) {
				t.Error("Fit changed the program's catalog")
			}
		})
	}
}

func TestFitRemembersLostFields(t *testing.T) {
	head := state.Head{Commit: batch.Commit{TxID: 1}}
	start := func(value codec.Schema) error {
		stored, err := state.Catalog{Tables: map[string]state.TableSchema{"t": {Key: schemaOf[string](t), Value: value}}}.Fit(head)
		head.Catalog = stored.Encode()
		return err
	}
	type removing struct {
		_ struct{} `tine:"removed=B"`
		A int
	}
	for _, value := range []codec.Schema{schemaOf[struct{ A, B int }](t), schemaOf[removing](t), schemaOf[struct{ A int }](t)} {
		if err := start(value); err != nil {
			t.Fatal(err)
		}
	}
	wantError(t, start(schemaOf[struct {
		A int
		B string
	}](t)), batch.ErrMismatch, "B int")
}

// holding returns catalogs that have a type in a table, in a sink's waiting output and in an inbox.
func holding(t *testing.T, s codec.Schema) map[string]state.Catalog {
	return map[string]state.Catalog{
		`table "t"`: {Tables: map[string]state.TableSchema{"t": {Key: schemaOf[string](t), Value: s}}},
		`sink "t"`:  {Sinks: map[string]state.SinkSchema{"t": {Record: s}}},
		`inbox "t"`: {Sources: []string{"t"}, Inboxes: map[string]codec.Schema{"t": s}},
	}
}

func TestChangeThatWouldDiscardAFieldIsRefused(t *testing.T) {
	type line struct{ Count, Cents int }
	type renamed struct{ Count, Total int }
	type tagged struct {
		Count int
		Total int `cbor:"Cents"`
	}
	type replaced struct {
		_            struct{} `tine:"removed=Cents"`
		Count, Total int
	}
	// An early release stored no list of removed fields, and kept them after the others.
	early := schemaOf[line](t)
	early.ListsRemoved = false
	for name, c := range map[string]struct {
		old, now codec.Schema
		says     []string
	}{
		"renamed": {
			schemaOf[line](t), schemaOf[renamed](t),
			[]string{"field Cents and adds field Total", `cbor:"Cents"`, `"removed=Cents"`},
		},
		"removed": {schemaOf[line](t), schemaOf[struct{ Count int }](t), []string{"field Cents:", `"removed=Cents"`}},
		"nested": {
			schemaOf[struct{ Lines map[string][]*line }](t), schemaOf[struct{ Lines map[string][]renamed }](t),
			[]string{"Lines.Cents", "Lines.Total"},
		},
		"renamed with a tag":             {schemaOf[line](t), schemaOf[tagged](t), nil},
		"removed with a tag":             {schemaOf[line](t), schemaOf[replaced](t), nil},
		"removed under an early release": {early, schemaOf[struct{ Count int }](t), nil},
		"renamed at an upgrade":          {early, schemaOf[renamed](t), []string{"Cents", "Total"}},
		"removed at an upgrade":          {early, schemaOf[struct{ Cents int }](t), []string{`"removed=Count"`}},
	} {
		for holder, old := range holding(t, c.old) {
			t.Run(name+" in "+holder, func(t *testing.T) {
				_, err := holding(t, c.now)[holder].Fit(state.Head{Commit: batch.Commit{TxID: 1}, Catalog: old.Encode()})
				if c.says != nil {
					wantError(t, err, batch.ErrMismatch, append(c.says, holder)...)
				} else if err != nil {
					t.Error(err)
				}
			})
		}
	}
}

func TestDamagedCatalog(t *testing.T) {
	_, err := state.Catalog{}.Fit(state.Head{Catalog: []byte("{")})
	wantError(t, err, batch.ErrCorrupt, "catalog")
}
