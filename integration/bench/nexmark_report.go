package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// costs is an engine's runs of one query. The bytes are the most of any run.
type costs struct {
	wall, cpu       []time.Duration
	memory, written int64
}

func (c *costs) add(o outcome) {
	c.wall = append(c.wall, o.took)
	c.cpu = append(c.cpu, o.cpu)
	c.memory = max(c.memory, o.memory)
	c.written = max(c.written, o.written)
}

type nexmarkResult struct {
	name        string
	tine, flink costs
	checked     int64 // The rows on which the engines agreed.
}

// ratio is above 1 where Tine is faster.
func (r nexmarkResult) ratio() float64 { return median(r.flink.wall) / median(r.tine.wall) }

func (b *nexmarkBench) printHeader() {
	fmt.Printf("\nnexmark: %d events, median of %d", b.input.events, b.runs)
	if b.peers {
		fmt.Printf(", results compared on %d events", b.checked.events)
	}
	fmt.Printf("\n%-5s %9s %9s %12s %10s", "", "Tine", "CPU", "peak memory", "written")
	if b.peers {
		fmt.Printf(" %10s %9s %11s %11s", "Flink SQL", "CPU", "Flink/Tine", "equal rows")
	}
	fmt.Println()
}

func (r nexmarkResult) print() {
	fmt.Printf("%-5s %7.2f s %7.2f s %9d MB %7d MB", r.name, median(r.tine.wall), median(r.tine.cpu), r.tine.memory/1e6, r.tine.written/1e6)
	if len(r.flink.wall) > 0 {
		fmt.Printf(" %8.2f s %7.2f s %11.2f %11d", median(r.flink.wall), median(r.flink.cpu), r.ratio(), r.checked)
	}
	fmt.Println()
}

func printRatios(results []nexmarkResult) {
	var logs float64
	for _, r := range results {
		logs += math.Log(r.ratio())
	}
	worst := slices.MinFunc(results, func(a, b nexmarkResult) int { return cmp.Compare(a.ratio(), b.ratio()) })
	fmt.Printf("Flink's time over Tine's: geometric mean %.2f, worst %.2f (%s)\n",
		math.Exp(logs/float64(len(results))), worst.ratio(), worst.name)
}

func nexmarkPanel(results []nexmarkResult) panel {
	p := panel{title: "Nexmark: how many times as fast as Flink SQL"}
	for _, r := range results {
		p.bars = append(p.bars, bar{r.name, r.ratio(), true})
	}
	return p
}
