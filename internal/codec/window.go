package codec

import (
	"encoding/binary"
	"errors"
	"time"
	"unsafe"

	"github.com/tine/tine/batch"
)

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
			return AppendTime(AppendTime(dst, (*batch.Window)(p).Start.UnixMicro()), (*batch.Window)(p).End.UnixMicro())
		},
		parse: func(src []byte, p unsafe.Pointer) (err error) {
			*(*batch.Window)(p), err = parseWindow(src)
			return err
		},
	}
}

func parseWindow(src []byte) (batch.Window, error) {
	if len(src) != windowSize {
		return batch.Window{}, errors.New("it is no window")
	}
	return batch.Window{Start: time.UnixMicro(ReadTime(src)).UTC(), End: time.UnixMicro(ReadTime(src[8:])).UTC()}, nil
}
