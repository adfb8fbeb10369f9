package cluster

import (
	"math"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// Strings may be any bytes, and the other end is trusted with sizes.
var decoder = sync.OnceValue(func() cbor.DecMode {
	mode, err := cbor.DecOptions{MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	if err != nil {
		panic(err)
	}
	return mode
})

var encoder = sync.OnceValue(func() cbor.EncMode {
	mode, err := cbor.EncOptions{Time: cbor.TimeUnixMicro}.EncMode()
	if err != nil {
		panic(err)
	}
	return mode
})

// Encode returns one of the engine's own plain types as CBOR.
func Encode[T any](value T) []byte {
	data, err := encoder().Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// Decode is the inverse of [Encode].
func Decode[T any](data []byte) (value T, _ error) {
	err := decoder().Unmarshal(data, &value)
	return value, err
}
