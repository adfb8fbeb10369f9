package redisstream_test

import (
	"fmt"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/redisstream"
	"github.com/tine/tine/internal/redistest"
)

func TestTheStoredFormOfAPosition(t *testing.T) {
	server := redistest.Start(t)
	fill(t, server, 1, 4)
	server.Do(t, "XDEL", "s", "2-0")
	d := drive(t, redisstream.Data(server.URL()+"?stream=s"))
	d.read(2)
	want(t, []string{string(d.positions["s"])}, `{"redis_stream":1,"id":"3-0","count":3,"sum":"3635c70c3d5db824","before":1,"gap":"2-0"}`)
}

func TestSeekMovesOnlyForward(t *testing.T) {
	positions := map[string][]byte{
		"b": []byte(`{"redis_stream":1,"id":"30-1","count":3}`),
		"a": []byte(`{"redis_stream":1,"id":"0-0","count":0}`),
	}
	partitions, err := redisstream.Partitions(positions)
	must(t, err)
	want(t, []string{fmt.Sprint(partitions)}, "[a: goes on after ID 0-0 b: goes on after ID 30-1]")

	for to, after := range map[string]string{"next": "30-1", "30-2": "30-1", "40-7": "40-6", "40": "39-18446744073709551615"} {
		changed, err := redisstream.Seek(positions, "b", to)
		must(t, err)
		partitions, err := redisstream.Partitions(changed)
		if err != nil || len(partitions) != 1 || partitions[0] != (redisstream.Partition{Stream: "b", ID: after, Count: 3}) {
			t.Errorf("a seek to %s gave %v, %v", to, partitions, err)
		}
	}
	for to, phrase := range map[string]string{"30-1": "never moves back", "30": "never moves back", "0": "never moves back", "end": "or at next", "": "or at next", "40-": "or at next"} {
		_, err := redisstream.Seek(positions, "b", to)
		wantError(t, err, batch.ErrInvalid, phrase)
	}
	_, err = redisstream.Seek(positions, "c", "next")
	wantError(t, err, batch.ErrInvalid, `only for ["a" "b"]`)
}

func TestOtherPositionsAreAMismatch(t *testing.T) {
	server := redistest.Start(t)
	for stored, phrase := range map[string]string{`12`: "new name", `{"id":"1-0"}`: "new name", `{"redis_stream":2,"id":[]}`: "upgrade"} {
		d := drive(t, redisstream.Data(server.URL()+"?stream=s"))
		d.positions["other"] = []byte(stored)
		d.fails(batch.ErrMismatch, phrase)
		_, err := redisstream.Partitions(d.positions)
		wantError(t, err, batch.ErrMismatch, phrase)
		_, err = redisstream.Seek(d.positions, "other", "next")
		wantError(t, err, batch.ErrMismatch, phrase)
	}
}
