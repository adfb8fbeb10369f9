package ops

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tine/tine/batch"
)

// Number is an integer or float type.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// ErrOverflow means that a sum does not fit its type. The record that made it so is a bad one.
var ErrOverflow = batch.Mark(batch.ErrBadRecord, errors.New("the sum overflows"))

// Count counts records.
func Count[T any]() Aggregator[T, int64] {
	return Aggregator[T, int64]{
		Add:    func(n int64, _ T) (int64, error) { return n + 1, nil },
		Remove: func(n int64, _ T) (int64, error) { return n - 1, nil },
		Merge:  add[int64],
		Zero:   zero[int64],
	}
}

// Sum adds numbers up. A sum that overflows on the way is an [ErrOverflow],
// never a wrapped value. NaN and infinity are bad records. A sum of floats
// depends on the order of its terms in the last digits.
func Sum[N Number]() Aggregator[N, N] {
	g := Aggregator[N, N]{Init: func(n N) (N, error) { return n, finite(n) }, Add: add[N], Merge: add[N], Zero: zero[N]}
	if isInteger := N(1)/2 == 0; isInteger { // Subtracting a float would leave its rounding error behind.
		g.Remove = subtract[N]
	}
	return g
}

func subtract[N Number](a, b N) (N, error) {
	rest := a - b
	if (b > 0 && rest > a) || (b < 0 && rest < a) {
		return a, fmt.Errorf("%w: %v - %v is no %T", ErrOverflow, a, b, a)
	}
	return rest, nil
}

func add[N Number](a, b N) (N, error) {
	sum := a + b
	if (b > 0 && sum < a) || (b < 0 && sum > a) || sum*0 != 0 {
		return a, cmp.Or(finite(b), fmt.Errorf("%w: %v + %v is no %T", ErrOverflow, a, b, a))
	}
	return sum, nil
}

// finite refuses the values that would spoil an accumulator for good.
func finite[N Number](n N) error {
	if n*0 != 0 { // Only NaN and the infinities make this NaN.
		return batch.Errorf(batch.ErrBadRecord, "%v is not a finite number", n)
	}
	return nil
}

// Min keeps the least record. NaN is a bad record.
func Min[T cmp.Ordered]() Aggregator[T, T] { return extreme(func(a, b T) T { return min(a, b) }) }

// Max keeps the greatest record. NaN is a bad record.
func Max[T cmp.Ordered]() Aggregator[T, T] { return extreme(func(a, b T) T { return max(a, b) }) }

func extreme[T cmp.Ordered](pick func(a, b T) T) Aggregator[T, T] {
	g := Combiner(Self[T], pick)
	g.Init = func(record T) (T, error) {
		if same := record; same != record {
			return record, batch.Errorf(batch.ErrBadRecord, "NaN has no place in an order")
		}
		return record, nil
	}
	return g
}

// MinBy keeps the record that compares least. Of equal records it keeps any.
func MinBy[T any](compare func(a, b T) int) Aggregator[T, T] {
	return Combiner(Self[T], func(a, b T) T {
		if compare(b, a) < 0 {
			return b
		}
		return a
	})
}

// MaxBy keeps the record that compares greatest. Of equal records it keeps any.
func MaxBy[T any](compare func(a, b T) int) Aggregator[T, T] {
	return MinBy(func(a, b T) int { return compare(b, a) })
}

// Average is the result of [Mean].
type Average struct {
	Sum   float64 `json:"sum"`
	Count int64   `json:"count"`
}

// Value returns the mean, which is NaN of no records.
func (a Average) Value() float64 { return a.Sum / float64(a.Count) }

// Mean averages numbers, as float64. NaN and infinity are bad records.
func Mean[N Number]() Aggregator[N, Average] {
	return Aggregator[N, Average]{
		Init: func(n N) (Average, error) { return Average{Sum: float64(n), Count: 1}, finite(n) },
		Merge: func(a, b Average) (Average, error) {
			sum, err := add(a.Sum, b.Sum)
			return Average{Sum: sum, Count: a.Count + b.Count}, err
		},
		Zero: zero[Average],
	}
}
