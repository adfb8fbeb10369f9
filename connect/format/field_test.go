package format_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/connect/format"
	"github.com/tine/tine/trident/tridenttest"
)

func TestFieldsOfEveryKind(t *testing.T) {
	type origin struct{ Addr netip.Addr }
	type visit struct {
		Small int8 `json:"n,omitempty"`
		origin
		Size  uint16 `csv:"größe" json:"size"`
		OK    bool
		Took  time.Duration
		Share *float32
		Count int      `csv:",optional"`
		Note  string   `csv:"note,optional"`
		Tags  []string `csv:"-"`
	}
	text := "n,addr,Gro\u0308ße,ok,took,share,count\n-128,::1,65535,YES,1m,0.5,\n1,::1,2,0,0s,,3\n"
	drive(t, format.CSV[visit](file.Lines(saved(t, text)))).expect([]visit{
		{Small: -128, origin: origin{netip.IPv6Loopback()}, Size: 65535, OK: true, Took: time.Minute, Share: new(float32(0.5))},
		{Small: 1, origin: origin{netip.IPv6Loopback()}, Size: 2, Count: 3},
	})
}

// expectCells checks that each cell prints as given, or has an error that mentions that.
func expectCells[V any](t *testing.T, separator rune, cells map[string]string, options ...format.Option) {
	t.Helper()
	for cell, want := range cells {
		all := append(options, format.Columns("v"), format.Separator(separator))
		d := drive(t, format.CSV[struct{ V V }](tridenttest.NewFeed(`"`+cell+`"`), all...))
		must(t, d.catchUp())
		if len(d.rows) == 1 && fmt.Sprint(d.rows[0].V) == want {
			continue
		}
		if len(d.bad) != 1 || !strings.HasPrefix(want, "!") || !strings.Contains(d.bad[0], want[1:]) {
			t.Errorf("%q between %q gives %v %q, want %s", cell, separator, d.rows, d.bad, want)
		}
	}
}

const ambiguous, noNumber, notWhole, outOfRange = "!format.Decimal", "!no number", "!no whole number", "!range"

func TestNumbersThatReadOneWayAreRead(t *testing.T) {
	for _, separator := range ",;\t" {
		expectCells[float64](t, separator, map[string]string{
			"1.5": "1.5", "1,5": "1.5", "-0,125": "-0.125", "0.125": "0.125", "1234,567": "1234.567", ".5": "0.5", "+5.": "5", "−2": "-2",
			"1,234.5": "1234.5", "1.234,5": "1234.5", "1\u00a0234,5": "1234.5", "1'234.5": "1234.5", "1,5E+03": "1500", "1e-2": "0.01",
			"1,234": ambiguous, "-12,345": ambiguous, "1e999": outOfRange,
			"NaN": noNumber, "inf": noNumber, "0x10": noNumber, "1_000": noNumber,
			"$5": noNumber, "5%": noNumber, "-": noNumber, ".": noNumber,
			"1,2,3": noNumber, "1 2": noNumber, "1.2.2026": noNumber, "e5": noNumber, "--1": noNumber,
		})
		expectCells[int32](t, separator, map[string]string{
			"007": "7", "12.0": "12", "12,00": "12",
			"1,234,567": "1234567", "-1.234.567": "-1234567", "12,34,567": "1234567", "1 000": "1000",
			"1.000": ambiguous, "1.5": notWhole, "1.23457E+09": notWhole, "2147483648": outOfRange,
		})
	}
	expectCells[uint8](t, ',', map[string]string{"+255": "255", "256": outOfRange, "-1": outOfRange})
}

func TestAMarkBeforeThreeDigits(t *testing.T) {
	expectCells[float64](t, ',', map[string]string{"1.234": "1.234"})
	expectCells[int](t, ',', map[string]string{"1,234": "1234", "1.234": notWhole})
	for _, separator := range ";\t" {
		expectCells[float64](t, separator, map[string]string{"1.234": ambiguous})
		expectCells[int](t, separator, map[string]string{"1,234": ambiguous, "1.234": ambiguous})
	}
	for _, separator := range ",;" {
		expectCells[float64](t, separator, map[string]string{"1.234": "1.234", "1,234": "1234", "1,5": noNumber}, format.Decimal('.'))
		expectCells[float64](t, separator, map[string]string{"1.234": "1234", "1,234": "1.234", "1.5": noNumber}, format.Decimal(','))
		expectCells[int](t, separator, map[string]string{"1.000": "1000", "1,000": "1"}, format.Decimal(','))
	}
}
