package codec_test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/tine/tine/batch"
)

func zone(t *testing.T, name string) *time.Location {
	t.Helper()
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

// behaviour shows a time's instant and zone, and the zone's rules in both halves of the year.
func behaviour(t time.Time) string {
	return fmt.Sprint(t.UnixMicro(), t.Nanosecond(), t, t.AddDate(0, 0, 1), t.AddDate(0, 6, 0))
}

func behaveAs(t *testing.T, want time.Time, all ...time.Time) {
	t.Helper()
	for i, got := range all {
		if behaviour(got) != behaviour(want) {
			t.Errorf("time %d:\n got %s\nwant %s", i, behaviour(got), behaviour(want))
		}
	}
}

func timesComeBack(t *testing.T, zones ...*time.Location) {
	type date struct{ time.Time }
	type inner struct{ At time.Time }
	type everywhere struct {
		inner
		Pointer *time.Time `json:"p,omitzero"`
		List    [][1]time.Time
		Map     map[int]inner
		Wrapped date
		Next    *everywhere
	}
	for _, zone := range zones {
		for _, at := range []time.Time{
			time.Date(2026, 3, 7, 12, 0, 0, 5, zone), time.Date(2026, 7, 1, 0, 0, 0, 0, zone), time.Date(1880, 1, 1, 12, 0, 0, 0, zone),
		} {
			utc := at.UTC()
			v := throughCodec(t, everywhere{
				inner{at}, &at, [][1]time.Time{{utc}, {at}}, map[int]inner{1: {at}, 2: {utc}}, date{at}, &everywhere{inner: inner{at}},
			})
			behaveAs(t, at, throughCodec(t, at), v.At, *v.Pointer, v.List[1][0], v.Map[1].At, v.Wrapped.Time, v.Next.At)
			behaveAs(t, utc, v.List[0][0], v.Map[2].At)
		}
	}
}

func TestTimesComeBackInTheirZones(t *testing.T) {
	timesComeBack(t, time.UTC, zone(t, "America/New_York"), zone(t, "Europe/London"), zone(t, "Etc/GMT+5"), zone(t, "CET"),
		time.FixedZone("CET", 3600), time.FixedZone("", -5*3600), time.FixedZone("", 3601))
}

// The local zone is fixed when a process starts, so the test runs itself in others.
func TestLocalTimesComeBack(t *testing.T) {
	if os.Getenv("TEST_LOCAL_ZONE") != "" {
		timesComeBack(t, time.Local, time.FixedZone("", -5*3600), time.FixedZone("", 3600))
		return
	}
	for _, name := range []string{"UTC", "America/New_York", "Europe/London"} {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "TEST_LOCAL_ZONE=1", "TZ="+name)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("in %s: %v\n%s", name, err, out)
		}
	}
}

func TestZoneOutlastsAChangeOfTypes(t *testing.T) {
	type before struct{ From, To time.Time }
	type after struct {
		_     struct{} `tine:"removed=From"`
		Added time.Time
		Until *time.Time `cbor:"To"`
	}
	at := time.Date(2026, 3, 7, 12, 0, 0, 0, zone(t, "America/New_York"))
	stored, err := codecOf[before](t).Append(nil, &before{at.In(zone(t, "America/Toronto")), at})
	if err != nil {
		t.Fatal(err)
	}
	var got after
	err = codecOf[after](t).Decode(stored, &got)
	if err != nil || got.Until.Location().String() != "America/New_York" || !got.Added.IsZero() {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestZoneThatCannotBeLoaded(t *testing.T) {
	// A zone file with one offset, whose abbreviation is XYZ.
	data := append([]byte("TZif"), make([]byte, 32)...)
	data = append(data, "\x00\x00\x00\x01\x00\x00\x00\x04\x00\x00\x0e\x10\x00\x00XYZ\x00"...)
	for _, name := range []string{"Mars/Olympus", "America/New_York"} {
		own, err := time.LoadLocationFromTZData(name, data)
		if err != nil {
			t.Fatal(err)
		}
		_, err = codecOf[time.Time](t).Append(nil, new(time.Unix(0, 0).In(own)))
		wantError(t, err, batch.ErrBadRecord, name, "in UTC")
	}
	stored, _ := codecOf[time.Time](t).Append(nil, new(time.Unix(0, 0).In(zone(t, "Asia/Tokyo"))))
	err := codecOf[time.Time](t).Decode(bytes.Replace(stored, []byte("Tokyo"), []byte("Kyoto"), 1), new(time.Time))
	wantError(t, err, batch.ErrMismatch, "Asia/Kyoto", "tzdata")
}

func TestNotesArePinned(t *testing.T) {
	type value struct {
		At   []time.Time
		Tags map[string]*[]int
	}
	stored, err := codecOf[value](t).Append(nil, &value{
		[]time.Time{time.Unix(0, 0).In(zone(t, "Asia/Tokyo"))}, map[string]*[]int{"a": new([]int)},
	})
	const want = "a2624174817819313937302d30312d30315430393a30303a30302b30393a30306454616773a16161f6" +
		"a2" + "1b20d08a70b24d074f" + "f6" + "1b727e662e012731a6" + "846a417369612f546f6b796ff5197e9000"
	if got := hex.EncodeToString(stored); err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestWhatIsEmptyDoesNotComeBackNil(t *testing.T) {
	type list []struct {
		Kids []list `json:",omitempty"`
	}
	type optional struct {
		List  *[]int
		Map   *map[string]int `json:",omitempty"`
		At    *time.Time      `json:",omitzero"`
		Tags  []string        `json:",omitempty"`
		Bytes []byte          `json:",omitempty"`
		Each  map[string]*[]int
	}
	roundTrip(t, new([]int), new([]int{}), nil)
	roundTrip(t, list{{Kids: []list{{{Kids: []list{}}, {}}}}})
	roundTrip(t, optional{}, optional{
		new([]int), new(map[string]int), new(time.Time), []string{}, []byte{}, map[string]*[]int{"empty": new([]int), "nil": nil},
	})
}

type link struct{ Next *link }

func chain(length int) (first *link) {
	for range length {
		first = &link{first}
	}
	return first
}

func refuses[V any](t *testing.T, value V, kind error, says string) {
	t.Helper()
	got, err := codecOf[V](t).Append([]byte("kept"), &value)
	wantError(t, err, kind, says)
	if string(got) != "kept" {
		t.Errorf("a refused value left %d bytes", len(got))
	}
}

func TestValueThatCouldNotBeReadIsNotWritten(t *testing.T) {
	type maps map[string]maps
	type lists []lists
	ring, m, l := &link{}, maps{}, make(lists, 1)
	ring.Next, m["self"], l[0] = &link{ring}, m, l
	refuses(t, ring, batch.ErrBadRecord, "cycle")
	refuses(t, m, batch.ErrBadRecord, "cycle")
	refuses(t, l, batch.ErrBadRecord, "cycle")
	refuses(t, chain(70_000), batch.ErrBadRecord, "65000 levels")

	c := codecOf[*link](t)
	stored, err := c.Append(nil, new(chain(65_000)))
	if err != nil {
		t.Fatal(err)
	}
	var back *link
	err = c.Decode(stored, &back)
	length := 0
	for ; back != nil; back = back.Next {
		length++
	}
	if err != nil || length != 65_000 {
		t.Errorf("the deepest value came back with %d levels, %v", length, err)
	}
}
