package inboxrow

import (
	"encoding/hex"
	"errors"
	"slices"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/history"
)

func TestPlaceKeepsItsStoredForm(t *testing.T) {
	stored := Place{Passed: 5, Group: 2, Bytes: 90}.Encode()
	if want := `{"inbox":1,"passed":5,"group":2,"bytes":90}`; string(stored) != want {
		t.Errorf("got %s, want %s", stored, want)
	}
	if got, err := PlaceOf(map[string][]byte{"inbox": stored}); err != nil || got != (Place{1, 5, 2, 90, 0}) {
		t.Errorf("it comes back as %+v, %v", got, err)
	}
	if got, err := PlaceOf(nil); err != nil || got != (Place{}) {
		t.Errorf("no positions give %+v, %v", got, err)
	}
}

func TestPositionsOfAnotherSourceAreNoPlace(t *testing.T) {
	for _, positions := range []map[string][]byte{
		{"app.log": Place{}.Encode()},
		{Partition: []byte("12")},
		{Partition: []byte(`{"offset":12}`)},
		{Partition: []byte(`{"inbox":2}`)},
	} {
		if _, err := PlaceOf(positions); !errors.Is(err, batch.ErrMismatch) {
			t.Errorf("the positions %s give %v", positions, err)
		}
	}
}

func TestGroupKeysSortByKindAndThenByNumber(t *testing.T) {
	keys := []string{End, PlainID + "\xff", string(GroupKey(Events, 255)), string(GroupKey(Events, 256)), ErasKey, string(GroupKey(Hashes, 0))}
	if !slices.IsSorted(keys) {
		t.Errorf("the keys %q are out of order", keys)
	}
}

func TestRememberedIDKeepsItsStoredForm(t *testing.T) {
	for want, r := range map[string]Remembered{
		"00000000000000010000000000000002":                 {Number: 1, At: 2},
		"000000000000000100000000000000020000000000000003": {Number: 1, At: 2, Digest: 3},
	} {
		row := r.Append(nil)
		if got, ok := ParseRemembered(row); hex.EncodeToString(row) != want || !ok || got != r {
			t.Errorf("%+v is stored as %x, and comes back as %+v", r, row, got)
		}
		if _, ok := ParseRemembered(row[1:]); ok {
			t.Errorf("a row of %d bytes parses", len(row)-1)
		}
	}
}

func TestErasKeepTheirStoredForm(t *testing.T) {
	eras := Eras{{Number: 1, Era: 7}, {Number: 9, Era: 8}}
	row := eras.Encode()
	got, ok := ParseEras(row)
	if hex.EncodeToString(row) != "000000000000000100000007000000000000000900000008" || !ok || !slices.Equal(got, eras) {
		t.Errorf("they are stored as %x, and come back as %v", row, got)
	}
	if _, ok := ParseEras(row[1:]); ok {
		t.Error("a row that is cut short parses")
	}
}

func TestNewEraReplacesThoseWhoseEventsAreLost(t *testing.T) {
	eras := Eras{{1, 7}, {5, 8}, {9, 9}}
	if got := eras.Then(EventRef{5, 10}); !slices.Equal(got, Eras{{1, 7}, {5, 10}}) || eras[1].Era != 8 {
		t.Errorf("got %v, and the old list is now %v", got, eras)
	}
}

func TestOnlyTheLastErasAreKept(t *testing.T) {
	var eras Eras
	for number := range uint64(history.MostEras + 1) {
		eras = eras.Then(EventRef{Number: number + 1})
	}
	if len(eras) != history.MostEras || eras[0].Number != 2 {
		t.Errorf("%d eras are kept, from %v on", len(eras), eras[0])
	}
}

func TestHashesKeepTheirStoredForm(t *testing.T) {
	const hash = "ca978112ca1bbdcafac231b39a23dc4d"
	if got := hex.EncodeToString(HashOf("a").AppendKey(nil)); got != hash+"fffeca" {
		t.Errorf("its key is %s", got)
	}
	list := NewHashList(2, 1)
	list.Add(HashOf("a"), 0)
	list.Add(HashOf("a"), 3)
	var got []Remembered
	ok := list.Each(func(_ Hash, r Remembered) { got = append(got, r) })
	want := "0000000000000002" + "0000000000000001" + hash + "00" + hash + "01" + "0000000000000003"
	if hex.EncodeToString(list) != want || !ok || !slices.Equal(got, []Remembered{{1, 2, 0}, {2, 2, 3}}) {
		t.Errorf("it is stored as %x, and comes back as %v", list, got)
	}
	if list[:len(list)-1].WellFormed() || list[:3].WellFormed() {
		t.Error("a list that is cut short parses")
	}
}

func FuzzHashList(f *testing.F) {
	list := NewHashList(2, 1)
	list.Add(HashOf("a"), 3)
	f.Add([]byte(list))
	f.Fuzz(func(t *testing.T, row []byte) {
		count := 0
		if HashList(row).Each(func(Hash, Remembered) { count++ }) && count > len(row)/hashSize {
			t.Errorf("%d bytes have %d hashes", len(row), count)
		}
	})
}
