package filesink

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strconv"

	"github.com/tine/tine/batch"
)

// mark identifies the last commit that is in a file. Until that file is published, it is the draft with the given
// token.
type mark struct {
	commit           batch.Commit
	token, extension string
}

func newMark(commit batch.Commit, extension string) mark {
	return mark{commit: commit, token: rand.Text(), extension: extension}
}

// file returns the name of the published file. It includes the commit's id, so that it cannot replace a file from
// another history with the same txid.
func (m mark) file() string {
	return fmt.Sprintf("%020d-%016x%s", m.commit.TxID, m.commit.ID, m.extension)
}

func (m mark) String() string { return "at." + m.token + "." + m.file() }

var markName = regexp.MustCompile(`^at\.(\w+)\.(\d{20})-([0-9a-f]{16})(.*)$`)

func parseMark(name string) (mark, bool) {
	parts := markName.FindStringSubmatch(name)
	if parts == nil {
		return mark{}, false
	}
	txid, err := strconv.ParseUint(parts[2], 10, 64)
	id, _ := strconv.ParseUint(parts[3], 16, 64) // Sixteen digits always fit.
	return mark{commit: batch.Commit{TxID: batch.TxID(txid), ID: id}, token: parts[1], extension: parts[4]}, err == nil
}
