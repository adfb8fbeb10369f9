package file

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
)

// As stores hold it.
const oldPosition = "\xb1bID\xa2eBirth\x0ceInode\x0bdCopy\xf5dGone\x11dHead\x0edPathm/logs/a.log.1dTail\x0feLines\x02f" +
	"Listedk/logs/a.logfOffset\x07fPacked\x10fUnread\xf5gOpeninggone\x0atwogRotated\xf5gUn" +
	"ended\xf5gWorkDird/srvhModified\x0dhReplaced\xf5"

func TestOldPositionsStayReadable(t *testing.T) {
	c, err := openCatalog(nil, batch.Resume{Positions: map[string][]byte{"3": []byte(oldPosition)}})
	if err != nil {
		t.Fatal(err)
	}
	want := position{
		fingerprint: fingerprint{Opening: "one\ntwo", Offset: 7, Lines: 2, Head: 14, Tail: 15, Unended: true},
		Path:        "/logs/a.log.1", Listed: "/logs/a.log", ID: identity{Inode: 11, Birth: 12}, WorkDir: "/srv", Modified: 13,
		Unread: true, Packed: 16, Rotated: true, Copy: true, Replaced: true, Gone: 17,
	}
	if got := c.files[0].position; got != want || c.nextKey != 4 {
		t.Errorf("the position is %+v, and the next key %d", got, c.nextKey)
	}
	// Head is a hash of the first KiB.
	if read := (fingerprint{Offset: 2000, Head: 0xdc0a1f5148fd8dc1}); !read.matchesHead(bytes.Repeat([]byte("line\n"), 400)) {
		t.Error("a file no longer begins as it did")
	}
}

// FuzzPosition opens no file that a position names.
func FuzzPosition(f *testing.F) {
	f.Add("3", []byte(oldPosition), []byte("one\ntwo\n"))
	f.Add("0", []byte("\xa2dPathaafOffset\x20"), []byte{})
	f.Fuzz(func(t *testing.T, key string, data, content []byte) {
		stored := map[string][]byte{key: data}
		c, err := openCatalog(nil, batch.Resume{Positions: stored})
		if err != nil {
			if !errors.Is(err, batch.ErrMismatch) {
				t.Fatalf("an error of another kind: %v", err)
			}
			return
		}
		if p := c.files[0]; p.Offset > 0 && p.matchesHead(content) != p.mayMatchHead(content) && len(content) >= hashSpan || p.Offset < 0 || p.Lines < 0 {
			t.Fatalf("%+v has passed", p.position)
		}
		changed, err := Recall(map[string][]byte{"3": []byte(oldPosition)}, stored)
		if _, unreadable := openCatalog(nil, batch.Resume{Positions: changed}); err != nil || unreadable != nil {
			t.Fatalf("recalling it: %v", errors.Join(err, unreadable))
		}
	})
}

// FuzzFraming wants a block to decode to as many lines as it was cut for.
func FuzzFraming(f *testing.F) {
	f.Add([]byte("one\r\n\ntwo\rthree\nfour"), uint8(9), uint8(9))
	f.Add([]byte("\xef\xbb\xbfa long line\n"), uint8(1), uint8(3))
	f.Add([]byte("\xff\xfea\x00\r\x00\n\x00\x00\n\x3d\xd8\n\x00b"), uint8(9), uint8(9))
	f.Add([]byte("\xfe\xff\xd8\x3d\xde\x00\x00\n\xdc\x00\x00\n"), uint8(9), uint8(9))
	f.Fuzz(func(t *testing.T, data []byte, most, longest uint8) {
		form := framingOf(string(data))
		data = data[len(form.bom):]
		end, n, tooLong := form.cut(data, int(most), int(longest))
		lines, err := form.split(bytes.Clone(data[:end]), nil)
		if err != nil || len(lines) != n || n > int(most) {
			t.Fatalf("%d lines were cut, and they are %q: %v", n, lines, err)
		}
		if n < int(most) && !tooLong && form.next(data[end:]) >= 0 {
			t.Fatalf("a whole line is left in %q", data[end:])
		}
		if len(form.lf) == 1 && slices.ContainsFunc(lines, func(line string) bool { return len(line) > int(longest) || strings.Contains(line, "\n") }) {
			t.Fatalf("the lines are %q", lines)
		}
	})
}
