package multilang

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
)

func cut(r io.Reader) (all []string, failed bool) {
	for in := newFrames(r); ; {
		frame, err := in.next()
		if err != nil {
			return all, !errors.Is(err, io.EOF)
		}
		all = append(all, string(frame))
	}
}

// Frames do not depend on how the bytes arrive, and a tuple that decodes can be sent and comes back the same.
func FuzzMessages(f *testing.F) {
	f.Add([]byte(`{"command":"emit","anchors":["1",2],"tuple":["a\nend\n",18446744073709551615,1e3,[1]],"task":3}` + end + "[1,2]" + end))
	f.Add([]byte("\r\n{\"command\":\n\"ack\",\"id\":-5}\r\nend\r\n{\"anchors\":\"1\",\"msg\":\"\xff\"}\nend\nstray\n"))
	f.Add([]byte(`{"tuple":["\ud800",-1,null,null]}` + end + "{\nend"))
	type row struct {
		Text  string
		Big   uint64
		Ratio float64
		List  []int8
	}
	l, err := newLayout[row]()
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		all, failed := cut(bytes.NewReader(data))
		if again, failedAgain := cut(iotest.OneByteReader(bytes.NewReader(data))); !reflect.DeepEqual(all, again) || failed != failedAgain {
			t.Fatalf("whole: %q, byte by byte: %q", all, again)
		}
		for _, frame := range all {
			m, err := parse([]byte(frame))
			if err != nil {
				continue
			}
			value, err := l.decode(m.Tuple)
			if err != nil {
				continue
			}
			text, err := l.append([]byte(`{"tuple":`), value)
			if err != nil {
				t.Fatal(err)
			}
			text, _ = finish(text)
			sent, _ := cut(bytes.NewReader(text))
			m, _ = parse([]byte(sent[0]))
			if back, err := l.decode(m.Tuple); err != nil || len(sent) != 1 || !reflect.DeepEqual(back, value) {
				t.Fatalf("%+v came back from %q as %+v: %v", value, text, back, err)
			}
		}
	})
}

func TestTheLimitIsExact(t *testing.T) {
	for size, want := range map[int]bool{MaxMessage: false, MaxMessage + 1: true} {
		if all, failed := cut(strings.NewReader("{" + strings.Repeat("x", size-1) + end)); failed != want || !failed && len(all[0]) != size {
			t.Errorf("%d bytes: %d frames, failed: %t", size, len(all), failed)
		}
	}
}
