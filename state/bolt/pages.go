package bolt

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"io"
	"math/bits"
	"os"

	"go.etcd.io/bbolt"
)

// bbolt's format 2, whose numbers are in the machine's byte order:
//
//	page    its number (8 bytes), type (2), count of elements (2), count of further pages (4)
//	header  after that: 16 bytes, then root page, sequence, free list, end, txid and checksum (8 each)
//	branch  for each element: the key's offset from it (4) and size (4), and a page (8)
//	leaf    for each element: flags (4), the key's offset from it (4) and size (4), the value's size (4)
//	bucket  a value: the root page (8) and a sequence (8); if that page is 0, a leaf follows
//	free    page numbers (8 each); a count of 0xffff means that the first is the count
const (
	pageStart, elementBytes, bucketStart = 16, 16, 16
	headerBytes                          = 64

	branchPage, leafPage, freePage = 0x01, 0x02, 0x10
	bucketFlag                     = 0x01

	// maxDepth is far more levels than any valid nesting of trees and buckets has.
	maxDepth = 100
)

var native = binary.NativeEndian

// pageWalk checks a file's page structure. bbolt's own Tx.Check cannot be used, because it trusts pointers and
// lengths: a cycle overflows its stack, and a wild pointer causes a fault that cannot be recovered.
type pageWalk struct {
	store     *Store
	file      *os.File
	size, end uint64 // The bytes in a page, and the number of pages.

	claimed []uint64 // A bit for each page.
	used    uint64
	flaws   []string
}

// page is a page with its overflow pages, or a leaf stored inline in a value.
type page struct {
	id          uint64
	kind, count uint16
	*io.SectionReader
}

// bounds limits a page's keys: lower <= key < upper. Nil means no bound.
type bounds struct{ lower, upper []byte }

func (w *pageWalk) all(ctx context.Context, txid uint64) error {
	w.claimed = make([]uint64, w.end/64+1)
	var root, free uint64
	for id := range uint64(2) {
		header, intact, err := readHeader(w.file, id, w.size)
		if err != nil {
			return err
		}
		w.claim(id)
		if !intact {
			w.flaws = append(w.flaws, brokenHeader(id))
		} else if native.Uint64(header[48:]) == txid {
			root = native.Uint64(header[16:])
			free = native.Uint64(header[32:])
		}
	}
	if err := w.tree(ctx, root, bounds{}, 0); err != nil {
		return err
	}
	w.used = w.countClaimed()
	if flaw := w.freeList(free); flaw != "" {
		w.flaws = append(w.flaws, "the list of free pages "+flaw)
	}
	return nil
}

func readHeader(file *os.File, id, pageSize uint64) (header []byte, intact bool, err error) {
	header = make([]byte, headerBytes)
	if _, err := file.ReadAt(header, int64(id*pageSize+pageStart)); err != nil {
		return nil, false, err
	}
	sum := fnv.New64a()
	_, _ = sum.Write(header[:56]) // Writing to a hash never fails.
	return header, sum.Sum64() == native.Uint64(header[56:]), nil
}

func brokenHeader(id uint64) string {
	return fmt.Sprintf("header page %d fails its checksum, so the file may have gone back by one write", id)
}

// claim marks a page as used. It returns false if the page is outside the file, or was already claimed.
func (w *pageWalk) claim(id uint64) bool {
	if id >= w.end || w.claimed[id/64]&(1<<(id%64)) != 0 {
		return false
	}
	w.claimed[id/64] |= 1 << (id % 64)
	return true
}

func (w *pageWalk) countClaimed() (n uint64) {
	for _, word := range w.claimed {
		n += uint64(bits.OnesCount64(word))
	}
	return n
}

func (w *pageWalk) damaged(id uint64, problem string) error {
	return w.store.damaged(fmt.Sprintf("page %d %s", id, problem))
}

// open claims a page and its overflow pages.
func (w *pageWalk) open(id uint64) (page, error) {
	if !w.claim(id) {
		return page{}, w.damaged(id, "is past the end, or is pointed to twice")
	}
	var start [pageStart]byte
	if _, err := w.file.ReadAt(start[:], int64(id*w.size)); err != nil {
		return page{}, err
	}
	if native.Uint64(start[:]) != id {
		return page{}, w.damaged(id, "is overwritten")
	}
	pages := 1 + uint64(native.Uint32(start[12:]))
	for next := id + 1; next < id+pages; next++ {
		if !w.claim(next) {
			return page{}, w.damaged(id, "has an impossible length")
		}
	}
	data := io.NewSectionReader(w.file, int64(id*w.size), int64(pages*w.size))
	return page{id, native.Uint16(start[8:]), native.Uint16(start[10:]), data}, nil
}

func (w *pageWalk) read(p page, at, size int64) ([]byte, error) {
	if at+size > p.Size() {
		return nil, w.damaged(p.id, "points outside itself")
	}
	data := make([]byte, size)
	_, err := io.ReadFull(io.NewSectionReader(p, at, size), data)
	return data, err
}

func (w *pageWalk) tree(ctx context.Context, id uint64, within bounds, depth int) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	p, err := w.open(id)
	if err != nil {
		return err
	}
	return w.node(ctx, p, within, depth)
}

func (w *pageWalk) node(ctx context.Context, p page, within bounds, depth int) error {
	if depth > maxDepth || p.kind != leafPage && (p.kind != branchPage || p.count == 0) {
		return w.damaged(p.id, "is no branch or leaf")
	}
	elements, err := w.read(p, pageStart, int64(p.count)*elementBytes)
	if err != nil {
		return err
	}
	// From last to first, since each key is the bound of those before it.
	for i := int64(p.count) - 1; i >= 0; i-- {
		element := elements[i*elementBytes:]
		place := element
		if p.kind == leafPage {
			place = element[4:]
		}
		at := pageStart + i*elementBytes + int64(native.Uint32(place))
		size := int64(native.Uint32(place[4:]))
		if size == 0 || size > bbolt.MaxKeySize {
			return w.damaged(p.id, "has a key of an impossible size")
		}
		key, err := w.read(p, at, size)
		switch {
		case err != nil:
		case bytes.Compare(key, within.lower) < 0 || within.upper != nil && bytes.Compare(key, within.upper) >= 0:
			err = w.damaged(p.id, "has keys out of order")
		case p.kind == branchPage:
			err = w.tree(ctx, native.Uint64(element[8:]), bounds{key, within.upper}, depth+1)
		default:
			err = w.value(ctx, p, native.Uint32(element), at+size, int64(native.Uint32(element[12:])), depth)
		}
		if err != nil {
			return err
		}
		within.upper = key
	}
	return nil
}

func (w *pageWalk) value(ctx context.Context, in page, flags uint32, at, size int64, depth int) error {
	switch {
	case at+size > in.Size() || flags > bucketFlag:
		return w.damaged(in.id, "has a value of an impossible size or type")
	case flags != bucketFlag:
		return nil
	}
	in.SectionReader = io.NewSectionReader(in.SectionReader, at, size)
	bucket, err := w.read(in, 0, bucketStart)
	if err != nil {
		return err
	}
	if root := native.Uint64(bucket); root != 0 {
		return w.tree(ctx, root, bounds{}, depth+1)
	}
	start, err := w.read(in, bucketStart, pageStart)
	if err != nil {
		return err
	}
	if native.Uint16(start[8:]) != leafPage {
		return w.damaged(in.id, "holds a bucket that is no leaf")
	}
	data := io.NewSectionReader(in.SectionReader, bucketStart, size-bucketStart)
	return w.node(ctx, page{in.id, leafPage, native.Uint16(start[10:]), data}, bounds{}, depth+1)
}

// freeList describes what is wrong with the list of free pages, if anything. The list must have exactly the pages
// that no tree uses.
func (w *pageWalk) freeList(id uint64) (flaw string) {
	p, err := w.open(id)
	if err != nil || p.kind != freePage {
		return "is overwritten"
	}
	list := bufio.NewReader(io.NewSectionReader(p, pageStart, p.Size()-pageStart))
	count := uint64(p.count)
	if count == 0xffff {
		err = binary.Read(list, native, &count)
	}
	for ; count > 0 && err == nil; count-- {
		if err = binary.Read(list, native, &id); err == nil && !w.claim(id) {
			return fmt.Sprintf("has page %d, which is not free", id)
		}
	}
	if err != nil {
		return "is cut short"
	}
	if lost := w.end - w.countClaimed(); lost > 0 {
		return fmt.Sprintf("lacks %d pages that nothing points to", lost)
	}
	return ""
}
