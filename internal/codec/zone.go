package codec

import (
	"fmt"
	"sync"
	"time"

	"github.com/tine/tine/batch"
)

// storedZone is what RFC 3339 text lacks of a time: the zone's name and rules, and the seconds of its offset.
type storedZone struct {
	_    struct{} `cbor:",toarray"`
	Name string
	// Rules says that Name is in the time zone database, or is "Local". Otherwise the offset is fixed.
	Rules  bool
	Offset int
	// Unix is needed because text with a shortened offset names another instant.
	Unix int64
}

const localZone = "Local"

// survivesAsText reports whether parsing a time's text gives the same instant in the same zone.
// The parser gives UTC for the offset 0, else the local zone if that has the offset, else a zone with no name.
func survivesAsText(t time.Time) bool {
	zone := t.Location()
	if zone == time.UTC || t.IsZero() {
		return true
	}
	_, offset := t.Zone()
	switch {
	case offset%60 != 0:
		return false
	case zone == time.Local:
		return offset != 0 || neverChanges(t)
	case zone.String() != "" || !neverChanges(t):
		return false
	}
	_, localOffset := t.Local().Zone()
	return offset == 0 || offset != localOffset
}

func neverChanges(t time.Time) bool {
	start, end := t.ZoneBounds()
	return start.IsZero() && end.IsZero()
}

func zoneOf(t time.Time) (*storedZone, error) {
	abbreviation, offset := t.Zone()
	z := &storedZone{Name: t.Location().String(), Rules: true, Offset: offset, Unix: t.Unix()}
	switch {
	case t.Location() == time.Local:
		z.Name = localZone
	case z.Name == abbreviation && neverChanges(t):
		z.Rules = false
	default:
		known, err := loadZone(z.Name)
		if err != nil || offsetAt(t, known) != offset {
			return nil, fmt.Errorf("the time zone %q is not the one that time.LoadLocation gives, so it would be lost: "+
				"store the time in UTC", z.Name)
		}
	}
	return z, nil
}

func offsetAt(t time.Time, zone *time.Location) int {
	_, offset := t.In(zone).Zone()
	return offset
}

// restore returns the time that was stored, given the one that its text names.
func (z *storedZone) restore(parsed time.Time) (time.Time, error) {
	t := time.Unix(z.Unix, int64(parsed.Nanosecond()))
	switch {
	case !z.Rules:
		return t.In(time.FixedZone(z.Name, z.Offset)), nil
	case z.Name == localZone && offsetAt(t, time.Local) != z.Offset: // It was local to another machine.
		return t.In(time.FixedZone("", z.Offset)), nil
	}
	zone, err := loadZone(z.Name)
	if err != nil {
		return t, batch.Errorf(batch.ErrMismatch, "a stored time is in the zone %.100q, which this machine does not know: "+
			"install tzdata, or import time/tzdata", z.Name)
	}
	return t.In(zone), nil
}

// zones holds a *time.Location for each name, since loading one reads a file.
var zones sync.Map

func loadZone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}
