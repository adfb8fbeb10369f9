package bolt

import (
	"context"
	"os"

	"go.etcd.io/bbolt"
)

// Layout describes a file's pages, as [OpenChecked] found them.
type Layout struct {
	// Bytes is the size of the file. Pages is the number of pages in use, and Used their size.
	Bytes int64 `json:"bytes"`
	Used  int64 `json:"used_bytes"`
	Pages int64 `json:"pages"`
	// Flaws lists damage to the file's bookkeeping. The data can still be read, and [Compact] repairs it.
	Flaws []string `json:"-"`
}

// OpenChecked is [OpenReadOnly] for a file that may be damaged. It first follows every pointer between the file's
// pages, so that no later read can loop or point outside the file. It needs one bit of memory for each page. To
// check the data in the pages, use state.Check.
func OpenChecked(ctx context.Context, path string) (*Store, Layout, error) {
	var layout Layout
	s, err := open(path, true, func(s *Store, file *os.File) (err error) {
		layout, err = s.checkPages(ctx, file)
		return err
	})
	return s, layout, err
}

func (s *Store) checkPages(ctx context.Context, file *os.File) (layout Layout, err error) {
	err = s.view(ctx, func(tx *bbolt.Tx) error {
		info, err := file.Stat()
		if err != nil {
			return err
		}
		if info.Size() < tx.Size() {
			return s.check(tx) // This reports the truncation without reading any page.
		}
		size := uint64(s.db.Info().PageSize)
		w := &pageWalk{store: s, file: file, size: size, end: uint64(tx.Size()) / size}
		err = w.all(ctx, uint64(tx.ID()))
		layout = Layout{Bytes: info.Size(), Used: int64(w.used * size), Pages: int64(w.used), Flaws: w.flaws}
		return err
	})
	return layout, err
}
