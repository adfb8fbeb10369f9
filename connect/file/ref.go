package file

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/zeebo/xxh3"

	"github.com/tine/tine/batch"
)

// ref identifies a range of a file's bytes, so that another worker can read it.
type ref struct {
	Path   []byte // It need not be UTF-8.
	Offset int64
	Size   int
	Hash   uint64
	Mark   []byte // The file's byte-order mark.
}

func newRef(path string, offset int64, data []byte, f framing) []byte {
	encoded, _ := json.Marshal(ref{[]byte(path), offset, len(data), xxh3.Hash(data), []byte(f.bom)}) // Numbers and bytes always encode.
	return encoded
}

// Sharing lets the workers of a cluster read their blocks for themselves. Each must
// see the same files at the same paths. Gzip files are read by the leader alone.
func (s Source) Sharing() batch.Sharing[string] {
	return batch.Sharing[string]{Fetch: fetchRef, Samples: s.samples}
}

func fetchRef(_ context.Context, encoded []byte, into []string) ([]string, error) {
	var r ref
	if err := json.Unmarshal(encoded, &r); err != nil {
		return nil, err
	}
	data, err := readAt(string(r.Path), r.Offset, r.Size)
	if err == nil && xxh3.Hash(data) != r.Hash {
		err = fmt.Errorf("%s has other content", r.Path)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: every worker must see the same files at the same paths, as on a shared volume", err)
	}
	return framingOf(string(r.Mark)).split(data, into)
}

// readAt reads size bytes at an offset, or fewer if the file ends first.
func readAt(path string, offset int64, size int) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() { // Opening a pipe would wait for its writer.
		return nil, fmt.Errorf("%s is no plain file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err = f.Stat(); err != nil { // A network file system refreshes the size only on open.
		return nil, err
	}
	data := make([]byte, max(0, min(int64(size), info.Size()-offset)))
	n, err := f.ReadAt(data, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// maxSamples bounds the files of each pattern that workers compare.
const maxSamples = 1000

func (s Source) samples(context.Context) (refs [][]byte, err error) {
	for _, given := range s.patterns {
		p, err := newPattern(given)
		if err != nil {
			return nil, err
		}
		paths, err := p.list()
		if err != nil {
			return nil, err
		}
		for _, path := range paths[max(0, len(paths)-maxSamples):] {
			if data, err := readAt(path, 0, openingSize); err == nil { // The reader reports unreadable files.
				refs = append(refs, newRef(path, 0, data, framingOf("")))
			}
		}
	}
	return refs, nil
}
