package batch

import (
	"encoding/binary"
	"errors"
	"time"
	"unsafe"
)

// Window is the time from Start on and before End. It can be a key, or a part of one, and
// is then kept to the microsecond, in UTC. Keys that end in a Window and are otherwise
// equal share a shard, and are stored in the order of their windows.
type Window struct{ Start, End time.Time }

// AppendTime adds Unix microseconds as 8 bytes that sort as the times do.
func AppendTime(dst []byte, micros int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(micros)^1<<63)
}

// ReadTime is the inverse of [AppendTime].
func ReadTime(src []byte) int64 { return int64(binary.BigEndian.Uint64(src) ^ 1<<63) }

const windowSize = 16

func windowScalar() scalar {
	return scalar{
		typ: Type{Kind: kindWindow},
		append: func(dst []byte, p unsafe.Pointer) []byte {
			return AppendTime(AppendTime(dst, (*Window)(p).Start.UnixMicro()), (*Window)(p).End.UnixMicro())
		},
		parse: func(src []byte, p unsafe.Pointer) (err error) {
			*(*Window)(p), err = parseWindow(src)
			return err
		},
	}
}

func parseWindow(src []byte) (Window, error) {
	if len(src) != windowSize {
		return Window{}, errors.New("it is no window")
	}
	return Window{time.UnixMicro(ReadTime(src)).UTC(), time.UnixMicro(ReadTime(src[8:])).UTC()}, nil
}
