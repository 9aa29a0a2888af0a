// Package chart draws the SVG charts of every report. It knows numbers, units
// and labels, and nothing of what was measured. Labels come from outside, so it
// escapes all text.
package chart

import (
	"fmt"
	"html"
	"strings"
	"unicode/utf8"

	"github.com/godwit/godwit/cmd/internal/printable"
)

// Width is the width of every chart.
const Width = 960.0

// Margin is the space between a chart's edge and what it shows.
const Margin = 12.0

// charWidth is a generous average for the 12px sans-serif that charts use.
const charWidth = 6.8

// A Color is written as CSS writes it.
type Color string

// These start from Okabe and Ito's palette, which colour-blind readers can tell apart.
const (
	Grey   Color = "#8c959f"
	Blue   Color = "#0f7fc0"
	Sky    Color = "#56b4e9"
	Orange Color = "#e69f00"
	Pink   Color = "#cc79a7"
	Green  Color = "#009e73"
	Red    Color = "#d55e00"
	Violet Color = "#8a63d2"
	Olive  Color = "#b8a900"
	Brown  Color = "#8a5a33"
)

// Ink is the colour of plain text, which a page may change.
const Ink Color = "currentColor"

// An Anchor says which end of a text stands at its position.
type Anchor string

// The anchors.
const (
	Start  Anchor = "start"
	Middle Anchor = "middle"
	End    Anchor = "end"
)

// A Canvas collects the shapes of one SVG image. The image needs no style sheet,
// so it looks the same when saved on its own. A dark page can still set its
// color, and restyle the classes "paper" and "grid".
type Canvas struct {
	title  string
	shapes strings.Builder
}

// NewCanvas returns a canvas that holds its title.
func NewCanvas(title string) *Canvas {
	c := &Canvas{title: title}
	fmt.Fprintf(&c.shapes, `<text x="%g" y="22" font-size="14" font-weight="600">%s</text>`+"\n", Margin, escape(title))
	return c
}

// escape also replaces control characters, most of which XML forbids.
func escape(text string) string { return html.EscapeString(printable.OneLine(text)) }

func textWidth(text string) float64 { return charWidth * float64(utf8.RuneCountInString(text)) }

// Fit cuts text to a width, and returns nothing if too little would be left.
func Fit(text string, width float64) string {
	runes, room := []rune(text), int(width/charWidth)
	switch {
	case len(runes) <= room:
		return text
	case room < 4:
		return ""
	}
	return string(runes[:room-1]) + "…"
}

// Rect draws a filled rectangle that shows tip under the pointer.
func (c *Canvas) Rect(x, y, width, height float64, fill Color, tip string) {
	fmt.Fprintf(&c.shapes, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"><title>%s</title></rect>`+"\n",
		x, y, width, height, fill, escape(tip))
}

// Line draws a straight line.
func (c *Canvas) Line(x1, y1, x2, y2 float64, color Color, width float64) {
	fmt.Fprintf(&c.shapes, `<path d="M%.1f %.1fL%.1f %.1f" stroke="%s" stroke-width="%g"/>`+"\n", x1, y1, x2, y2, color, width)
}

func (c *Canvas) gridLine(x1, y1, x2, y2 float64) {
	fmt.Fprintf(&c.shapes, `<path class="grid" d="M%.1f %.1fL%.1f %.1f" stroke="#d8dee4"/>`+"\n", x1, y1, x2, y2)
}

// Text lets the pointer through, to the tip of the shape beneath.
func (c *Canvas) Text(x, y float64, anchor Anchor, color Color, text string) {
	if text == "" {
		return
	}
	fmt.Fprintf(&c.shapes, `<text x="%.1f" y="%.1f" text-anchor="%s" fill="%s" pointer-events="none">%s</text>`+"\n",
		x, y, anchor, color, escape(text))
}

// A Key is one entry of a legend.
type Key struct {
	Name  string
	Color Color
}

// Legend lists keys below the title, and returns the y below them.
func (c *Canvas) Legend(keys []Key) float64 {
	x, y := Margin, 34.0
	if len(keys) == 0 {
		return y
	}
	for _, key := range keys {
		width := textWidth(key.Name) + 30
		if x+width > Width && x > Margin {
			x = Margin
			y += 18
		}
		c.Rect(x, y, 11, 11, key.Color, key.Name)
		c.Text(x+15, y+10, Start, Ink, key.Name)
		x += width
	}
	return y + 24
}

// SVG returns the finished image.
func (c *Canvas) SVG(height float64) string {
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %[1]g %.0[2]f" width="%[1]g" height="%.0[2]f" role="img" aria-label="%[3]s"`+
		` font-family="system-ui, sans-serif" font-size="12" color="#1f2328" fill="currentColor">`+"\n"+
		`<rect class="paper" width="100%%" height="100%%" fill="#fff"/>`+"\n%[4]s</svg>\n",
		Width, height, escape(c.title), c.shapes.String())
}
