package codec

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrRetyped is the error of [Schema.Evolve] for types that differ in more than their fields.
var ErrRetyped = errors.New("the types differ")

// Evolve returns the schema to store from now on, or an error unless data stored under s reads
// whole under next. Numbers may widen, and structs in values may gain fields. A struct may lose
// only the fields that it declares with the tag `tine:"removed=NAME"`. The result still lists
// those: old rows have them, so they must not come back with another type.
func (s Schema) Evolve(next Schema) (Schema, error) {
	e := evolution{byName: s.Encoding == CBOR}
	merged, fits := e.merge(s.Type, next.Type, "")
	if !fits || s.Encoding != next.Encoding {
		return s, ErrRetyped
	}
	if e.messages != nil {
		return s, e.messages
	}
	// An old schema has no list of removed fields, and keeps them at the end of their struct. So if the program
	// gains no field, it may be the one that wrote the schema, and missing last fields are taken as removed
	// already.
	if s.ListsRemoved || len(e.gained) > 0 {
		e.lost = append(e.lost, e.lostLast...)
	}
	if len(e.lost) > 0 {
		return s, e.refusal()
	}
	next.Type = merged
	return next, nil
}

// evolution collects the differences between two types.
type evolution struct {
	byName bool
	gained []fieldPath
	// These are missing and not declared as removed. lostLast has those that come after every remaining field of
	// their struct.
	lost, lostLast []fieldPath
	// messages is the first change of a Protobuf message that does not fit.
	messages error
}

type fieldPath struct{ within, name string }

func (f fieldPath) String() string { return f.within + f.name }

func (e *evolution) merge(old, next Type, within string) (_ Type, fits bool) {
	number := old.Kind == kindInt || old.Kind == kindUint || old.Kind == kindFloat
	widens := number && next.Size > old.Size
	if old.Kind != next.Kind || old.Name != next.Name || (old.Size != next.Size && !widens) {
		return old, false
	}
	if old.Kind == kindMessage && e.messages == nil {
		e.messages = evolveMessage(old, next)
	}
	if old.Kind == kindStruct && e.byName {
		return e.mergeFields(old, next, within)
	}
	if len(old.Parts) != len(next.Parts) {
		return old, false
	}
	next.Parts = slices.Clone(next.Parts)
	for i, part := range old.Parts {
		next.Parts[i].Type, fits = e.merge(part.Type, next.Parts[i].Type, within)
		if !fits || part.Name != next.Parts[i].Name {
			return old, false
		}
	}
	return next, true
}

func (e *evolution) mergeFields(old, next Type, within string) (_ Type, fits bool) {
	merged := Type{Kind: kindStruct, Parts: slices.Clone(next.Parts)}
	for _, part := range next.Parts {
		if old.field(part.Name) < 0 {
			e.gained = append(e.gained, fieldPath{within, part.Name})
		}
	}
	var missing []fieldPath // Since the last field that stays.
	for _, part := range old.Parts {
		i := next.field(part.Name)
		if i < 0 {
			merged.Parts = append(merged.Parts, part)
			merged.Removed = append(merged.Removed, part.Name)
			if !slices.Contains(old.Removed, part.Name) && !slices.Contains(next.Removed, part.Name) {
				missing = append(missing, fieldPath{within, part.Name})
			}
			continue
		}
		e.lost = append(e.lost, missing...)
		missing = nil
		merged.Parts[i].Type, fits = e.merge(part.Type, next.Parts[i].Type, within+part.Name+".")
		if !fits {
			return old, false
		}
	}
	e.lostLast = append(e.lostLast, missing...)
	return merged, true
}

// refusal returns an error that says how to fix the first struct that has lost fields.
func (e *evolution) refusal() error {
	first := e.lost[0]
	var siblings []string
	for _, f := range e.lost {
		if f.within == first.within {
			siblings = append(siblings, f.name)
		}
	}
	gains := ""
	if len(e.gained) > 0 {
		gains = " and adds " + listFields(e.gained)
	}
	return fmt.Errorf("the program's type lacks the stored %s%s: to keep the data of a renamed field, tag it `cbor:%q`; "+
		"to discard the data, give the struct the field _ struct{} `tine:\"removed=%s\"`",
		listFields(e.lost), gains, first.name, strings.Join(siblings, ","))
}

func listFields(fields []fieldPath) string {
	if len(fields) == 1 {
		return "field " + fields[0].String()
	}
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.String()
	}
	return "fields " + strings.Join(names, ", ")
}
