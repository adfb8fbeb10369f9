package format

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unsafe"
)

// notation is what is known of how numbers and times are written. Each is read by itself, so that
// the result does not depend on which others are in its block.
type notation struct {
	// decimal is the decimal mark, or zero if it is not given.
	decimal byte
	// pointed says to take 1.234 as programs write it. Where a comma is the decimal
	// mark, spreadsheets put semicolons or tabs between cells.
	pointed bool
	// zone is that of times with no offset.
	zone *time.Location
}

func notationOf(decimal, separator byte, zone *time.Location) notation {
	pointed := decimal == '.' || decimal == 0 && separator != ';' && separator != '\t'
	return notation{decimal: decimal, pointed: pointed, zone: zone}
}

var (
	errEmpty     = errors.New("a number is missing: fill it in, or make the field a pointer or optional")
	errNoNumber  = errors.New("that is no number: write only digits, a sign, and marks for decimals and thousands")
	errNotWhole  = errors.New("that is no whole number in full")
	errRange     = errors.New("that is out of the field's range")
	errAmbiguous = errors.New("its mark may be for decimals or for thousands: say which with format.Decimal")
)

// A number is its sign, its whole part, its decimals and its exponent. Thousands come in
// threes, or as in India.
var (
	withPoint = regexp.MustCompile(`^([-+]?)(\d*|[1-9]\d{0,2}(?:(?:,\d{3})+|(?: \d{3})+)|[1-9]\d?(?:,\d\d)+,\d{3})` +
		`(?:\.(\d*))?([eE][-+]?\d+)?$`)
	withComma = regexp.MustCompile(`^([-+]?)(\d*|[1-9]\d{0,2}(?:(?:\.\d{3})+|(?: \d{3})+))(?:,(\d*))?([eE][-+]?\d+)?$`)

	typography = strings.NewReplacer("\u2212", "-", "\u00a0", " ", "\u202f", " ", "\u2009", " ", "'", " ", "\u2019", " ")
	noGroups   = strings.NewReplacer(",", "", ".", "", " ", "")
)

// plain spells a number as Go does.
func (n notation) plain(cell string, whole bool) (string, error) {
	cell = strings.TrimSpace(cell)
	if cell == "" {
		return "", errEmpty
	}
	cell = typography.Replace(cell)
	var point, comma []string
	if n.decimal != ',' {
		point = withPoint.FindStringSubmatch(cell)
	}
	if n.decimal != '.' {
		comma = withComma.FindStringSubmatch(cell)
	}
	parts := point
	switch {
	case point == nil:
		parts = comma
	case comma == nil || !strings.ContainsAny(cell, ".,"):
	case !n.pointed || !whole && strings.Contains(cell, ","):
		return "", errAmbiguous
	}
	if parts == nil || parts[2]+parts[3] == "" {
		return "", errNoNumber
	}
	digits := parts[1] + "0" + noGroups.Replace(parts[2])
	switch {
	case !whole:
		return digits + "." + parts[3] + parts[4], nil
	case strings.Trim(parts[3], "0") != "" || parts[4] != "": // A spreadsheet's 1.23457E+11 has lost digits.
		return "", errNotWhole
	case len(parts[3]) == 3 && point != nil && comma != nil: // No program writes a whole number as 1.000.
		return "", errAmbiguous
	}
	return strings.TrimPrefix(digits, "+"), nil
}

func setInt[N int | int8 | int16 | int32 | int64](cell string, n notation, into unsafe.Pointer) error {
	return setWhole(cell, n, (*N)(into), strconv.ParseInt)
}

func setUint[N uint | uint8 | uint16 | uint32 | uint64](cell string, n notation, into unsafe.Pointer) error {
	return setWhole(cell, n, (*N)(into), strconv.ParseUint)
}

func setWhole[N int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64, W int64 | uint64](
	cell string, n notation, into *N, parse func(string, int, int) (W, error),
) error {
	bits := int(8 * unsafe.Sizeof(*into))
	value, err := parse(cell, 10, bits)
	if err != nil {
		if cell, err = n.plain(cell, true); err != nil {
			return err
		}
		if value, err = parse(cell, 10, bits); err != nil {
			return errRange
		}
	}
	*into = N(value)
	return nil
}

func setFloat[N float32 | float64](cell string, n notation, into unsafe.Pointer) (err error) {
	if quick, ok := n.quick(cell); ok {
		cell = quick
	} else if cell, err = n.plain(cell, false); err != nil {
		return err
	}
	value, err := strconv.ParseFloat(cell, int(8*unsafe.Sizeof(N(0))))
	if err != nil {
		return errRange
	}
	*(*N)(into) = N(value)
	return nil
}

// quick is plain for the usual number: digits, and at most one mark that must be the decimal one.
func (n notation) quick(cell string) (string, bool) {
	digits, mark := strings.TrimPrefix(cell, "-"), -1
	for i := range len(digits) {
		if c := digits[i]; (c == '.' || c == ',') && mark < 0 && i > 0 {
			mark = i
		} else if c < '0' || c > '9' {
			return "", false
		}
	}
	switch {
	case mark < 0:
		return cell, digits != ""
	case digits[mark] == '.' && n.pointed:
		return cell, true
	}
	return strings.Replace(cell, ",", ".", 1), digits[mark] == n.decimal || n.decimal == 0 && len(digits)-mark-1 != 3
}
