package redisstream

import "sync/atomic"

const (
	// A page is one reply and one block. Redis serves nobody else while it makes one.
	mostPerPage = 1024
	pageBytes   = 1 << 20
	// entryBytes is what an entry costs beside its fields.
	entryBytes = 64
)

// stream is a partition that a reader owns.
type stream struct {
	name string
	position
	// moved says that the position is still to be reported, and unstored that none ever was.
	moved, unstored bool
	// end is the last ID to read, and added the stream's count when it was last seen.
	end   id
	added int64
	// addedByEnd is the count as of end, in a drain.
	addedByEnd int64

	census *census
	// countedAt is the last cursor after which a census has found all that it should.
	countedAt id
	watching  atomic.Bool

	// The length of the next page, and the mean size of the last one's entries.
	stride, meanBytes int
}

// pageLength starts small, since Redis limits a reply only by its number of entries.
func (s *stream) pageLength(records, bytes int) int {
	return max(1, min(s.stride, records, min(bytes, pageBytes)/max(1, s.meanBytes)))
}

func (s *stream) measure(page []Entry) (bytes int) {
	for _, e := range page {
		bytes += entryBytes + size(e.Fields)
	}
	if len(page) > 0 {
		s.meanBytes = bytes / len(page)
		s.stride = min(mostPerPage, max(s.stride, 4*len(page)))
	}
	return bytes
}
