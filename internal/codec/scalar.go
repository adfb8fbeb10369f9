package codec

import (
	"reflect"
	"strconv"
	"unsafe"
)

// scalar is the Text encoding of one type. It works through a pointer, so that
// named types such as time.Duration need no reflection once it is chosen.
type scalar struct {
	typ    Type
	append func(dst []byte, from unsafe.Pointer) []byte
	parse  func(src []byte, into unsafe.Pointer) error
}

func scalarOf(t reflect.Type) (scalar, bool) {
	switch t.Kind() {
	case reflect.String:
		return stringScalar(), true
	case reflect.Bool:
		return boolScalar(), true
	case reflect.Int:
		return intScalar[int](), true
	case reflect.Int8:
		return intScalar[int8](), true
	case reflect.Int16:
		return intScalar[int16](), true
	case reflect.Int32:
		return intScalar[int32](), true
	case reflect.Int64:
		return intScalar[int64](), true
	case reflect.Uint:
		return uintScalar[uint](), true
	case reflect.Uint8:
		return uintScalar[uint8](), true
	case reflect.Uint16:
		return uintScalar[uint16](), true
	case reflect.Uint32:
		return uintScalar[uint32](), true
	case reflect.Uint64:
		return uintScalar[uint64](), true
	case reflect.Float32:
		return floatScalar[float32](), true
	case reflect.Float64:
		return floatScalar[float64](), true
	default:
		return scalar{}, false
	}
}

func stringScalar() scalar {
	return scalar{
		typ:    Type{Kind: kindString},
		append: func(dst []byte, p unsafe.Pointer) []byte { return append(dst, *(*string)(p)...) },
		parse: func(src []byte, p unsafe.Pointer) error {
			*(*string)(p) = string(src)
			return nil
		},
	}
}

func boolScalar() scalar {
	return scalar{
		typ:    Type{Kind: kindBool},
		append: func(dst []byte, p unsafe.Pointer) []byte { return strconv.AppendBool(dst, *(*bool)(p)) },
		parse: func(src []byte, p unsafe.Pointer) (err error) {
			*(*bool)(p), err = strconv.ParseBool(string(src))
			return err
		},
	}
}

func intScalar[N int | int8 | int16 | int32 | int64]() scalar {
	bits := reflect.TypeFor[N]().Bits()
	return scalar{
		typ:    Type{Kind: kindInt, Size: bits},
		append: func(dst []byte, p unsafe.Pointer) []byte { return strconv.AppendInt(dst, int64(*(*N)(p)), 10) },
		parse: func(src []byte, p unsafe.Pointer) error {
			if n, err := strconv.Atoi(string(src)); err == nil && int(N(n)) == n { // It is the quicker of the two.
				*(*N)(p) = N(n)
				return nil
			}
			n, err := strconv.ParseInt(string(src), 10, bits)
			*(*N)(p) = N(n)
			return err
		},
	}
}

func uintScalar[N uint | uint8 | uint16 | uint32 | uint64]() scalar {
	bits := reflect.TypeFor[N]().Bits()
	return scalar{
		typ:    Type{Kind: kindUint, Size: bits},
		append: func(dst []byte, p unsafe.Pointer) []byte { return strconv.AppendUint(dst, uint64(*(*N)(p)), 10) },
		parse: func(src []byte, p unsafe.Pointer) error {
			n, err := strconv.ParseUint(string(src), 10, bits)
			*(*N)(p) = N(n)
			return err
		},
	}
}

func floatScalar[N float32 | float64]() scalar {
	bits := reflect.TypeFor[N]().Bits()
	return scalar{
		typ: Type{Kind: kindFloat, Size: bits},
		append: func(dst []byte, p unsafe.Pointer) []byte {
			return strconv.AppendFloat(dst, float64(*(*N)(p)), 'g', -1, bits)
		},
		parse: func(src []byte, p unsafe.Pointer) error {
			n, err := strconv.ParseFloat(string(src), bits)
			*(*N)(p) = N(n)
			return err
		},
	}
}
