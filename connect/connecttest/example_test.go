package connecttest_test

import (
	"context"
	"strconv"
	"sync"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/connecttest"
	"github.com/tine/tine/trident/tridenttest"
)

// Log is the source that the manual quotes: a list in memory, which grows.
type Log struct {
	mu    sync.Mutex
	lines []string
	wakes map[*logReader]func()
}

func (l *Log) Append(lines []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, lines...)
	for _, wake := range l.wakes {
		wake()
	}
}

func (l *Log) Lines() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines
}

func (l *Log) Open(_ context.Context, from batch.Resume) (_ batch.Reader[string], err error) {
	r := &logReader{log: l, lines: l.Lines}
	if position, ok := from.Positions["log"]; ok {
		if r.next, err = strconv.Atoi(string(position)); err != nil {
			return nil, batch.Errorf(batch.ErrMismatch, "its position is not that of a log: %w", err)
		}
	}
	if from.Drain {
		all := l.Lines()
		r.lines = func() []string { return all }
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.wakes == nil {
		l.wakes = map[*logReader]func(){}
	}
	l.wakes[r] = from.Wake
	return r, nil
}

type logReader struct {
	log   *Log
	lines func() []string
	next  int
}

func (r *logReader) Read(_ context.Context, limit batch.Limit, emit func(batch.Block[string]) error) (batch.Cut, error) {
	all := r.lines()
	if r.next > len(all) {
		return batch.Cut{}, batch.Errorf(batch.ErrLostInput, "%d lines were read, and the log has %d", r.next, len(all))
	}
	first := r.next
	for ; r.next < len(all) && r.next-first < limit.Records && limit.Bytes > 0; r.next++ {
		limit.Bytes -= len(all[r.next])
	}
	lines := all[first:r.next]
	if len(lines) == 0 {
		return batch.Cut{}, nil
	}
	decode := func(into []string) ([]string, error) { return append(into, lines...), nil }
	err := emit(batch.Block[string]{Partition: "log", First: int64(first) + 1, Len: len(lines), Decode: decode})
	return batch.Cut{Positions: map[string][]byte{"log": []byte(strconv.Itoa(r.next))}, More: r.next < len(all)}, err
}

func (r *logReader) Close() error {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	delete(r.log.wakes, r)
	return nil
}

func TestLog(t *testing.T) {
	connecttest.Source(t, func(*testing.T) connecttest.Input[string] {
		log := &Log{}
		return connecttest.Input[string]{Source: log, Add: func(_ int, texts []string) { log.Append(texts) }}
	})
}

func TestSink(t *testing.T) {
	connecttest.Sink(t, func(*testing.T) connecttest.Output[string] {
		sink := tridenttest.NewSink[string]()
		return connecttest.Output[string]{Sink: sink, Visible: sink.Records}
	})
}
