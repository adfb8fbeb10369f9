package connecttest

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
)

// input is an [Input] that knows what it has been given.
type input[T any] struct {
	Input[T]
	t tester

	added     [][]string
	partition map[string]int // By text.
	total     int
}

func newInput[T any](t tester, in Input[T]) *input[T] {
	in.Partitions = max(1, in.Partitions)
	if in.Text == nil {
		in.Text = func(record T) string { return fmt.Sprint(record) }
	}
	return &input[T]{Input: in, t: t, added: make([][]string, in.Partitions), partition: map[string]int{}}
}

// add gives each partition n records or more, and no two the same number.
func (in *input[T]) add(n int) {
	for partition := range in.Partitions {
		in.addTo(partition, n+partition)
	}
}

func (in *input[T]) addTo(partition, n int) {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = fmt.Sprintf("p%d-r%d", partition, len(in.added[partition])+i+1)
		in.partition[texts[i]] = partition
	}
	in.added[partition] = append(in.added[partition], texts...)
	in.total += n
	in.Add(partition, texts)
}

// wantAll demands each record once, and each partition's in order.
func (in *input[T]) wantAll(what string, texts []string) {
	in.t.Helper()
	got := make([][]string, in.Partitions)
	for _, text := range texts {
		got[in.partition[text]] = append(got[in.partition[text]], text)
	}
	for partition, want := range in.added {
		same(in.t, fmt.Sprintf("%s, in partition %d", what, partition), got[partition], want)
	}
}

// texts decodes a block, and skips the rejects that have no error.
func (in *input[T]) texts(b batch.Block[T]) (texts []string, err error) {
	decoded, err := b.Decode(make([]T, 1))
	rejects, rejected := errors.AsType[batch.Rejects](err)
	if err != nil && !rejected {
		return nil, err
	}
	if len(decoded) != 1+b.Len {
		return nil, fmt.Errorf("given a slice of 1, a block whose Len is %d returned one of %d: it must append its records",
			b.Len, len(decoded))
	}
	for i, record := range decoded[1:] {
		switch {
		case len(rejects) == 0 || rejects[0].Index != i:
			texts = append(texts, in.Text(record))
		case rejects[0].Err != nil:
			return nil, fmt.Errorf("it rejects %q: %w", rejects[0].Record, rejects[0].Err)
		default:
			rejects = rejects[1:]
		}
	}
	if len(rejects) > 0 {
		return nil, fmt.Errorf("a reject's Index, %d, is out of order or outside its block of %d", rejects[0].Index, b.Len)
	}
	return texts, nil
}

func (in *input[T]) decode(blocks []batch.Block[T]) (all []string) {
	in.t.Helper()
	for _, b := range blocks {
		texts, err := in.texts(b)
		must(in.t, "Decode", err)
		all = append(all, texts...)
	}
	return all
}

func (in *input[T]) decodeBackwards(blocks []batch.Block[T]) (all []string) {
	in.t.Helper()
	for i := range slices.Backward(blocks) {
		all = append(in.decode(blocks[i:i+1]), all...)
	}
	return all
}

func (in *input[T]) decodeAtOnce(blocks []batch.Block[T]) []string {
	in.t.Helper()
	texts := make([][]string, len(blocks))
	var group errgroup.Group
	for i, b := range blocks {
		group.Go(func() (err error) {
			texts[i], err = in.texts(b)
			return err
		})
	}
	must(in.t, "Decode", group.Wait())
	return slices.Concat(texts...)
}
