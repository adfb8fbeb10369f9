package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// drawChart has a bar of throughput for each engine. Each workload has a scale of its own.
func drawChart(results []comparison) []byte {
	const left, width, row = 150, 440, 20
	var bars []byte
	y := 4
	for _, c := range results {
		if !slices.ContainsFunc(c.engines, func(e *engine) bool { return e.isPeer }) {
			continue
		}
		y += row
		bars = fmt.Appendf(bars, "<text x='12' y='%d' font-weight='bold'>%s: million lines a second</text>\n", y, c.name)
		byMedian := func(a, b *engine) int { return int(1e6 * (median(a.times) - median(b.times))) }
		quickest := median(slices.MinFunc(c.engines, byMedian).times)
		for _, e := range c.engines {
			colour, length := "#a8b0ba", int(width*quickest/median(e.times))
			y += row
			if strings.HasPrefix(e.name, "Tine") {
				colour = "#0b7a75"
			}
			bars = fmt.Appendf(bars, "<text x='%d' y='%d' text-anchor='end'>%s</text>"+
				"<rect x='%d' y='%d' width='%d' height='14' fill='%s'/>"+
				"<text x='%d' y='%[2]d'>%.2[9]f</text>\n",
				left-8, y, html.EscapeString(e.name), left, y-12, length, colour, left+length+6, float64(c.lines)/median(e.times)/1e6)
		}
		y += row / 2
	}
	return fmt.Appendf(nil, "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "+
		"font-family='sans-serif' font-size='13' fill='#1f2328'>\n"+
		"<rect width='100%%' height='100%%' fill='#fff'/>\n%s</svg>\n", left+width+50, y+4, bars)
}
