package redisstream

import "sync/atomic"

const (
	// A page of entries is one reply, and becomes one block. It is bounded because Redis serves nobody else while
	// it builds a reply.
	maxPerPage = 1024
	pageBytes  = 1 << 20
	// entryBytes is what an entry costs beside its fields.
	entryBytes = 64
)

// stream is a partition that a reader owns.
type stream struct {
	name string
	position
	// moved is true if the position has changed since the last cut, and unstored if no cut has reported one yet.
	moved, unstored bool
	// end is the last ID to read, and added the stream's count when it was last seen.
	end   id
	added int64
	// addedByEnd is the count as of end, in a drain.
	addedByEnd int64

	recount *recount
	// countedAt is the last cursor at which a recount found no entry missing.
	countedAt id
	watching  atomic.Bool

	// The length of the next page, and the mean size of the last one's entries.
	nextPageLength, meanBytes int
}

// pageLength returns how many entries to ask for. It starts small, since Redis can limit a reply only by its
// number of entries, not by its size.
func (s *stream) pageLength(records, bytes int) int {
	return max(1, min(s.nextPageLength, records, min(bytes, pageBytes)/max(1, s.meanBytes)))
}

func (s *stream) measure(page []Entry) (bytes int) {
	for _, e := range page {
		bytes += entryBytes + size(e.Fields)
	}
	if len(page) > 0 {
		s.meanBytes = bytes / len(page)
		s.nextPageLength = min(maxPerPage, max(s.nextPageLength, 4*len(page)))
	}
	return bytes
}
