package filesink

import (
	"strings"
	"testing"

	"github.com/tine/tine/batch"
)

// As directories hold it.
const oldMark = "at.ZK3FQ7WJ5T2MHXAB6CDE4NPRSV.00000000000000000812-0fa94c01d27be655.tar.gz"

func TestOldMarksStayReadable(t *testing.T) {
	if got, ok := parseMark(oldMark); !ok || got != (mark{batch.Commit{TxID: 812, ID: 0x0fa94c01d27be655}, "ZK3FQ7WJ5T2MHXAB6CDE4NPRSV", ".tar.gz"}) {
		t.Errorf("the mark is %s: %t", got, ok)
	}
}

func FuzzMark(f *testing.F) {
	f.Add(oldMark)
	f.Add("at.x.99999999999999999999-ffffffffffffffff")
	f.Fuzz(func(t *testing.T, name string) {
		if m, ok := parseMark(name); ok && (m.String() != name || strings.ContainsAny(m.token, `./\`)) {
			t.Fatalf("it came back as %s, with the token %q", m, m.token)
		}
	})
}
