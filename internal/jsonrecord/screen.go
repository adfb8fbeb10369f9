package jsonrecord

import (
	"math"
	"strings"
	"unsafe"
)

// screen tells from a decoded record whether its text may break a rule. It may doubt a good record, which only
// costs an inspection, but it never passes a bad one.
type screen struct {
	// marked has the required numbers that lie in the record itself. They are set to the marker before decoding,
	// so that a missing number differs from a zero that was sent.
	marked []extent
	probes probes
	// onNull doubts any text that has a null, which could leave no trace in the record.
	onNull bool
	// entered holds the shapes that are being planned, to notice a recursive type.
	entered map[*shape]bool
}

type extent struct{ offset, size uintptr }

func (e extent) in(value unsafe.Pointer) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(value, e.offset)), e.size)
}

// marker is a rare value in a number of any size.
const marker = "\xa5\xa5\xa5\xa5\xa5\xa5\xa5\xa5"

// probes each report whether they doubt a decoded value.
type probes []func(value unsafe.Pointer) bool

func (ps probes) doubt(value unsafe.Pointer) bool {
	for _, probe := range ps {
		if probe(value) {
			return true
		}
	}
	return false
}

func (c *screen) mark(record unsafe.Pointer) {
	for _, e := range c.marked {
		copy(e.in(record), marker)
	}
}

func (c *screen) doubts(text string, record unsafe.Pointer) bool {
	for _, e := range c.marked {
		if string(e.in(record)) == marker[:e.size] {
			return true
		}
	}
	return c.probes.doubt(record) || c.onNull && strings.Contains(text, "null")
}

// place is where a value lies, and what is asked of it.
type place struct {
	offset           uintptr
	required, quoted bool
	// fixed says that the value lies in the record itself, and that every good record gives what it requires.
	fixed bool
	// whole says that the value is the whole record.
	whole bool
}

func newScreen(s *shape) *screen {
	c := &screen{entered: map[*shape]bool{}}
	c.probes = c.plan(s, place{fixed: true, whole: true})
	return c
}

// always doubts every value. It is for rules that only the text can decide.
var always = probes{func(unsafe.Pointer) bool { return true }}

func (c *screen) plan(s *shape, at place) probes {
	if c.entered[s] {
		return always
	}
	c.entered[s] = true
	defer delete(c.entered, s)
	switch s.kind {
	case kindOther:
		return nil
	case kindStruct:
		return c.planStruct(s, at)
	case kindPointer:
		return behindPointer(at.offset, c.plan(s.elem, place{quoted: at.quoted, whole: at.whole}))
	case kindSlice:
		return inSlice(at.offset, s.elem.typ.Size(), c.planElement(s.elem))
	case kindMap:
		if c.planElement(s.elem) == nil {
			return nil
		}
		return always // Its values are out of reach without reflection.
	case kindArray:
		return always // The library drops elements that are too many.
	}
	return c.planQuantity(s, at)
}

func (c *screen) planStruct(s *shape, at place) (ps probes) {
	for _, f := range s.fields {
		if f.behind != "" {
			return always
		}
		within := place{offset: at.offset + f.offset, required: !f.optional, quoted: f.quoted, fixed: at.fixed && !f.optional}
		ps = append(ps, c.plan(f.shape, within)...)
	}
	if at.whole && s.mustBeFilled() && !s.required() {
		ps = append(ps, isZero(extent{at.offset, s.typ.Size()}))
	}
	return ps
}

func (c *screen) planElement(s *shape) probes {
	if s.isQuantity() {
		c.onNull = true // An element cannot be missing.
		return nil
	}
	return c.plan(s, place{required: true})
}

func (c *screen) planQuantity(s *shape, at place) (ps probes) {
	e := extent{at.offset, s.typ.Size()}
	if s.kind == kindFloat && at.quoted {
		ps = append(ps, isNotFinite(e))
	}
	switch {
	case !at.required:
	case at.fixed && (s.kind == kindInteger || s.kind == kindFloat):
		c.marked = append(c.marked, e)
	default:
		c.onNull = c.onNull || s.kind == kindCustom // It may make anything of a null.
		ps = append(ps, isZero(e))
	}
	return ps
}

func isZero(e extent) func(unsafe.Pointer) bool {
	return func(value unsafe.Pointer) bool {
		for _, b := range e.in(value) {
			if b != 0 {
				return false
			}
		}
		return true
	}
}

func isNotFinite(e extent) func(unsafe.Pointer) bool {
	if e.size == unsafe.Sizeof(float32(0)) {
		return func(value unsafe.Pointer) bool { return !finite(float64(*(*float32)(unsafe.Add(value, e.offset)))) }
	}
	return func(value unsafe.Pointer) bool { return !finite(*(*float64)(unsafe.Add(value, e.offset))) }
}

func finite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

func behindPointer(offset uintptr, ps probes) probes {
	if ps == nil {
		return nil
	}
	return probes{func(value unsafe.Pointer) bool {
		pointee := *(*unsafe.Pointer)(unsafe.Add(value, offset))
		return pointee != nil && ps.doubt(pointee)
	}}
}

func inSlice(offset, size uintptr, ps probes) probes {
	if ps == nil {
		return nil
	}
	return probes{func(value unsafe.Pointer) bool {
		elements := *(*[]struct{})(unsafe.Add(value, offset)) // All slices have the same header.
		first := unsafe.Pointer(unsafe.SliceData(elements))
		for i := range uintptr(len(elements)) {
			if ps.doubt(unsafe.Add(first, i*size)) {
				return true
			}
		}
		return false
	}}
}
