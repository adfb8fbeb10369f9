package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sort"
)

// workload is an input, with the example program and the loop that process it.
type workload struct {
	name           string
	lines          int
	program, table string
	hasPeers       bool
	// generator returns a function that appends the next line.
	generator func(*rand.Rand) func([]byte) []byte
	loop      func(line []byte, sums map[string]*int64)
	// key turns a key of the table, in JSON, into the loop's.
	key func(dumped []byte) (string, error)
	// setUp, if set, writes what else the program needs, and returns the flags that name it.
	setUp func(dir string) ([]string, error)
}

var wordsWorkload = workload{
	name: "words", lines: 10_000_000, program: "wordcount", table: "counts", hasPeers: true,
	generator: words, loop: countWords, key: textKey,
}

var spendWorkload = workload{
	name: "spend", lines: 20_000_000, program: "spend", table: "totals", hasPeers: true,
	generator: paymentsOf(2e6, 0), loop: sumPayment, key: textKey,
}

var workloads = []workload{
	wordsWorkload,
	spendWorkload,
	{
		name: "ads", lines: 6_000_000, program: "adviews", table: "views", hasPeers: true,
		generator: adEvents, loop: countView, key: viewKey, setUp: writeCampaigns,
	},
	{name: "hot", lines: 20_000_000, program: "spend", table: "totals", generator: paymentsOf(2e6, 0.9), loop: sumPayment, key: textKey},
}

func textKey(dumped []byte) (key string, err error) {
	err = json.Unmarshal(dumped, &key)
	return key, err
}

// words makes lines of 10 words, Zipf(1.1) over 100,000 words of 3 to 9 letters.
func words(r *rand.Rand) func([]byte) []byte {
	var vocabulary []string
	var weights []float64 // Cumulative.
	seen, total := map[string]bool{}, 0.0
	for len(vocabulary) < 100_000 {
		word := make([]byte, 3+r.IntN(7))
		for i := range word {
			word[i] = byte('a' + r.IntN(26))
		}
		if !seen[string(word)] {
			seen[string(word)], vocabulary = true, append(vocabulary, string(word))
			total += math.Pow(float64(len(vocabulary)), -1.1)
			weights = append(weights, total)
		}
	}
	return func(line []byte) []byte {
		for range 10 {
			line = append(append(line, vocabulary[sort.SearchFloat64s(weights, r.Float64()*total)]...), ' ')
		}
		return line[:len(line)-1]
	}
}

// paymentsOf makes lines such as "u01234567,4200". A share is of one user, and the rest are uniform over all.
func paymentsOf(users int, hot float64) func(*rand.Rand) func([]byte) []byte {
	return func(r *rand.Rand) func([]byte) []byte {
		return func(line []byte) []byte {
			user := r.IntN(users)
			if hot > 0 && r.Float64() < hot {
				user = 0
			}
			return fmt.Appendf(line, "u%08d,%d", user, 1+r.IntN(9999))
		}
	}
}

// generate deals the lines out to four files, unless an earlier run has.
func (w workload) generate(dir string) (files []string, err error) {
	dir = filepath.Join(dir, fmt.Sprint(w.name, "-", w.lines))
	for i := range 4 {
		files = append(files, filepath.Join(dir, fmt.Sprint("part-", i)))
	}
	if _, err := os.Stat(dir); err == nil {
		return files, nil
	}
	partial := dir + ".partial"
	if err := os.MkdirAll(partial, 0o750); err != nil {
		return nil, err
	}
	if err := w.write(partial, files); err != nil {
		return nil, err
	}
	return files, os.Rename(partial, dir)
}

func (w workload) write(dir string, files []string) (err error) {
	var outs []*bufio.Writer
	for _, path := range files {
		f, createErr := os.Create(filepath.Join(dir, filepath.Base(path)))
		if createErr != nil {
			return createErr
		}
		out := bufio.NewWriter(f)
		defer func() { err = errors.Join(err, out.Flush(), f.Sync(), f.Close()) }()
		outs = append(outs, out)
	}
	next, line := w.generator(rand.New(rand.NewPCG(1, 2))), []byte(nil)
	for i := range w.lines {
		line = append(next(line[:0]), '\n')
		if _, err := outs[i%len(outs)].Write(line); err != nil {
			return err
		}
	}
	return nil
}
