package report

import (
	"fmt"
	"html"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/godwit/godwit/cmd/internal/compare/profiles"
	"github.com/godwit/godwit/cmd/internal/compare/result"
)

const (
	chartWidth = 960.0
	// charWidth is a generous average for the 12px sans-serif that charts use.
	charWidth = 6.8
	ink       = "#1f2328"
	gridColor = "#d8dee4"
)

// Both palettes start from Okabe and Ito's, which colour-blind readers can tell apart.
var (
	contestantColors = []string{"#8c959f", "#0072b2", "#56b4e9", "#e69f00", "#cc79a7", "#009e73", "#d55e00", "#6f42c1", "#b8a900", "#57371f"}
	layerColors      = []string{"#b1bac4", "#8fb8de", "#f2c14e", "#f0926b", "#e3a6c8", "#b9a3e3", "#7fcdb1", "#d2b48c", "#c5d86d"}
)

func contestantColor(run *result.Run, name string) string {
	i := slices.IndexFunc(run.Contestants, func(c *result.Contestant) bool { return c.Name == name })
	return contestantColors[max(i, 0)%len(contestantColors)]
}

func layerColor(layer string) string {
	return layerColors[max(slices.Index(profiles.Layers, layer), 0)]
}

// A canvas collects the shapes of one SVG image. It escapes all text, and uses
// no style sheet, so that the image looks the same when saved on its own.
type canvas struct {
	title  string
	shapes strings.Builder
}

func newCanvas(title string) *canvas {
	c := &canvas{title: title}
	fmt.Fprintf(&c.shapes, `<text x="12" y="22" font-size="14" font-weight="600">%s</text>`+"\n", escape(title))
	return c
}

func escape(text string) string { return html.EscapeString(Printable(text)) }

func textWidth(text string) float64 { return charWidth * float64(utf8.RuneCountInString(text)) }

// fit cuts text to a width, and returns nothing if too little would be left.
func fit(text string, width float64) string {
	runes, room := []rune(text), int(width/charWidth)
	switch {
	case len(runes) <= room:
		return text
	case room < 4:
		return ""
	}
	return string(runes[:room-1]) + "…"
}

func (c *canvas) rect(x, y, width, height float64, fill, tooltip string) {
	fmt.Fprintf(&c.shapes, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"><title>%s</title></rect>`+"\n",
		x, y, width, height, fill, escape(tooltip))
}

func (c *canvas) line(x1, y1, x2, y2 float64, color string, width float64) {
	fmt.Fprintf(&c.shapes, `<path d="M%.1f %.1fL%.1f %.1f" stroke="%s" stroke-width="%g"/>`+"\n", x1, y1, x2, y2, color, width)
}

// text lets the pointer through, to the tooltip of the shape beneath.
func (c *canvas) text(x, y float64, anchor, text string) {
	if text != "" {
		fmt.Fprintf(&c.shapes, `<text x="%.1f" y="%.1f" text-anchor="%s" pointer-events="none">%s</text>`+"\n", x, y, anchor, escape(text))
	}
}

// legend wraps at the canvas's edge, and returns the y below it.
func (c *canvas) legend(y float64, names []string, color func(string) string) float64 {
	x := 12.0
	for _, name := range names {
		width := textWidth(name) + 30
		if x+width > chartWidth && x > 12 {
			x, y = 12, y+18
		}
		c.rect(x, y, 11, 11, color(name), name)
		c.text(x+15, y+10, "start", name)
		x += width
	}
	return y + 24
}

func (c *canvas) finish(height float64) string {
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %[1]g %.0[2]f" width="%[1]g" height="%.0[2]f" role="img" aria-label="%[3]s"`+
		` font-family="system-ui, sans-serif" font-size="12" fill="%[4]s">`+"\n"+`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n%[5]s</svg>\n",
		chartWidth, height, escape(c.title), ink, c.shapes.String())
}
