package connecttest

import (
	"maps"
	"slices"
	"testing"

	"github.com/tine/tine/batch"
)

// Input is a source with no records yet, and the way to give it some.
type Input[T any] struct {
	Source batch.Source[T]
	// Partitions is how many the source has. Zero means one.
	Partitions int
	// Add appends records to a partition, counted from 0, and returns once they can be read.
	Add func(partition int, texts []string)
	// Text returns the text that a record was added as. The default is [fmt.Sprint].
	Text func(T) string
	// Fixed says that the source cannot grow, so that Add is called only before any Open.
	Fixed bool
}

// Source checks a source, and whatever its [batch.Sharing] claims. The checks
// are subtests that run one at a time, and each calls setUp for an input of its own.
func Source[T any](t *testing.T, setUp func(t *testing.T) Input[T]) {
	for _, c := range sourceChecks[T]() {
		t.Run(c.name, func(t *testing.T) { c.run(newInput(t, setUp(t))) })
	}
}

func sourceChecks[T any]() []check[*input[T]] {
	return []check[*input[T]]{
		{"KeepsToLimits", (*input[T]).keepsToLimits},
		{"ResumesFromEveryCut", (*input[T]).resumesFromEveryCut},
		{"ResumesAfterCommitted", (*input[T]).resumesAfterCommitted},
		{"DecodesLate", (*input[T]).decodesLate},
		{"Wakes", (*input[T]).wakes},
		{"Drains", (*input[T]).drains},
		{"Divides", (*input[T]).divides},
		{"Fetches", (*input[T]).fetches},
	}
}

func records(n int) batch.Limit { return batch.Limit{Records: n, Bytes: 1 << 20} }

func (in *input[T]) keepsToLimits() {
	in.add(7)
	for _, limit := range []batch.Limit{records(1), records(3), records(1000), {Records: 1000, Bytes: 1}} {
		r := in.open(batch.Resume{})
		in.wantAll("reading from the start", r.readTexts(in.total, limit))
		r.close()
	}
}

func (in *input[T]) resumesFromEveryCut() {
	in.add(7)
	first := in.open(batch.Resume{})
	var got []string
	var resumes []func()
	for len(got) < in.total {
		got = append(got, in.decode(first.readUpTo(1, records(3)))...)
		before := slices.Clone(got)
		from := batch.Resume{Positions: maps.Clone(first.positions), Drain: true}
		resumes = append(resumes, func() {
			r := in.open(from)
			in.wantAll("up to a cut, and then on from its positions", append(before, in.decode(r.drain(records(5)))...))
			r.close()
		})
	}
	// The first reader stays open, as one that was abandoned may.
	for _, resume := range resumes {
		resume()
	}
}

func (in *input[T]) resumesAfterCommitted() {
	in.add(5)
	var got []string
	var from batch.Resume
	for len(got) < in.total {
		r := in.open(from)
		got = append(got, in.decode(r.readUpTo(1, records(4)))...)
		from.Positions = maps.Clone(r.positions)
		commits := r.commits
		r.read(records(2)) // This batch never commits.
		for _, committed := range commits {
			committed()
		}
		r.close()
	}
	in.wantAll("restarting after each commit", got)
}

func (in *input[T]) decodesLate() {
	in.add(9)
	r := in.open(batch.Resume{})
	blocks := r.readAll(records(2))
	r.close()
	in.wantAll("decoding after Close, the last block first", in.decodeBackwards(blocks))

	r = in.open(batch.Resume{})
	blocks = r.readAll(records(2))
	in.wantAll("decoding all blocks at once", in.decodeAtOnce(blocks))
}

func (in *input[T]) wakes() {
	if in.Fixed {
		return
	}
	r := in.open(batch.Resume{})
	var got []string
	for round := range 2 * in.Partitions {
		got = append(got, in.decode(r.drain(records(100)))...)
		in.addTo(round%in.Partitions, 2)
		got = append(got, r.readTexts(2, records(100))...)
	}
	in.wantAll("following the input as it grows", got)
}

func (in *input[T]) drains() {
	in.add(4)
	r := in.open(batch.Resume{Drain: true})
	in.wantAll("draining", in.decode(r.drain(records(3))))
	r.close()
	if in.Fixed {
		return
	}
	r = in.open(batch.Resume{Drain: true})
	for left := 2*in.total + 10; r.more; left-- {
		if left == 0 {
			in.t.Fatalf("a drain does not end while records keep coming: it should stop at those that existed when it began")
		}
		r.read(records(3))
		in.add(4)
	}
}

// divides changes the number of workers after every batch.
func (in *input[T]) divides() {
	if !batch.SharingOf(in.Source).Divides {
		return
	}
	in.add(9)
	var got []string
	committed := map[string][]byte{}
	for round, workers := range []int{2, 3, 1, in.Partitions + 1, 2} {
		moved := map[string][]byte{}
		owners := map[string]int{}
		for worker := range workers {
			r := in.open(batch.Resume{Positions: committed, Reader: worker, Readers: workers, Shared: true, Drain: true})
			blocks := r.read(records(2))
			if round == 4 {
				blocks = append(blocks, r.drain(records(5))...)
			}
			got = append(got, in.decode(blocks)...)
			for partition, position := range r.moved {
				if other, taken := owners[partition]; taken {
					in.t.Fatalf("readers %d and %d of %d both gave a position for %q: each must keep to what Resume.Owns",
						other, worker, workers, partition)
				}
				moved[partition] = position
				owners[partition] = worker
			}
			r.close()
		}
		apply(committed, moved)
	}
	in.wantAll("reading with several workers", got)
}

func (in *input[T]) fetches() {
	sharing := batch.SharingOf(in.Source)
	if sharing.Fetch == nil {
		return
	}
	in.add(9)
	r := in.open(batch.Resume{Shared: true})
	blocks := r.readAll(records(4))
	r.close()
	if !in.Fixed {
		in.add(2)
	}
	if !slices.ContainsFunc(blocks, func(b batch.Block[T]) bool { return b.Ref != nil }) {
		in.t.Fatalf("the source has a Fetch, but under Resume.Shared no block has a Ref")
	}
	for _, b := range slices.Backward(blocks) {
		if b.Ref != nil {
			fetched := b
			fetched.Decode = func(into []T) ([]T, error) { return sharing.Fetch(in.t.Context(), b.Ref, into) }
			same(in.t, "Fetch against Decode", in.decode([]batch.Block[T]{fetched}), in.decode([]batch.Block[T]{b}))
		}
	}
	if sharing.Samples != nil {
		samples, err := sharing.Samples(in.t.Context())
		must(in.t, "Samples", err)
		for _, ref := range samples {
			_, err := sharing.Fetch(in.t.Context(), ref, nil)
			must(in.t, "Fetch of a sample", err)
		}
	}
}
