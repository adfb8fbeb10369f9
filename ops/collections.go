package ops

import (
	"maps"
	"slices"
	"sort"
)

// Top keeps the n records that compare greatest, the greatest first. Of equal
// records it keeps any. n must be positive.
func Top[T any](n int, compare func(a, b T) int) Aggregator[T, []T] {
	if n < 1 {
		return Aggregator[T, []T]{}
	}
	return Aggregator[T, []T]{
		Add: func(top []T, record T) ([]T, error) {
			at := sort.Search(len(top), func(i int) bool { return compare(top[i], record) < 0 })
			if at >= n {
				return top[:n], nil
			}
			return slices.Insert(top[:min(len(top), n-1)], at, record), nil
		},
		Merge: func(a, b []T) ([]T, error) {
			a = append(a, b...)
			slices.SortFunc(a, func(x, y T) int { return compare(y, x) })
			return a[:min(len(a), n)], nil
		},
		Zero: func() []T { return []T{} },
	}
}

// Set is the result of [Distinct]. Its length is the distinct count.
type Set[T comparable] map[T]struct{}

// Distinct keeps each different record: a string, an integer or a byte array. A table stores a key's whole set each
// time it is updated, so count large sets with [ApproxDistinct], or exactly with trident.CountDistinct.
func Distinct[T comparable]() Aggregator[T, Set[T]] {
	return Aggregator[T, Set[T]]{
		Init: func(record T) (Set[T], error) { return Set[T]{record: {}}, nil },
		Add: func(set Set[T], record T) (Set[T], error) {
			set[record] = struct{}{}
			return set, nil
		},
		Merge: func(a, b Set[T]) (Set[T], error) {
			maps.Copy(a, b)
			return a, nil
		},
		Zero: func() Set[T] { return Set[T]{} },
	}
}

// Last keeps the newest record, in source order. It makes a table that a stream keeps up to date.
func Last[T any]() Aggregator[T, T] { return Reducer(func(_, record T) T { return record }) }
