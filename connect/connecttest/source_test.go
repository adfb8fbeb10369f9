package connecttest

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
)

// lists is a source that is right, but for one fault.
type lists struct {
	fault   string
	blanks  bool
	records [3][]string
	dropped [3]int
	wakes   []func()
}

func (s *lists) input() Input[string] {
	return Input[string]{Source: s, Partitions: len(s.records), Add: func(partition int, texts []string) {
		for _, text := range texts {
			if s.blanks {
				s.records[partition] = append(s.records[partition], "", "")
			}
			s.records[partition] = append(s.records[partition], text)
		}
		for _, wake := range s.wakes {
			wake()
		}
	}}
}

func (s *lists) Sharing() batch.Sharing[string] {
	return batch.Sharing[string]{Divides: true, Fetch: func(_ context.Context, ref []byte, into []string) ([]string, error) {
		var p, from, to int
		_, err := fmt.Sscan(string(ref), &p, &from, &to)
		if s.fault == "fetches other records" {
			from, to = from+1, to+1
		}
		return append(into, s.records[p][from:to]...), cmp.Or(err, s.rejects(s.records[p][from:to]))
	}}
}

func (s *lists) rejects(texts []string) error {
	var rejects batch.Rejects
	for i, text := range texts {
		if s.fault == "rejects a good record" {
			rejects = append(rejects, batch.Reject{Index: i, Err: strconv.ErrSyntax})
		} else if text == "" {
			rejects = append(rejects, batch.Reject{Index: i})
		}
	}
	if rejects == nil {
		return nil
	}
	return rejects
}

func (s *lists) Open(_ context.Context, from batch.Resume) (batch.Reader[string], error) {
	r := &listReader{lists: s, Resume: from}
	for p := range s.records {
		r.next[p], _ = strconv.Atoi(string(from.Positions[strconv.Itoa(p)]))
		r.end[p] = len(s.records[p])
		switch {
		case r.next[p] < s.dropped[p]:
			return nil, batch.ErrLostInput
		case s.fault == "repeats a record":
			r.next[p] = max(0, r.next[p]-1)
		case s.fault == "skips a record" && r.next[p] > 0:
			r.next[p]++
		}
	}
	if s.fault != "never wakes" {
		s.wakes = append(s.wakes, from.Wake)
	}
	return r, nil
}

type listReader struct {
	*lists
	batch.Resume
	next, end [3]int
	buffer    []string
}

func (r *listReader) Read(ctx context.Context, limit batch.Limit, emit func(batch.Block[string]) error) (batch.Cut, error) {
	cut := batch.Cut{Positions: map[string][]byte{}}
	if r.fault == "exceeds the records" {
		limit.Records++
	}
	for p, all := range r.records {
		if !r.Drain || r.fault == "drains for ever" {
			r.end[p] = len(all)
		}
		if r.fault == "reports for others" {
			cut.Positions[strconv.Itoa(p)] = strconv.AppendInt(nil, int64(r.next[p]), 10)
		}
		if !r.Owns(p) && r.fault != "reads for others" {
			continue
		}
		from := r.next[p]
		to := min(r.end[p], r.next[p]+limit.Records)
		if from < to && (limit.Bytes > 0 || r.fault == "exceeds the bytes") {
			r.buffer = all[from:to]
			decode := func(into []string) ([]string, error) {
				switch r.fault {
				case "shares a buffer":
					return append(into, r.buffer...), nil
				case "does not append":
					into = nil
				}
				return append(into, all[from:to]...), r.rejects(all[from:to])
			}
			if err := emit(batch.Block[string]{Len: to - from, Decode: decode, Ref: fmt.Append(nil, p, from, to)}); err != nil {
				return cut, err
			}
			limit.Records = limit.Records - (to - from)
			limit.Bytes = limit.Bytes - (to - from)
			r.next[p] = to
			cut.Positions[strconv.Itoa(p)] = strconv.AppendInt(nil, int64(to), 10)
		}
		cut.More = cut.More || r.next[p] < r.end[p]
	}
	switch r.fault {
	case "ends a drain early":
		cut.More = false
	case "drops too much":
		cut.Committed = func() { r.dropped = r.next }
	case "waits in Read":
		<-ctx.Done()
	}
	return cut, nil
}

func (*listReader) Close() error { return nil }

func TestASoundSourcePasses(t *testing.T) {
	Source(t, func(*testing.T) Input[string] { return new(lists).input() })
}

func TestRejectsWithNoErrorArePassedOver(t *testing.T) {
	Source(t, func(*testing.T) Input[string] { return (&lists{blanks: true}).input() })
}

func TestBrokenSourcesAreCaught(t *testing.T) {
	for fault, name := range map[string]string{
		"exceeds the records":   "KeepsToLimits",
		"exceeds the bytes":     "KeepsToLimits",
		"does not append":       "KeepsToLimits",
		"rejects a good record": "KeepsToLimits",
		"repeats a record":      "ResumesFromEveryCut",
		"skips a record":        "ResumesFromEveryCut",
		"drops too much":        "ResumesAfterCommitted",
		"shares a buffer":       "DecodesLate",
		"never wakes":           "Wakes",
		"waits in Read":         "Wakes",
		"ends a drain early":    "Drains",
		"drains for ever":       "Drains",
		"reads for others":      "Divides",
		"reports for others":    "Divides",
		"fetches other records": "Fetches",
	} {
		t.Run(fault, func(t *testing.T) {
			bubbletest.Run(t, func(t *testing.T) {
				wantCaught(t, sourceChecks[string](), name, func(t tester) *input[string] {
					return newInput(t, (&lists{fault: fault}).input())
				})
			})
		})
	}
}
