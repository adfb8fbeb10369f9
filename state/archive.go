package state

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/tine/tine/batch"
)

// A backup file is the line "tine backup 2", and then a gzip stream of frames. A
// frame is its type in one byte, and its content after the length as a uvarint.
// gzip's own checksum covers them all.
const (
	backupMagic   = "tine backup "
	backupVersion = 2

	tableFrame = 'T' // A TableID as JSON. The rows that follow are of it.
	rowsFrame  = 'R' // Rows, in key order.
	entryFrame = 'E' // The data of a journal entry.
	lastFrame  = 'M' // The manifest as JSON.
)

// BackupInfo says what a backup is of.
type BackupInfo struct {
	Topology string `json:"topology"`
	// Store is where it was taken from, as [Store.String] gives it.
	Store  string       `json:"store"`
	Taken  time.Time    `json:"taken"`
	Commit batch.Commit `json:"commit"`
}

type manifest struct {
	BackupInfo
	// Trimmed is the txid before that of the first entry.
	Trimmed batch.TxID              `json:"trimmed"`
	Marks   map[string]batch.Commit `json:"marks"`
	Catalog Catalog                 `json:"catalog"`

	// These are gathered from the rows, by inspect.
	inboxes  inboxSummaries
	erasures uint64
	// entries is the journal, unless that has more than keptJournalBytes.
	entries []Entry
}

// keptJournalBytes is how much of a backup's journal inspect keeps. The journal comes last and is loaded first, so
// a larger one costs a restore a further pass over the whole file.
const keptJournalBytes = 64 << 20

// archiveWriter keeps its first error.
type archiveWriter struct {
	*gzip.Writer
	err error
}

func newArchiveWriter(w io.Writer) *archiveWriter {
	a := &archiveWriter{}
	a.Writer, _ = gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
	_, a.err = fmt.Fprintf(w, "%s%d\n", backupMagic, backupVersion)
	return a
}

func (a *archiveWriter) frame(kind byte, content []byte) {
	for _, part := range [][]byte{binary.AppendUvarint([]byte{kind}, uint64(len(content))), content} {
		if a.err == nil {
			_, a.err = a.Write(part)
		}
	}
}

func writeJSON[T any](a *archiveWriter, kind byte, value T) {
	content, err := json.Marshal(value)
	a.err = cmp.Or(a.err, err)
	a.frame(kind, content)
}

// archiveVisitor takes the frames of a backup. It must not keep what it is given.
type archiveVisitor struct {
	rows  func(TableID, Rows) error
	entry func(Entry) error
}

// Inspect reads a whole backup, and says what it is of. One that is damaged or cut
// off is a [batch.ErrCorrupt].
func Inspect(backup io.Reader) (BackupInfo, error) {
	m, err := inspect(backup)
	return m.BackupInfo, err
}

func inspect(backup io.Reader) (manifest, error) {
	var last batch.Commit
	var entries batch.TxID
	inboxes := inboxSummaries{}
	var erasures uint64
	var journal []Entry
	journalBytes := 0
	note := func(table TableID, rows Rows) error {
		inboxes.note(table, rows)
		if table != (TableID{Positions, MaintenanceSource}) {
			return nil
		}
		return rows.Visit(func(partition, position []byte) error {
			if string(partition) == ErasuresPartition {
				erasures = ErasuresIn(position)
			}
			return nil
		})
	}
	m, err := readArchive(backup, archiveVisitor{
		rows: note,
		entry: func(e Entry) error {
			changes, err := e.changes()
			if err != nil || slices.ContainsFunc(changes, misplaced) || entries > 0 && e.Commit.TxID != last.TxID+1 {
				return damagedBackup(errors.New("a journal entry is not whole, or out of place"))
			}
			last = e.Commit
			entries++
			journalBytes += len(e.Data)
			if journalBytes <= keptJournalBytes {
				journal = append(journal, Entry{Commit: e.Commit, Data: slices.Clone(e.Data)})
			} else {
				journal = nil
			}
			for i := 0; i < len(changes) && err == nil; i++ {
				err = note(changes[i].Table, changes[i].Rows)
			}
			return err
		},
	})
	m.inboxes = inboxes
	m.erasures = erasures
	m.entries = journal
	if err == nil && (m.Trimmed+entries != m.Commit.TxID || entries > 0 && last != m.Commit) {
		err = damagedBackup(errors.New("its journal does not end at its commit"))
	}
	return m, err
}

// misplaced reports whether a fold would put a row where no read looks for it.
func misplaced(c Change) bool {
	for key := range c.Rows.All() {
		if c.Table.Kind != Output && batch.ShardOf(key) != c.Shard {
			return true
		}
	}
	return false
}

func damagedBackup(cause error) error {
	if errors.As(cause, new(*fs.PathError)) {
		return cause
	}
	return batch.Errorf(batch.ErrCorrupt, "the backup is damaged or cut off (%w): use another copy", cause)
}

func openArchive(backup io.Reader) (*bufio.Reader, error) {
	in := bufio.NewReaderSize(backup, 64<<10)
	var version int
	line, err := in.ReadSlice('\n')
	if errors.As(err, new(*fs.PathError)) {
		return nil, err
	}
	if _, err := fmt.Sscanf(string(line), backupMagic+"%d\n", &version); err != nil {
		return nil, batch.Errorf(batch.ErrInvalid, "it is no Tine backup, or its start is damaged: `tine state backup` makes one")
	}
	if version < 1 || version > backupVersion {
		return nil, batch.Errorf(batch.ErrMismatch, "the backup has format %d, and this release of Tine reads up to %d: upgrade Tine",
			version, backupVersion)
	}
	unzipped, err := gzip.NewReader(in)
	if err != nil {
		return nil, damagedBackup(err)
	}
	return bufio.NewReader(unzipped), nil
}

func readFrame(in *bufio.Reader, into *bytes.Buffer) (kind byte, err error) {
	var size uint64
	if kind, err = in.ReadByte(); err == nil {
		size, err = binary.ReadUvarint(in)
	}
	into.Reset()
	if err == nil {
		// Unlike make, this allocates nothing for a damaged size.
		_, err = io.CopyN(into, in, int64(min(size, math.MaxInt64)))
	}
	return kind, err
}

func readArchive(backup io.Reader, visit archiveVisitor) (m manifest, err error) {
	in, err := openArchive(backup)
	if err != nil {
		return m, err
	}
	var table TableID
	var buffer bytes.Buffer
	for err == nil {
		kind, damage := readFrame(in, &buffer)
		switch content := buffer.Bytes(); {
		case damage != nil:
		case kind == tableFrame:
			damage = json.Unmarshal(content, &table)
		case kind == rowsFrame && table.Kind != "" && Rows(content).WellFormed(false):
			err = visit.rows(table, content)
		case kind == entryFrame && len(content) >= entryHeader:
			err = visit.entry(Entry{Commit: commitOf(content), Data: content})
		case kind == lastFrame:
			if _, end := in.ReadByte(); !errors.Is(end, io.EOF) { // gzip verifies its checksum only at the end.
				damage = cmp.Or(end, errors.New("it goes on after its end"))
				break
			}
			damage = json.Unmarshal(content, &m)
			if damage == nil {
				return m, nil
			}
		default:
			damage = errors.New("a frame is malformed")
		}
		if damage != nil {
			err = damagedBackup(damage)
		}
	}
	return m, err
}
