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
	"github.com/tine/tine/state"
)

type positions = map[string][]byte

// sourceKind reads and moves the positions of one kind of source. Both functions return
// lines to print, and describe fails with [batch.ErrMismatch] for those of another kind.
type sourceKind struct {
	describe func(ctx context.Context, p positions) ([]string, error)
	seek     func(ctx context.Context, p positions, c seekCommand) (changed positions, done []string, err error)
}

var (
	inboxKind   = sourceKind{describeInbox, seekInInbox}
	sourceKinds = []sourceKind{{describeFiles, seekInFile}, serverKind(kafka.Partitions, kafka.Seek), serverKind(redisstream.Partitions, redisstream.Seek)}
	unknownKind = sourceKind{
		describe: func(_ context.Context, p positions) (lines []string, _ error) {
			for _, partition := range slices.Sorted(maps.Keys(p)) {
				lines = append(lines, fmt.Sprintf("partition %q, of a source that tine does not know", partition))
			}
			return lines, nil
		},
		seek: func(context.Context, positions, seekCommand) (positions, []string, error) {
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

func linesOf[S fmt.Stringer](all []S, err error) (lines []string, _ error) {
	for _, s := range all {
		lines = append(lines, s.String())
	}
	return lines, err
}

func describeFiles(ctx context.Context, p positions) (lines []string, _ error) {
	files, err := file.Partitions(ctx, p)
	for _, f := range files {
		lines = append(lines, fmt.Sprintf("%s: %s, counted up to line %d", f.Path, f.Status, f.Lines))
	}
	return lines, err
}

func seekInFile(ctx context.Context, p positions, c seekCommand) (changed positions, done []string, err error) {
	var skips []file.Skip
	switch line, malformed := strconv.ParseInt(c.To, 10, 64); {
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
	done, err = linesOf(skips, err)
	return changed, done, err
}

var errWhereTo = usageError{errors.New("give either --partition and --to, or for files --lost")}

func serverKind[P fmt.Stringer](partitions func(positions) ([]P, error), seek func(p positions, partition, to string) (positions, error)) sourceKind {
	return sourceKind{
		describe: func(_ context.Context, p positions) ([]string, error) { return linesOf(partitions(p)) },
		seek: func(_ context.Context, p positions, c seekCommand) (positions, []string, error) {
			if c.Partition == "" {
				return nil, nil, errWhereTo
			}
			changed, err := seek(p, c.Partition, c.To)
			if err != nil {
				return nil, nil, err
			}
			done, err := linesOf(partitions(changed))
			return changed, done, err
		},
	}
}

func describeInbox(_ context.Context, p positions) ([]string, error) {
	place, err := state.InboxPlaceOf(p)
	return []string{fmt.Sprintf("an inbox, counted up to event %d", place.Passed)}, err
}

func seekInInbox(_ context.Context, p positions, c seekCommand) (positions, []string, error) {
	place, err := state.InboxPlaceOf(p)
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
	return positions{state.InboxPartition: place.Encode()}, []string{done}, nil
}
