package redisstream

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/tine/tine/batch"
)

// mark is how far a sink has written. A commit that is too large for one script is written in pieces, and the mark
// then also records the progress within it.
type mark struct {
	done batch.Commit
	// begun is the commit after done, of which the records numbered below next are written.
	begun batch.Commit
	next  int
}

// String is the stored form. A mark that has never been set is empty.
func (m mark) String() string {
	if m == (mark{}) {
		return ""
	}
	text := fmt.Sprintf("%d-%016x", m.done.TxID, m.done.ID)
	if m.next > 0 {
		text += fmt.Sprintf(" %d-%016x %d", m.begun.TxID, m.begun.ID, m.next)
	}
	return text
}

func parseMark(text string) (m mark, ok bool) {
	// The last three are optional.
	_, _ = fmt.Sscanf(text, "%d-%x %d-%x %d", &m.done.TxID, &m.done.ID, &m.begun.TxID, &m.begun.ID, &m.next)
	return m, m.String() == text
}

// markKey returns a key in the stream's slot of a Cluster.
func markKey(stream string, at batch.Outlet) (string, error) {
	_, rest, _ := strings.Cut(stream, "{")
	if tagged := strings.Index(rest, "}") > 0; !tagged {
		if strings.Contains(stream, "}") {
			return "", batch.Errorf(batch.ErrInvalid,
				"the name of stream %q has a } that closes no hash tag, so no mark can share its slot: choose another", stream)
		}
		stream = "{" + stream + "}"
	}
	return "tine:mark:" + stream + ":" + url.QueryEscape(at.Topology) + ":" + url.QueryEscape(at.Sink), nil
}
