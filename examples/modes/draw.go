package main

import (
	"bytes"
	"fmt"
	"time"
)

const (
	width, left, right = 900, 130, 730
	top, rowHeight     = 44, 52

	offeredColor, sentColor, refusedColor = "#57606a", "#0969da", "#d1571a"
)

type canvas struct{ bytes.Buffer }

type row struct {
	name, verb, color string
	*track
}

// drawModes returns an SVG with one row for the input and one for each mode.
func drawModes(tracks map[string]*track) []byte {
	rows := []row{{"input", "offered", offeredColor, &track{sent: input()}}}
	for _, mode := range modes {
		rows = append(rows, row{string(mode), "sent", sentColor, tracks[string(mode)]})
	}
	return draw("The same three bursts under each mode", "sent", "refused", rows)
}

// drawArrivals returns an SVG of what a capped API answers to the input as it
// comes, and to the same input after leaky mode.
func drawArrivals(direct, shaped *track) []byte {
	return draw("Three bursts at a capped API", "200", "429", []row{
		{"without shaper", "served", sentColor, direct}, {"with shaper", "served", sentColor, shaped},
	})
}

func draw(title, above, below string, rows []row) []byte {
	bottom := top + rowHeight*len(rows)
	var c canvas
	c.add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13" fill="#24292f">`, width, bottom+28)
	c.add(`<title>%s, at %d a second</title>`, title, perSecond)
	c.add(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	c.add(`<text x="12" y="24" font-weight="bold">rate: %d/s</text>`, perSecond)
	c.add(`<text x="%d" y="24" fill="%s">above the line: %s</text>`, left, sentColor, above)
	c.add(`<text x="%d" y="24" fill="%s">below the line: %s</text>`, left+150, refusedColor, below)
	for at := time.Duration(0); at <= length; at += time.Second {
		c.add(`<path d="M%.1f %dV%d" stroke="#e1e4e8"/>`, x(at), top, bottom)
		c.add(`<text x="%.1f" y="%d" text-anchor="middle">%v</text>`, x(at), bottom+18, at)
	}

	for i, r := range rows {
		c.row(i, r.name, r.verb, r.color, r.track)
	}
	c.add(`</svg>`)
	return c.Bytes()
}

func (c *canvas) row(index int, name, verb, color string, t *track) {
	y := top + index*rowHeight + 30
	counts := fmt.Sprint(len(t.sent), " ", verb)
	if len(t.refused) > 0 {
		counts += fmt.Sprintf(", %d refused", len(t.refused))
	}
	c.add(`<text x="12" y="%d" font-weight="bold">%s</text>`, y, name)
	c.add(`<path d="M%d %dH%d" stroke="#afb8c1"/>`, left, y, right)
	c.ticks(t.sent, y, -20, color)
	c.ticks(t.refused, y, 10, refusedColor)
	c.add(`<text x="%d" y="%d">%s</text>`, right+14, y-8, counts)
	c.add(`<text x="%d" y="%d">peak %d in a second</text>`, right+14, y+8, peak(t.sent))
}

func (c *canvas) ticks(times []time.Duration, y, height int, color string) {
	var path []byte
	for _, at := range times {
		path = fmt.Appendf(path, "M%.1f %dv%d", x(at), y, height)
	}
	c.add(`<path d="%s" stroke="%s" stroke-width="1.4"/>`, path, color)
}

func (c *canvas) add(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

func x(at time.Duration) float64 { return left + (right-left)*at.Seconds()/length.Seconds() }
