package codec

import (
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/tine/tine/batch"
)

// notes records what CBOR loses of a value, and is stored after it. Most values need none.
//
// Each key is the hash of the path to a part of the value. Paths use stored field names, so they survive a change
// of types. The note for a time is its zone. The note for a pointer or a slice that CBOR would turn into nil is a
// nil entry.
type notes map[uint64]*storedZone

// maxLevels is the deepest that a value may be. The decoder reads 65,535 levels. The difference is left for the
// parts that are at no risk, which a walk does not enter.
const maxLevels = 65_000

var (
	errTooDeep = batch.Errorf(batch.ErrBadRecord,
		"it has a cycle of pointers, or is over %d levels deep: link its parts by ids", maxLevels)
	errTooMany = batch.Errorf(batch.ErrTooLarge, "it is over the limit of %d MiB: spread it over more keys", batch.MaxValueSize>>20)
)

// walk visits the parts of a value that are at risk.
type walk struct {
	mode  walkMode
	notes notes
	// lossy is set by a checking walk if the value needs notes.
	lossy bool
	// parts counts the structs, lists and maps. Each takes a byte or more, however many pointers share it.
	parts int
}

type walkMode int

const (
	checking walkMode = iota // It computes no paths.
	noting
	restoring
)

// takeNotes returns the notes that a value needs, or nil. It fails for a value that could not be stored or read
// back. The value must be addressable, here and in the functions below.
func (r *risk) takeNotes(v reflect.Value) (notes, error) {
	w := walk{mode: checking}
	if err := w.visit(r, v, 0, 0); err != nil || !w.lossy {
		return nil, err
	}
	w = walk{mode: noting, notes: notes{}}
	err := w.visit(r, v, 0, 0)
	return w.notes, err
}

func (r *risk) restore(v reflect.Value, n notes) error {
	w := walk{mode: restoring, notes: n}
	return w.visit(r, v, 0, 0)
}

func (w *walk) visit(r *risk, v reflect.Value, path uint64, level int) error {
	if r.isTime {
		return w.visitTime((*time.Time)(v.Addr().UnsafePointer()), path)
	}
	if r.decodesAsNil {
		w.visitEmpty(v, path)
	}
	if r.kind == reflect.Pointer {
		if r.elem == nil || v.IsNil() {
			return nil
		}
		return w.visit(r.elem, v.Elem(), path, level)
	}
	w.parts++
	switch {
	case level >= maxLevels:
		return errTooDeep
	case w.parts > batch.MaxValueSize:
		return errTooMany
	case r.kind == reflect.Struct:
		return w.visitFields(r, v, path, level)
	case r.elem == nil || v.Len() == 0:
		return nil
	case r.kind == reflect.Map:
		return w.visitMap(r.elem, v, path, level)
	}
	return w.visitList(r.elem, v, path, level)
}

func (w *walk) visitTime(t *time.Time, path uint64) (err error) {
	switch {
	case w.mode == restoring:
		if zone := w.notes[path]; zone != nil {
			*t, err = zone.restore(*t)
		}
	case survivesAsText(*t):
	case w.mode == checking:
		w.lossy = true
	default:
		w.notes[path], err = zoneOf(*t)
	}
	return err
}

func (w *walk) visitEmpty(v reflect.Value, path uint64) {
	switch {
	case w.mode == restoring:
		if _, noted := w.notes[path]; noted && v.IsNil() {
			v.Set(emptyOf(v.Type()))
		}
	case !decodesAsNil(v):
	case w.mode == checking:
		w.lossy = true
	default:
		w.notes[path] = nil
	}
}

// decodesAsNil reports whether a pointer or slice that is not nil would come back from CBOR as nil.
func decodesAsNil(v reflect.Value) bool {
	switch {
	case v.IsNil():
		return false
	case v.Kind() == reflect.Slice:
		return v.Len() == 0
	case v.Elem().Kind() == reflect.Struct:
		return (*time.Time)(v.UnsafePointer()).IsZero()
	}
	return v.Elem().IsNil()
}

func emptyOf(t reflect.Type) reflect.Value {
	if t.Kind() == reflect.Slice {
		return reflect.MakeSlice(t, 0, 0)
	}
	return reflect.New(t.Elem())
}

func (w *walk) visitFields(r *risk, v reflect.Value, path uint64, level int) error {
	for _, f := range r.fields {
		at, below := path, level
		if f.name != "" {
			below++
		}
		if f.name != "" && w.mode != checking {
			at = xxh3.HashStringSeed(f.name, path)
		}
		if err := w.visit(f.risk, v.Field(f.index), at, below); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) visitList(elem *risk, v reflect.Value, path uint64, level int) error {
	for i := range v.Len() {
		at := path
		if w.mode != checking {
			at = xxh3.HashStringSeed(strconv.Itoa(i), path)
		}
		if err := w.visit(elem, v.Index(i), at, level+1); err != nil {
			return err
		}
	}
	return nil
}

// visitMap works on a copy of each element, since those of a map have no address.
func (w *walk) visitMap(elem *risk, v reflect.Value, path uint64, level int) error {
	copied := reflect.New(v.Type().Elem()).Elem()
	for entry := v.MapRange(); entry.Next(); {
		at := path
		if w.mode != checking {
			key, err := cborEncoder().Marshal(entry.Key().Interface())
			if err != nil {
				return fmt.Errorf("the key of a map: %w", err)
			}
			at = xxh3.HashSeed(key, path)
		}
		copied.SetIterValue(entry)
		if err := w.visit(elem, copied, at, level+1); err != nil {
			return err
		}
		if w.mode == restoring {
			v.SetMapIndex(entry.Key(), copied)
		}
	}
	return nil
}
