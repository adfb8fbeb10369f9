package kafka_test

import (
	"fmt"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/kafka"
)

// Stores hold these, so they must stay readable.
var stored = map[string][]byte{
	"orders/2":  []byte(`{"kafka":1,"topic_id":"q1Sh-9_ISia_zwGINzRvyQ","first":0,"offset":812,"epoch":4}`),
	"orders/10": []byte(`{"kafka":1,"topic_id":"q1Sh-9_ISia_zwGINzRvyQ","first":3,"offset":7,"epoch":0,"seek":"end"}`),
}

func ExampleSeek() {
	changed, err := kafka.Seek(stored, "orders/2", "900")
	fmt.Println(string(changed["orders/2"]), err)
	changed, _ = kafka.Seek(stored, "orders", "oldest")
	partitions, _ := kafka.Partitions(changed)
	fmt.Println(partitions[1])
	// Output:
	// {"kafka":1,"topic_id":"q1Sh-9_ISia_zwGINzRvyQ","first":0,"offset":900,"epoch":-1} <nil>
	// orders/10: goes on at offset 7, or if that is lost, at the oldest uncounted record that the next start finds
}

func TestPartitionsAreInOrder(t *testing.T) {
	partitions, err := kafka.Partitions(stored)
	must(t, err)
	same(t, partitions, kafka.Partition{Name: "orders/2", Offset: 812}, kafka.Partition{Name: "orders/10", Offset: 7, Seek: "end"})
}

func TestSeekOnlyMovesOn(t *testing.T) {
	for _, c := range [][3]string{
		{"orders/2", "811", "never moves back"},
		{"orders/2", "-1", "never moves back"},
		{"orders/2", "soon", "an offset, to oldest or to end"},
		{"orders/3", "900", "no partition"},
		{"orders", "900", "one partition"},
	} {
		_, err := kafka.Seek(stored, c[0], c[1])
		wantError(t, err, batch.ErrInvalid, c[2])
	}
	if changed, err := kafka.Seek(stored, "orders/2", "812"); err != nil || len(changed) != 0 {
		t.Fatalf("a seek to where it is gave %s, %v", changed, err)
	}
}

func TestOtherPositionsAreRefused(t *testing.T) {
	for position, kind := range map[string]error{
		`12`: batch.ErrMismatch, "\x01\x02": batch.ErrMismatch, `{"offset":12}`: batch.ErrMismatch, `{"kafka":2}`: batch.ErrMismatch,
		`{"kafka":1,"offset":-2}`: batch.ErrCorrupt, `{"kafka":1,"seek":"back"}`: batch.ErrCorrupt,
	} {
		positions := map[string][]byte{"orders/0": []byte(position)}
		_, err := kafka.Partitions(positions)
		wantError(t, err, kind)
		_, err = kafka.Seek(positions, "orders/0", "end")
		wantError(t, err, kind)
	}
}
