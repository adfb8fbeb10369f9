package kafka

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
)

// Format 1, as stores and topics hold it.
const (
	oldPosition = `{"kafka":1,"topic_id":"q1Sh-9_ISia_zwGINzRvyQ","first":3,"offset":812,"epoch":4,"initial":2,"seek":"oldest"}`
	oldMark     = `{"kafka":1,"topic_id":"q1Sh-9_ISia_zwGINzRvyQ","txid":812,"commit":"0fa94c01d27be655"}`
	oldTopicID  = "q1Sh-9_ISia_zwGINzRvyQ"
)

func TestOldPositionsAndMarksStayReadable(t *testing.T) {
	got, err := decodeProgress(map[string][]byte{"orders/2": []byte(oldPosition)})
	want := position{Format: 1, TopicID: oldTopicID, First: 3, Offset: 812, Epoch: 4, Initial: 2, Seek: toOldest}
	if err != nil || got.positions[key{"orders", 2}] != want {
		t.Errorf("the position is %+v: %v", got, err)
	}
	mark, err := (&writer{topicID: oldTopicID}).decodeMark([]byte(oldMark))
	if err != nil || mark != (batch.Commit{TxID: 812, ID: 0x0fa94c01d27be655}) {
		t.Errorf("the mark is %s: %v", mark, err)
	}
}

func FuzzPosition(f *testing.F) {
	f.Add("orders/2", []byte(oldPosition))
	f.Add("initial:0", []byte(`{"kafka":1,"topics":[{"name":"orders","topic_id":"","partitions":2}]}`))
	f.Add("orders", []byte(`{"kafka":2,"offset":-1}`))
	f.Fuzz(func(t *testing.T, name string, data []byte) {
		stored, err := decodeProgress(map[string][]byte{name: data})
		if err != nil && !errors.Is(err, batch.ErrMismatch) && !errors.Is(err, batch.ErrCorrupt) {
			t.Fatalf("an error of another kind: %v", err)
		}
		for k, p := range stored.positions {
			again, err := decodeProgress(map[string][]byte{k.name(): p.encode()})
			if err != nil || k.number < 0 || p.Offset < 0 || !maps.Equal(again.positions, stored.positions) {
				t.Fatalf("%+v came back as %+v: %v", stored, again, err)
			}
		}
	})
}

func FuzzMark(f *testing.F) {
	f.Add([]byte(oldMark))
	f.Fuzz(func(t *testing.T, value []byte) {
		w := &writer{topicID: oldTopicID}
		commit, err := w.decodeMark(value)
		if err != nil && !errors.Is(err, batch.ErrMismatch) {
			t.Fatalf("an error of another kind: %v", err)
		}
		if again, err := w.decodeMark(w.markRecord(commit).Value); err != nil || again != commit {
			t.Fatalf("%s came back as %s: %v", commit, again, err)
		}
	})
}

func FuzzEpochBefore(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\x00\x03\x00\x00\x00\x05\x00\x00\x00\x07\x02"), int64(4))
	f.Fuzz(func(t *testing.T, batches []byte, offset int64) {
		if epoch := epochBefore(&fetched{RecordBatches: batches}, offset); epoch != noEpoch && len(batches) <= 16 {
			t.Fatalf("%d bytes have the epoch %d", len(batches), epoch)
		}
	})
}

// FuzzURL puts a secret within a password that is not percent-encoded.
func FuzzURL(f *testing.F) {
	f.Add("kafka", "", "", "localhost:9092/orders?addr=[::1]:9093&sasl=plain&timeout=5s")
	f.Add("kafkas", "12/", "#", "localhost/orders")
	f.Add("kafka", "%", "@", "localhost/orders?tls_ca=ca.pem")
	f.Fuzz(func(t *testing.T, scheme, before, after, rest string) {
		const secret = "hunter2"
		url := scheme + "://me:" + before + secret + after + "@" + rest
		if strings.Count(url, secret) > 1 || strings.Contains(strings.ToLower(url), "kafkas") && strings.Contains(url, "?") {
			return // The latter may name a file to read.
		}
		a, err := parseSubscription(url)
		if err != nil {
			if strings.Contains(err.Error(), secret) {
				t.Fatalf("%q: %v", url, err)
			}
			return
		}
		if strings.Contains(a.public+strings.Join(a.brokers, " "), secret) || a.path == "" || a.timeout <= 0 {
			t.Fatalf("%q is %s, at %q, with a timeout of %s", url, a.public, a.brokers, a.timeout)
		}
	})
}
