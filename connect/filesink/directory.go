package filesink

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tine/tine/batch"
)

// directory manages a sink's directory. The writer collects records in a draft, which is a temporary file. The
// mark records the last commit that is in a file, and decides which draft is published.
//
//	00000000000000000812-3fa94c01d27be655.jsonl     a finished file
//	.tine-sink/draft.TOKEN                          a draft
//	.tine-sink/mark/at.TOKEN.FILE                   the mark
//	.tine-sink/mark/of.TOPOLOGY+SINK                the owner
//
// The mark is stored in a name, and is updated by a rename. No name is used twice, so the rename is a
// compare-and-swap that needs no lock: it fails if another writer has moved the mark. The new name says which
// draft is committed, and what to call it. A second rename then publishes that draft. Any process may try it, and
// only one can succeed. So the sink never has to look at finished files.
//
// Invariants:
//
//  1. A draft is durable before a mark names it.
//  2. A mark is durable before its draft is published.
//  3. That draft is published, durably, before the mark moves again.
//  4. A draft that was listed before the mark moved, and that the new mark does not name, can never be committed.
//     A writer deletes only such drafts, and its own.
//
// The mark and the owner are empty directories, so that a job that deletes old files leaves them.
type directory struct {
	volume
	path string
	mark mark
}

const (
	hiddenName  = ".tine-sink"
	draftPrefix = "draft."
	ownerPrefix = "of."
)

func (d *directory) hidden() string            { return filepath.Join(d.path, hiddenName) }
func (d *directory) marks() string             { return filepath.Join(d.hidden(), "mark") }
func (d *directory) draft(token string) string { return filepath.Join(d.hidden(), draftPrefix+token) }

// open reads the mark, and completes a commit that a crash interrupted. It reports whether it discarded a draft.
func (d *directory) open(at batch.Outlet) (interrupted bool, err error) {
	owner := ownerPrefix + at.Topology + "+" + at.Sink
	names, err := d.List(d.marks())
	if errors.Is(err, fs.ErrNotExist) {
		if err := d.create(owner, at.Known); err != nil {
			return false, err
		}
		names, err = d.List(d.marks())
	}
	if err != nil {
		return false, err
	}
	if err := d.read(names, owner); err != nil {
		return false, err
	}
	if err := d.Sync(d.marks()); err != nil {
		return false, err
	}
	if err := d.publish(); err != nil {
		return false, err
	}
	drafts, err := d.drafts()
	if err != nil || len(drafts) == 0 {
		return false, err
	}
	return true, d.move(newMark(d.mark.commit, d.mark.extension), drafts)
}

// create puts the owner and the first mark in place with one rename, unless another process is first.
func (d *directory) create(owner string, known batch.Commit) error {
	if _, err := d.List(d.hidden()); errors.Is(err, fs.ErrNotExist) && known != (batch.Commit{}) {
		return batch.Errorf(batch.ErrTransient, "it has written up to txid %d, but %s is missing: "+
			"mount the volume, or move that directory back. If it is gone for good, make an empty one", known.TxID, d.hidden())
	}
	first := newMark(batch.Commit{}, "")
	draft := d.draft(first.token)
	made := []string{d.path, d.hidden(), draft, filepath.Join(draft, owner), filepath.Join(draft, first.String())}
	for _, dir := range made {
		switch err := d.Mkdir(dir); {
		case dir == d.path && errors.Is(err, fs.ErrNotExist):
			return batch.Errorf(batch.ErrTransient, "the directory above %s is missing: mount its volume, or make it", d.path)
		case err != nil && !errors.Is(err, fs.ErrExist):
			return err
		}
	}
	// The parent need not be readable, and then it cannot be synced.
	if err := d.Sync(filepath.Join(d.path, "..")); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if err := d.Sync(draft); err != nil {
		return err
	}
	if err := d.Rename(draft, d.marks()); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (d *directory) read(names []string, owner string) error {
	var marks []mark
	for _, name := range names {
		if other, ok := strings.CutPrefix(name, ownerPrefix); ok && name != owner {
			topology, sink, _ := strings.Cut(other, "+")
			return batch.Errorf(batch.ErrMismatch, "%s belongs to sink %s of topology %s: "+
				"give each sink a directory of its own. If this is that sink under a new name, rename %s to %s",
				d.path, sink, topology, filepath.Join(d.marks(), name), owner)
		}
		if m, ok := parseMark(name); ok {
			marks = append(marks, m)
		}
	}
	if len(marks) != 1 || !slices.Contains(names, owner) {
		// An error without a kind is retried a few times. That is wanted here, since a listing can race with a
		// rename.
		return fmt.Errorf("%s should hold one mark and its owner, and holds %q: "+
			"restore it, or delete it if no process is writing there", d.marks(), names)
	}
	d.mark = marks[0]
	return nil
}

// commit moves the mark, and publishes the draft that it names if there is one.
func (d *directory) commit(next mark, hasDraft bool) error {
	drafts, err := d.drafts()
	if err != nil {
		return err
	}
	if hasDraft && !slices.Contains(drafts, next.token) {
		return batch.Errorf(batch.ErrTransient, "its unfinished file in %s was deleted, as happens when another process takes over",
			d.hidden())
	}
	if err := d.Sync(d.hidden()); err != nil {
		return err
	}
	if err := d.move(next, drafts); err != nil {
		return err
	}
	return d.publish()
}

// move renames the mark to next. It then deletes the given drafts, which were listed before the rename, except the
// one that next names.
func (d *directory) move(next mark, drafts []string) error {
	err := d.Rename(filepath.Join(d.marks(), d.mark.String()), filepath.Join(d.marks(), next.String()))
	if errors.Is(err, fs.ErrNotExist) {
		return batch.Errorf(batch.ErrTransient,
			"its mark in %s is no longer where it left it, at %s: another process has taken over, or the volume is gone",
			d.path, d.mark.commit)
	}
	if err != nil {
		return err
	}
	d.mark = next
	if err := d.Sync(d.marks()); err != nil {
		return err
	}
	for _, token := range drafts {
		if token != next.token {
			err = errors.Join(err, d.RemoveAll(d.draft(token)))
		}
	}
	return err
}

func (d *directory) publish() error {
	err := d.Rename(d.draft(d.mark.token), filepath.Join(d.path, d.mark.file()))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Sync even if the draft was already renamed: the process that did so may have crashed before it synced.
	if err := d.Sync(d.path); err != nil {
		return err
	}
	return d.Sync(d.hidden())
}

// drafts returns the tokens of the existing drafts.
func (d *directory) drafts() (tokens []string, err error) {
	names, err := d.List(d.hidden())
	for _, name := range names {
		if token, ok := strings.CutPrefix(name, draftPrefix); ok {
			tokens = append(tokens, token)
		}
	}
	return tokens, err
}
