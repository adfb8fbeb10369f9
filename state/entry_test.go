package state_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

func TestRowsOfEverySize(t *testing.T) {
	var all state.Rows
	var want, got [][]byte
	sizes := []int{0, 1, 126, 127, 128, 16383, 16384}
	for _, keySize := range sizes {
		key := bytes.Repeat([]byte{0x80}, keySize)
		all.Delete(key)
		want = append(want, key, nil)
		for _, valueSize := range sizes {
			want = append(want, key, bytes.Repeat([]byte{0xff}, valueSize))
			all.Set(key, want[len(want)-1])
		}
	}
	for key, value := range all.All() {
		got = append(got, key, value)
	}
	if !slices.EqualFunc(got, want, func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }) {
		t.Error("the rows did not come back as they were put")
	}
}

func TestUnreadableEntriesStopARecovery(t *testing.T) {
	entry := func(version byte, txid uint64, changes string) []byte {
		data := binary.BigEndian.AppendUint64([]byte{version}, txid)
		data = append(binary.BigEndian.AppendUint64(data, 9), changes...)
		return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
	}
	const change = "\xcb\x05table\x06counts\x07\x03\x03the42"
	recoverWith := func(data []byte) (*rig, error) {
		r := newRig(t, roomy)
		r.ok(r.ledger.Append(t.Context(), r.head().Epoch, batch.Commit{}, state.Entry{Commit: batch.Commit{TxID: 1, ID: 9}, Data: data}))
		return r, r.recover()
	}
	r, err := recoverWith(entry(1, 1, change))
	r.ok(err)
	r.wantStored(counts, rows{"the": "42"})

	for _, c := range []struct {
		data []byte
		kind error
		says string
	}{
		{nil, batch.ErrCorrupt, "txid 1 fails its checksum"},
		{entry(1, 1, change)[:30], batch.ErrCorrupt, "txid 1 fails its checksum"},
		{bytes.Replace(entry(1, 1, change), []byte("42"), []byte("43"), 1), batch.ErrCorrupt, "txid 1 fails its checksum"},
		{entry(1, 2, change), batch.ErrCorrupt, "belongs to another commit"},
		{entry(1, 1, change[:len(change)-1]), batch.ErrCorrupt, "is cut short"},
		{entry(2, 1, change), batch.ErrMismatch, "upgrade"},
	} {
		_, err := recoverWith(c.data)
		wantError(t, err, c.kind, c.says)
	}
}
