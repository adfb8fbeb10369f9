package ops

// Aggregator reduces records of type T to an accumulator of type A. It needs Add,
// or Init and Merge.
//
// With Merge it is a combiner: each task reduces its own records before they
// move, and records meet in any order. Without, it is a reducer: the records
// themselves move, and those of one key and one source partition arrive in
// source order.
//
// Add and Merge may change their first argument in place, and return it. So Init
// must not return a map, slice or pointer that the record holds. A combiner's
// Init should decide whether a record is bad. If Add or Merge finds that, records
// are reduced one by one for a while, which is slower, to find the one to blame.
type Aggregator[T, A any] struct {
	// Init makes the accumulator of one record. If nil, it is Add to the zero A.
	Init func(record T) (A, error)
	// Add takes in one more record. If nil, it is Merge with the record's Init.
	Add func(acc A, record T) (A, error)
	// Merge joins two accumulators. It must be associative and commutative.
	Merge func(a, b A) (A, error)
	// Zero, if not nil, is what a query answers for no records. A minimum has no such result.
	Zero func() A
	// Remove, if not nil, exactly undoes the Add of a record, whatever was added since. It may change its first
	// argument. Only an aggregate over a table's rows calls it, and without it that needs Merge.
	Remove func(acc A, record T) (A, error)
}

func zero[A any]() (acc A) { return acc }

// Complete returns the aggregator with a nil Init or Add filled in from its other functions.
func (g Aggregator[T, A]) Complete() Aggregator[T, A] {
	init, add, merge := g.Init, g.Add, g.Merge
	if init == nil && add != nil {
		g.Init = func(record T) (A, error) {
			return add(zero[A](), record)
		}
	}
	if add == nil && init != nil && merge != nil {
		g.Add = func(acc A, record T) (A, error) {
			one, err := init(record)
			if err != nil {
				return acc, err
			}
			return merge(acc, one)
		}
	}
	return g
}

// Combiner makes an aggregator from the value of one record, and an associative
// and commutative way to combine two values.
func Combiner[T, A any](init func(T) A, combine func(a, b A) A) Aggregator[T, A] {
	return Aggregator[T, A]{
		Init:  func(record T) (A, error) { return init(record), nil },
		Merge: func(a, b A) (A, error) { return combine(a, b), nil },
	}
}

// Reducer makes an aggregator that starts from the zero A, and takes a key's
// records in source order.
func Reducer[T, A any](reduce func(acc A, record T) A) Aggregator[T, A] {
	return Aggregator[T, A]{Add: func(acc A, record T) (A, error) { return reduce(acc, record), nil }, Zero: zero[A]}
}

// On applies an aggregator to a part of each record.
func On[T, U, A any](part func(T) U, g Aggregator[U, A]) Aggregator[T, A] {
	on := Aggregator[T, A]{Merge: g.Merge, Zero: g.Zero}
	if g.Init != nil {
		on.Init = func(record T) (A, error) { return g.Init(part(record)) }
	}
	if g.Add != nil {
		on.Add = func(acc A, record T) (A, error) { return g.Add(acc, part(record)) }
	}
	if g.Remove != nil {
		on.Remove = func(acc A, record T) (A, error) { return g.Remove(acc, part(record)) }
	}
	return on
}

// Two is the result of [Both].
type Two[A, B any] struct {
	First  A `json:"first"`
	Second B `json:"second"`
}

// Both runs two aggregators in one pass. Nest it for more. It is a combiner if both are.
func Both[T, A, B any](first Aggregator[T, A], second Aggregator[T, B]) Aggregator[T, Two[A, B]] {
	first = first.Complete()
	second = second.Complete()
	if first.Add == nil || second.Add == nil {
		return Aggregator[T, Two[A, B]]{}
	}
	both := Aggregator[T, Two[A, B]]{
		Init: func(record T) (acc Two[A, B], err error) {
			if acc.First, err = first.Init(record); err == nil {
				acc.Second, err = second.Init(record)
			}
			return acc, err
		},
		Add: onBoth(first.Add, second.Add),
	}
	if first.Remove != nil && second.Remove != nil {
		both.Remove = onBoth(first.Remove, second.Remove)
	}
	if first.Merge != nil && second.Merge != nil {
		both.Merge = func(a, b Two[A, B]) (_ Two[A, B], err error) {
			if a.First, err = first.Merge(a.First, b.First); err == nil {
				a.Second, err = second.Merge(a.Second, b.Second)
			}
			return a, err
		}
	}
	if first.Zero != nil && second.Zero != nil {
		both.Zero = func() Two[A, B] { return Two[A, B]{first.Zero(), second.Zero()} }
	}
	return both
}

func onBoth[T, A, B any](first func(A, T) (A, error), second func(B, T) (B, error)) func(Two[A, B], T) (Two[A, B], error) {
	return func(acc Two[A, B], record T) (_ Two[A, B], err error) {
		if acc.First, err = first(acc.First, record); err == nil {
			acc.Second, err = second(acc.Second, record)
		}
		return acc, err
	}
}

// Self returns its argument. Give it to trident.GroupBy to make each record its own key.
func Self[T any](record T) T { return record }
