package multilang

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// MaxMessage is the most bytes in one message, in either direction.
const MaxMessage = 16 << 20

const (
	end             = "\nend\n"
	syncMessage     = `{"command":"sync"}` + end
	system          = "__system"
	tickStream      = "__tick"
	heartbeatStream = "__heartbeat"
)

// message is any of the protocol's, from either side.
type message struct {
	Command     string           `json:"command"`
	ID          jsontext.Value   `json:"id"`
	Comp        string           `json:"comp"`
	Stream      string           `json:"stream"`
	Task        int              `json:"task"`
	Tuple       []jsontext.Value `json:"tuple"`
	Anchors     idList           `json:"anchors"`
	NeedTaskIDs *bool            `json:"need_task_ids"`
	Msg         string           `json:"msg"`
	Level       *int             `json:"level"`
	PID         int              `json:"pid"`
}

func (m *message) hasID() bool { return len(m.ID) > 0 && m.ID.Kind() != 'n' }

// idList may be given as one id.
type idList []jsontext.Value

func (l *idList) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	if kind := in.PeekKind(); kind == '[' || kind == 'n' {
		return json.UnmarshalDecode(in, (*[]jsontext.Value)(l))
	}
	*l = make(idList, 1)
	return json.UnmarshalDecode(in, &(*l)[0])
}

// appendSerial adds an id. It is a string, since many languages round large numbers.
func appendSerial(dst []byte, n int64) []byte {
	return append(strconv.AppendInt(append(dst, '"'), n, 10), '"')
}

// serial returns the number in an id that this side made, or zero.
func serial(id jsontext.Value) int64 {
	n, err := strconv.ParseInt(string(bytes.Trim(id, `"`)), 10, 64)
	if err != nil {
		return 0
	}
	return n
}

// A log line may have any bytes. The values of a tuple are checked when they are decoded.
var anyBytes = jsontext.AllowInvalidUTF8(true)

func parse(frame []byte) (m message, err error) {
	if err := json.Unmarshal(frame, &m, anyBytes); err != nil {
		return m, fmt.Errorf("sent %s, which is no message of the protocol: %w", excerpt(frame), err)
	}
	return m, nil
}

func excerpt(text []byte) string {
	const limit = 200
	text = bytes.TrimSpace(text)
	if len(text) > limit {
		return strconv.Quote(string(text[:limit])) + "..."
	}
	return strconv.Quote(string(text))
}

func appendString(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // Its only error is for invalid UTF-8, which it replaces.
	return dst
}

var errOversized = errors.New("sent a message over the limit of 16 MiB")

// frames cuts a stream at the lines that say "end".
type frames struct {
	in   *bufio.Reader
	text []byte
}

func newFrames(r io.Reader) *frames { return &frames{in: bufio.NewReaderSize(r, 64<<10)} }

// next returns a frame, which begins with a brace or a bracket and is valid until the next call. At the end of the
// stream, even inside a frame, the error is [io.EOF].
func (f *frames) next() ([]byte, error) {
	f.text = f.text[:0]
	for line := 0; ; {
		piece, err := f.in.ReadSlice('\n')
		if len(f.text) == 0 {
			// A stray print is reported now, and not when an end line happens to follow.
			piece = bytes.TrimLeft(piece, " \t\r\n")
			if len(piece) > 0 && piece[0] != '{' && piece[0] != '[' {
				return nil, fmt.Errorf("printed %s, which is no message of the protocol", excerpt(piece))
			}
		}
		f.text = append(f.text, piece...)
		if last := f.text[line:]; string(last) == "end\n" || string(last) == "end\r\n" {
			if frame := bytes.TrimRight(f.text[:line], "\r\n"); len(frame) <= MaxMessage {
				return frame, nil
			}
			return nil, errOversized
		}
		switch {
		case len(f.text) > MaxMessage+len("\r\nend\r\n"):
			return nil, errOversized
		case err == nil:
			line = len(f.text)
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, err
		}
	}
}
