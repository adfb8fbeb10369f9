//go:build unix

package integration

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// workload is an example program, with input whose result is known.
type workload struct {
	program, table string
	// line makes a line, and adds its effect, which is above zero, to want.
	line func(r *rand.Rand, want table) string
}

var (
	words    = workload{program: "wordcount", table: "counts", line: wordsLine}
	payments = workload{program: "spend", table: "totals", line: paymentLine}
)

// wordsLine has a few words that are in every batch, and many that are rare.
func wordsLine(r *rand.Rand, want table) string {
	line := make([]string, 1+r.IntN(8))
	for i := range line {
		line[i] = fmt.Sprint("w", r.IntN(1<<r.IntN(13)))
		want[line[i]]++
	}
	return strings.Join(line, " ")
}

func paymentLine(r *rand.Rand, want table) string {
	user, cents := fmt.Sprintf("u%04d", r.IntN(4000)), 1+r.Int64N(9999)
	want[user] += cents
	return fmt.Sprint(user, ",", cents)
}

// feed appends lines to four files *.txt, and adds their effect to want.
func (l workload) feed(w workspace, r *rand.Rand, lines int, want table) {
	w.t.Helper()
	var files [4]strings.Builder
	for range lines {
		files[r.IntN(len(files))].WriteString(l.line(r, want) + "\n")
	}
	for i := range files {
		w.append(fmt.Sprintf("part-%d.txt", i), files[i].String())
	}
}
