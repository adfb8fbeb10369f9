package state_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/state"
)

func TestScanOverlaysTheJournal(t *testing.T) {
	r := newRig(t, roomy)
	r.wantStored(counts, nil)
	r.run(rows{"": "0", "b": "1", "d": "1", "f": "1", "long prefix 2": "1"}, rows{"other": "1"}.changes(totals)...)
	r.fold()
	r.run(rows{"a": "2", "b": gone, "c": "2", "d": "2", "z": "2", "long prefix 3": "2", "long prefix 1": "2"})
	r.run(rows{"": "", "c": gone, "never": gone, "a\x00": "3"}, output("counts", "no row"))
	r.prepare(r.next(), rows{"a": "uncommitted"}.changes(counts))
	want := rows{"": "", "a": "2", "a\x00": "3", "d": "2", "f": "1", "z": "2", "long prefix 1": "2", "long prefix 2": "1", "long prefix 3": "2"}
	r.wantStored(counts, want)
	r.fold()
	r.wantStored(counts, want)
}

func TestScanStopsAtAnError(t *testing.T) {
	r, stop := newRig(t, roomy), errors.New("stop")
	r.run(rows{"b": "1"})
	r.fold()
	r.run(rows{"a": "2", "c": "2"})
	for last := 1; last <= 3; last++ {
		visits := 0
		_, err := r.journal.Scan(t.Context(), counts, func(_ batch.TxID, _, _ []byte) error {
			if visits++; visits == last {
				return stop
			}
			return nil
		})
		if !errors.Is(err, stop) || visits != last {
			t.Errorf("a scan that was stopped at row %d visited %d, and returned %v", last, visits, err)
		}
	}
}

func TestFoldWaitsForAScanWithinItsPatience(t *testing.T) {
	t.Parallel()
	bubbletest.Run(t, func(t *testing.T) {
		r, want := newRig(t, roomy), rows{}
		for i := range 8200 { // More than a page.
			want[strconv.Itoa(i)] = "old"
		}
		r.run(want)
		r.fold()
		// scan takes a minute over its first row, while a later batch commits and is folded.
		scan := func(patience time.Duration) (rows, error) {
			got, folded, at := rows{}, make(chan error, 1), r.next()-1
			txid, err := r.journal.Scan(t.Context(), counts, func(_ batch.TxID, key, value []byte) error {
				if got[string(key)] = string(value); len(got) == 1 {
					r.run(rows{"999": "new"})
					go func() { folded <- r.foldAt(state.Pace{Patience: patience}) }()
					time.Sleep(time.Minute)
				}
				return nil
			})
			if r.ok(<-folded); txid != at {
				t.Errorf("the scan is of txid %d, want %d", txid, at)
			}
			return got, err
		}
		got, err := scan(time.Hour)
		r.ok(err)
		r.wantRows("a scan", got, want)
		_, err = scan(time.Second)
		wantError(t, err, state.ErrOvertaken)
	})
}
