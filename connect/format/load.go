package format

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
)

// LoadCSV returns all the rows of a file, or of the files that a glob matches, as [CSV]
// reads them. A row that does not parse is an error, with its file and line.
func LoadCSV[T any](path string, opts ...Option) ([]T, error) {
	var rows []T
	if err := load(path, opts, func(row T, _ place) error {
		rows = append(rows, row)
		return nil
	}); err != nil {
		return nil, err
	}
	return rows, nil
}

// LoadCSVMap is [LoadCSV] into a map, such as trident.Static takes. Two rows that give
// one key different values are an error.
func LoadCSVMap[T any, K comparable, V any](path string, entry func(T) (K, V), opts ...Option) (map[K]V, error) {
	values, places := map[K]V{}, map[K]place{}
	if err := load(path, opts, func(row T, at place) error {
		key, value := entry(row)
		if first, seen := places[key]; !seen {
			values[key], places[key] = value, at
		} else if !reflect.DeepEqual(values[key], value) {
			return batch.Errorf(batch.ErrBadRecord, "%s: the key %.60q has another value at %s: keep one of the rows",
				at, fmt.Sprint(key), first)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return values, nil
}

type place struct {
	path string
	line int64
}

func (p place) String() string { return fmt.Sprint(p.path, ":", p.line) }

func load[T any](path string, opts []Option, take func(T, place) error) (err error) {
	ctx := context.Background()
	r, err := CSV[T](file.Lines(path), opts...).Open(ctx, batch.Resume{Drain: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	empty := true
	for cut := (batch.Cut{More: true}); cut.More && err == nil; {
		cut, err = r.Read(ctx, batch.Limit{Records: 1 << 20, Bytes: 1 << 30}, func(b batch.Block[T]) error {
			empty = empty && b.Len == 0
			return loadBlock(b, take)
		})
	}
	if err == nil && empty {
		return batch.Errorf(batch.ErrInvalid, "%s is empty: a table with no rows has at least its header", path)
	}
	return err
}

func loadBlock[T any](b batch.Block[T], take func(T, place) error) error {
	var rejects batch.Rejects
	rows, err := b.Decode(nil)
	if err != nil && !errors.As(err, &rejects) {
		return fmt.Errorf("%s: %w", b.Partition, err)
	}
	for i, row := range rows {
		at := place{b.Partition, b.First + int64(i)}
		if b.Numbers != nil {
			at.line = b.Numbers[i]
		}
		switch {
		case len(rejects) == 0 || rejects[0].Index != i:
			if err := take(row, at); err != nil {
				return err
			}
		case rejects[0].Err != nil:
			return batch.Errorf(batch.ErrBadRecord, "%s: %w", at, rejects[0].Err)
		default:
			rejects = rejects[1:]
		}
	}
	return nil
}
