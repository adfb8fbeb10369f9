package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/connect/redisstream"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/state"
)

type positions = map[string][]byte

// partition describes a partition's position, or what a seek has done to it.
type partition struct {
	Name string `json:"partition"`
	// Next is the line, offset or event at which it goes on, and After the ID of a Redis stream.
	Next   *int64 `json:"next,omitempty"`
	After  string `json:"after,omitempty"`
	Status string `json:"status,omitempty"`
	Text   string `json:"text"`
}

// sourceKind reads and moves the positions of one kind of source.
// describe fails with [batch.ErrMismatch] for those of another kind.
type sourceKind struct {
	describe func(ctx context.Context, p positions) ([]partition, error)
	seek     func(ctx context.Context, p positions, c seekCommand) (changed positions, done []partition, err error)
}

var (
	inboxKind   = sourceKind{describeInbox, seekInInbox}
	sourceKinds = []sourceKind{
		{describeFiles, seekInFile},
		serverKind(kafka.Partitions, kafka.Seek, ofKafka),
		serverKind(redisstream.Partitions, redisstream.Seek, ofStream),
	}
	unknownKind = sourceKind{
		describe: func(_ context.Context, p positions) ([]partition, error) {
			return toPartitions(slices.Sorted(maps.Keys(p)), func(name string) partition {
				return partition{Name: name, Text: fmt.Sprintf("partition %q, of a source that tine does not know", name)}
			}), nil
		},
		seek: func(context.Context, positions, seekCommand) (positions, []partition, error) {
			return nil, nil, errors.New("tine does not know its positions: move such a source from Go, with state.Reposition")
		},
	}
)

func kindOf(ctx context.Context, catalog state.Catalog, source string, p positions) sourceKind {
	if _, isInbox := catalog.Inboxes[source]; isInbox {
		return inboxKind
	}
	for _, kind := range sourceKinds {
		if _, err := kind.describe(ctx, p); !errors.Is(err, batch.ErrMismatch) {
			return kind
		}
	}
	return unknownKind
}

func toPartitions[T any](all []T, of func(T) partition) (partitions []partition) {
	for _, one := range all {
		partitions = append(partitions, of(one))
	}
	return partitions
}

func describeFiles(ctx context.Context, p positions) ([]partition, error) {
	files, err := file.Partitions(ctx, p)
	return toPartitions(files, func(f file.Partition) partition {
		return partition{
			Name:   f.Path,
			Next:   new(f.Lines + 1),
			Status: fmt.Sprint(f.Status),
			Text:   fmt.Sprintf("%s: %s, counted up to line %d", f.Path, f.Status, f.Lines),
		}
	}), err
}

func seekInFile(ctx context.Context, p positions, c seekCommand) (changed positions, done []partition, err error) {
	var skips []file.Skip
	line, malformed := strconv.ParseInt(c.To, 10, 64)
	switch {
	case c.Lost:
		changed, skips, err = file.GiveUpLost(ctx, p)
	case c.Partition == "":
		err = errWhereTo
	case c.To == "end":
		changed, skips, err = file.Seek(ctx, p, c.Partition, file.End)
	case malformed != nil || line < 1:
		err = usageError{fmt.Errorf("--to takes a line number from 1 on, or end, and not %q", c.To)}
	default:
		changed, skips, err = file.Seek(ctx, p, c.Partition, line)
	}
	return changed, toPartitions(skips, func(s file.Skip) partition {
		done := partition{Name: s.Path, Status: fmt.Sprint(s.Status), Text: s.String()}
		if s.Next > 0 {
			done.Next = &s.Next
		}
		return done
	}), err
}

var errWhereTo = usageError{errors.New("give either --partition and --to, or for files --lost")}

func serverKind[P any](
	partitions func(positions) ([]P, error),
	seek func(p positions, partition, to string) (positions, error),
	of func(P) partition,
) sourceKind {
	describe := func(_ context.Context, p positions) ([]partition, error) {
		all, err := partitions(p)
		return toPartitions(all, of), err
	}
	return sourceKind{
		describe: describe,
		seek: func(ctx context.Context, p positions, c seekCommand) (positions, []partition, error) {
			if c.Partition == "" {
				return nil, nil, errWhereTo
			}
			changed, err := seek(p, c.Partition, c.To)
			if err != nil {
				return nil, nil, err
			}
			done, err := describe(ctx, changed)
			return changed, done, err
		},
	}
}

func ofKafka(p kafka.Partition) partition {
	return partition{Name: p.Name, Next: &p.Offset, Status: p.Seek, Text: p.String()}
}

func ofStream(p redisstream.Partition) partition {
	return partition{Name: p.Stream, After: p.ID, Text: p.String()}
}

func ofInbox(place inboxrow.Place, text string) []partition {
	return []partition{{Name: inboxrow.Partition, Next: new(int64(place.Passed + 1)), Text: text}}
}

func describeInbox(_ context.Context, p positions) ([]partition, error) {
	place, err := inboxrow.PlaceOf(p)
	return ofInbox(place, fmt.Sprintf("an inbox, counted up to event %d", place.Passed)), err
}

func seekInInbox(_ context.Context, p positions, c seekCommand) (positions, []partition, error) {
	place, err := inboxrow.PlaceOf(p)
	next, malformed := strconv.ParseUint(c.To, 10, 63)
	switch {
	case err != nil:
		return nil, nil, err
	case malformed != nil:
		return nil, nil, usageError{errors.New("an inbox goes on at the number of an event: give that as --to")}
	case next <= place.Passed:
		return nil, nil, fmt.Errorf("it is counted up to event %d, and a seek never moves back", place.Passed)
	case next == place.Passed+1:
		return nil, nil, nil
	}
	done := fmt.Sprintf("skipped events %d to %d; goes on at event %d", place.Passed+1, next-1, next)
	place.Passed = next - 1
	place.Era = 0
	return positions{inboxrow.Partition: place.Encode()}, ofInbox(place, done), nil
}
