package operator

import (
	"math"
	"slices"
	"sort"

	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/ops"
)

// RowSessions is how many of a key's sessions its row holds.
const RowSessions = 32

// SessionKey is the key of a session that is not in the row. Those that are open come first, so that
// the next to close is found without a search.
type SessionKey struct {
	Closed bool
	End    int64
}

func sessionKey(closed bool, end int64) []byte {
	if closed {
		return codec.AppendInt(codec.AppendInt(nil, 1), end)
	}
	return codec.AppendInt(codec.AppendInt(nil, 0), end)
}

// sessionList is a key's sessions, which do not overlap. The newest are in its row, in order, where a record
// finds them without any decoding. All before those are in a collection.
type sessionList[A any] struct {
	newest  *[]ops.Session[A]
	earlier *Entries
}

// search returns the index of the first session in the row that ends after a time.
func (l sessionList[A]) search(after int64) int {
	all := *l.newest
	return sort.Search(len(all), func(i int) bool { return all[i].Window.End.UnixMicro() > after })
}

// precedesRow reports whether a session that is not in the row may end after a time.
func (l sessionList[A]) precedesRow(at int64) bool {
	return l.earlier.Len() > 0 && (len(*l.newest) == 0 || at < (*l.newest)[0].Window.Start.UnixMicro())
}

// first returns the first session that is closed, or open, and ends after a time.
func (l sessionList[A]) first(closed bool, after int64) (ops.Session[A], bool) {
	if l.precedesRow(after) {
		if _, value := l.earlier.edge(sessionKey(closed, after+1), sessionKey(closed, math.MaxInt64), false); value != nil {
			l.earlier.decode(value)
			return *(*ops.Session[A])(l.earlier.Value), true
		}
	}
	for _, session := range (*l.newest)[l.search(after):] {
		if session.Closed == closed {
			return session, true
		}
	}
	return ops.Session[A]{}, false
}

// overlapping appends, in order, the sessions that overlap a span.
func (l sessionList[A]) overlapping(found []ops.Session[A], start, end int64) []ops.Session[A] {
	if !l.precedesRow(start) {
		for _, session := range (*l.newest)[l.search(start):] {
			if session.Window.Start.UnixMicro() >= end {
				break
			}
			found = append(found, session)
		}
		return found
	}
	for _, closed := range []bool{false, true} {
		for s, ok := l.first(closed, start); ok && s.Window.Start.UnixMicro() < end; s, ok = l.first(closed, s.Window.End.UnixMicro()) {
			found = append(found, s)
		}
	}
	slices.SortFunc(found, CompareSessions)
	return found
}

// CompareSessions orders a key's sessions.
func CompareSessions[A any](a, b ops.Session[A]) int { return a.Window.Start.Compare(b.Window.Start) }

func (l sessionList[A]) remove(session *ops.Session[A]) {
	if start := session.Window.Start.UnixMicro(); l.precedesRow(start) {
		l.earlier.Delete(sessionKey(session.Closed, session.Window.End.UnixMicro()))
	} else {
		i := l.search(start)
		*l.newest = slices.Delete(*l.newest, i, i+1)
	}
}

func (l sessionList[A]) add(session ops.Session[A]) {
	start := session.Window.Start.UnixMicro()
	if l.precedesRow(start) && l.endsAfter(start) {
		l.moveOut(session)
		return
	}
	*l.newest = slices.Insert(*l.newest, l.search(start), session)
	l.trim()
}

// endsAfter reports whether a session that is not in the row does.
func (l sessionList[A]) endsAfter(at int64) bool {
	open, _ := l.earlier.edge(sessionKey(false, at+1), sessionKey(false, math.MaxInt64), false)
	closed, _ := l.earlier.edge(sessionKey(true, at+1), nil, false)
	return open != nil || closed != nil
}

func (l sessionList[A]) trim() {
	extra := max(0, len(*l.newest)-RowSessions)
	for _, session := range (*l.newest)[:extra] {
		l.moveOut(session)
	}
	*l.newest = (*l.newest)[extra:]
}

func (l sessionList[A]) moveOut(session ops.Session[A]) {
	*(*ops.Session[A])(l.earlier.Value) = session
	l.earlier.Set(sessionKey(session.Closed, session.Window.End.UnixMicro()))
}
