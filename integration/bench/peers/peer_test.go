package peers

import (
	"reflect"
	"testing"
	"time"
)

func TestReportHasThePlainLoopsKeys(t *testing.T) {
	got, err := parseReport([]byte("2000000000 3000000 4096\nthe 7\nsale 258 9\n"))
	want := Result{Time: 2 * time.Second, CPU: 3 * time.Millisecond, Memory: 4096,
		Table: map[string]int64{"the": 7, "sale\x00\x00\x00\x00\x00\x00\x01\x02": 9}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestDamagedReportIsRefused(t *testing.T) {
	for _, report := range []string{"", "1 2\n", "1 2 3\nthe\n", "1 2 3\nthe null\n", "1 2 3\nsale null 1\n", "1 2 3\nthe 1\nthe 1\n"} {
		if got, err := parseReport([]byte(report)); err == nil {
			t.Errorf("%q gave %+v", report, got)
		}
	}
}
