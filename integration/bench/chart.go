package main

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"
)

// panel is a part of the chart, with a scale of its own.
type panel struct {
	title string
	bars  []bar
}

type bar struct {
	label  string
	value  float64
	isTine bool
}

// panel has each engine's throughput.
func (c comparison) panel() panel {
	p := panel{title: c.name + ": million lines a second"}
	for _, e := range c.engines {
		p.bars = append(p.bars, bar{e.name, float64(c.lines) / median(e.times) / 1e6, strings.HasPrefix(e.name, "Tine")})
	}
	return p
}

func drawChart(panels []panel) []byte {
	const left, width, row = 150, 440, 20
	var bars []byte
	y := 4
	for _, p := range panels {
		y += row
		bars = fmt.Appendf(bars, "<text x='12' y='%d' font-weight='bold'>%s</text>\n", y, html.EscapeString(p.title))
		longest := slices.MaxFunc(p.bars, func(a, b bar) int { return cmp.Compare(a.value, b.value) })
		for _, b := range p.bars {
			colour, length := "#a8b0ba", int(width*b.value/longest.value)
			y += row
			if b.isTine {
				colour = "#0b7a75"
			}
			bars = fmt.Appendf(bars, "<text x='%d' y='%d' text-anchor='end'>%s</text>"+
				"<rect x='%d' y='%d' width='%d' height='14' fill='%s'/>"+
				"<text x='%d' y='%[2]d'>%.2[9]f</text>\n",
				left-8, y, html.EscapeString(b.label), left, y-12, length, colour, left+length+6, b.value)
		}
		y += row / 2
	}
	return fmt.Appendf(nil, "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' "+
		"font-family='sans-serif' font-size='13' fill='#1f2328'>\n"+
		"<rect width='100%%' height='100%%' fill='#fff'/>\n%s</svg>\n", left+width+50, y+4, bars)
}
