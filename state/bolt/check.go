package bolt

import (
	"context"
	"os"

	"go.etcd.io/bbolt"
)

// Layout is what [OpenChecked] has found of a file's pages.
type Layout struct {
	// Bytes is the size of the file, and Used that of its Pages in use.
	Bytes int64 `json:"bytes"`
	Used  int64 `json:"used_bytes"`
	Pages int64 `json:"pages"`
	// Flaws is damage to the file's bookkeeping. The data can be read, and [Compact] mends it.
	Flaws []string `json:"-"`
}

// OpenChecked is [OpenReadOnly] for a file that is in doubt. It first follows every
// pointer between the file's pages, so that no later read can loop or leave the file.
// It takes one bit of memory for each page. For the data in them, use state.Check.
func OpenChecked(ctx context.Context, path string) (*Store, Layout, error) {
	var layout Layout
	s, err := open(path, true, func(s *Store, file *os.File) (err error) {
		layout, err = s.survey(ctx, file)
		return err
	})
	return s, layout, err
}

func (s *Store) survey(ctx context.Context, file *os.File) (layout Layout, err error) {
	err = s.view(ctx, func(tx *bbolt.Tx) error {
		info, err := file.Stat()
		if err != nil {
			return err
		}
		if info.Size() < tx.Size() {
			return s.check(tx) // It says so, and reads nothing.
		}
		size := uint64(s.db.Info().PageSize)
		w := &pageWalk{store: s, file: file, size: size, end: uint64(tx.Size()) / size}
		err = w.all(ctx, uint64(tx.ID()))
		layout = Layout{Bytes: info.Size(), Used: int64(w.used * size), Pages: int64(w.used), Flaws: w.flaws}
		return err
	})
	return layout, err
}
