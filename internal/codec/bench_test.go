package codec_test

import (
	"testing"
	"time"

	"github.com/tine/tine/internal/codec"
)

func benchmarkCodec[V any](b *testing.B, name string, value V) {
	codec, err := codec.New[V]()
	if err != nil {
		b.Fatal(err)
	}
	var stored []byte
	b.Run(name+"/append", func(b *testing.B) {
		for b.Loop() {
			if stored, err = codec.Append(stored[:0], &value); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run(name+"/decode", func(b *testing.B) {
		var back V
		for b.Loop() {
			if err := codec.Decode(stored, &back); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkCodec(b *testing.B) {
	type plain struct {
		User  string
		Cents int64
		Tags  []string
	}
	type timed struct {
		User  string
		Cents int64
		At    time.Time
	}
	newYork, err := time.LoadLocation("America/New_York")
	if err != nil {
		b.Fatal(err)
	}
	at := time.Date(2026, 3, 7, 12, 0, 0, 0, time.UTC)
	benchmarkCodec(b, "plain", plain{"ada", 500, []string{"a"}})
	benchmarkCodec(b, "utc", timed{"ada", 500, at})
	benchmarkCodec(b, "zone", timed{"ada", 500, at.In(newYork)})
	benchmarkCodec(b, "tree", tree{1, []*tree{{2, nil}, {3, []*tree{{4, nil}}}}})
}
