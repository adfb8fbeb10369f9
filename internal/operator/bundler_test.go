package operator

import (
	"strconv"
	"testing"
)

func TestABusyShardDoesNotLeaveEveryBundleItsSize(t *testing.T) {
	const records = 20_000
	b := bundler{acc: TypeOf[int](), spare: new(spareBundles)}
	for round := range 100 {
		for i := range records {
			if i%2 == 0 {
				*(*int)(b.stage([]byte("hot"))) = 1
			} else {
				*(*int)(b.stage(strconv.AppendInt(nil, int64(i), 10))) = 1
			}
		}
		all, room := b.take(), 0
		if all.Size() != records {
			t.Fatalf("batch %d has %d records", round, all.Size())
		}
		for _, one := range all {
			room += one.accs.room
			b.spare.put(one)
		}
		if room > 8*records {
			t.Fatalf("batch %d has room for %d records", round, room)
		}
	}
}
