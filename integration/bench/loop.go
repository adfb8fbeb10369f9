package main

import (
	"bufio"
	"bytes"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sync/errgroup"
)

// plainLoop runs a goroutine with a built-in map for each core, and merges the
// maps at the end. The maps hold pointers, so that only a new key allocates.
func plainLoop(files []string, take func(line []byte, sums map[string]*int64)) (map[string]*int64, error) {
	sums := make([]map[string]*int64, min(runtime.GOMAXPROCS(0), len(files)))
	var group errgroup.Group
	for core := range sums {
		sums[core] = map[string]*int64{}
		group.Go(func() error {
			for i := core; i < len(files); i += len(sums) {
				if err := eachLine(files[i], sums[core], take); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, other := range sums[1:] {
		for key, n := range other {
			if sum := sums[0][key]; sum != nil {
				*sum += *n
			} else {
				sums[0][key] = n
			}
		}
	}
	return sums[0], nil
}

func eachLine(path string, sums map[string]*int64, take func([]byte, map[string]*int64)) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	lines.Buffer(make([]byte, 1<<20), 1<<20)
	for lines.Scan() {
		take(lines.Bytes(), sums)
	}
	return lines.Err()
}

func add(sums map[string]*int64, key []byte, n int64) {
	if sum := sums[string(key)]; sum != nil {
		*sum += n
	} else {
		sums[string(key)] = new(n)
	}
}

func countWords(line []byte, counts map[string]*int64) {
	for word := range bytes.FieldsSeq(line) {
		add(counts, word, 1)
	}
}

func sumPayment(line []byte, totals map[string]*int64) {
	user, amount, _ := bytes.Cut(line, []byte{','})
	cents, _ := strconv.ParseInt(string(amount), 10, 64) // The input is generated.
	add(totals, user, cents)
}
