package chart

import (
	"fmt"
	"math"
	"strings"
)

// The area that a plot's axes enclose.
const (
	plotLeft   = 76.0
	plotRight  = Width - 68
	plotHeight = 220.0
)

// A Plot is series of points over a horizontal axis.
type Plot struct {
	Title string
	X, Y  Axis
	// Right is the axis of the series that ask for it.
	Right  Axis
	Series []Series
	Bands  []Band
}

// A Style is how a series is drawn.
type Style int

// The styles.
const (
	Solid Style = iota
	Dashed
	Columns
)

// A Series is one line, or one row of columns.
type Series struct {
	// Name is shown in the legend of a plot with several series, and in tips.
	Name    string
	Color   Color
	Style   Style
	OnRight bool
	Points  []Point
}

// A Point is one value of a series. A Y of NaN leaves a gap.
type Point struct {
	X, Y float64
	// From is where a column starts. It ends at X.
	From float64
	// Low and High are the ends of an interval around Y, if High is not zero.
	Low, High float64
}

// A Band marks a stretch of the horizontal axis.
type Band struct {
	From, To float64
	Name     string
}

// Extent returns the least and the greatest value that the series show, or
// zeros if they show none.
func Extent(all ...Series) (least, most float64) {
	least = math.Inf(1)
	for _, series := range all {
		for _, p := range series.Points {
			if math.IsNaN(p.Y) {
				continue
			}
			least = min(least, p.Y)
			most = max(most, p.Y, p.High)
			if p.High != 0 {
				least = min(least, p.Low)
			}
		}
	}
	return min(least, most), most
}

// A frame is a plot while it is drawn.
type frame struct {
	*Canvas
	plot *Plot
	top  float64
}

func (f frame) x(value float64) float64 {
	// The last interval of a timeline may end just past the last tick.
	return plotLeft + min(f.plot.X.share(value), 1)*(plotRight-plotLeft)
}

func (f frame) y(axis Axis, value float64) float64 {
	return f.top + (1-axis.share(value))*plotHeight
}

// SVG draws the plot.
func (p *Plot) SVG() string {
	f := frame{Canvas: NewCanvas(p.Title), plot: p}
	f.top = f.Legend(p.keys()) + 8
	f.drawAxes()
	for _, band := range p.Bands {
		f.Rect(f.x(band.From), f.top, f.x(band.To)-f.x(band.From), plotHeight, Red+"26", band.Name)
		f.Text(f.x(band.From)+4, f.top+14, Start, Red, Fit(band.Name, f.x(band.To)-f.x(band.From)-4))
	}
	for _, series := range p.Series {
		f.shapes.WriteString(`<g class="series">` + "\n")
		if series.Style == Columns {
			f.drawColumns(series)
		} else {
			f.drawLine(series)
		}
		f.shapes.WriteString("</g>\n")
	}
	height := f.top + plotHeight + 28
	if p.X.Title != "" {
		height += 18
	}
	return f.Canvas.SVG(height)
}

func (p *Plot) keys() []Key {
	if len(p.Series) < 2 {
		return nil
	}
	var keys []Key
	for _, series := range p.Series {
		key := Key{Name: series.Name, Color: series.Color}
		if series.OnRight {
			key.Name += " (right axis)"
		}
		keys = append(keys, key)
	}
	return keys
}

func (p *Plot) axisOf(series Series) Axis {
	if series.OnRight {
		return p.Right
	}
	return p.Y
}

func (f frame) drawAxes() {
	p, bottom := f.plot, f.top+plotHeight
	for _, tick := range p.Y.Ticks {
		y := f.y(p.Y, tick)
		f.gridLine(plotLeft, y, plotRight, y)
		f.Text(plotLeft-8, y+4, End, Ink, p.Y.Label(tick))
	}
	// The right axis takes the colour of its series, which tells the two axes apart.
	color := Ink
	for _, series := range p.Series {
		if series.OnRight {
			color = series.Color
		}
	}
	for _, tick := range p.Right.Ticks {
		f.Text(plotRight+8, f.y(p.Right, tick)+4, Start, color, p.Right.Label(tick))
	}
	for _, tick := range p.X.Ticks {
		label := p.X.Label(tick)
		if label == "" {
			continue
		}
		f.gridLine(f.x(tick), bottom, f.x(tick), bottom+5)
		f.Text(f.x(tick), bottom+19, Middle, Ink, label)
	}
	f.Text((plotLeft+plotRight)/2, bottom+37, Middle, Ink, p.X.Title)
}

func (f frame) drawColumns(series Series) {
	axis := f.plot.axisOf(series)
	for _, p := range series.Points {
		if !(p.Y > 0) {
			continue
		}
		// The smallest column is still a mark that can be seen.
		height := max(axis.share(p.Y)*plotHeight, 1.5)
		width := max(f.x(p.X)-f.x(p.From)-1, 1)
		tip := fmt.Sprintf("%s from %s to %s: %s", series.Name, f.plot.X.Label(p.From), f.plot.X.Label(p.X), axis.Label(p.Y))
		f.Rect(f.x(p.From), f.top+plotHeight-height, width, height, series.Color, tip)
	}
}

func (f frame) drawLine(series Series) {
	axis := f.plot.axisOf(series)
	var path strings.Builder
	pen := "M"
	for _, p := range series.Points {
		if math.IsNaN(p.Y) {
			pen = "M"
			continue
		}
		fmt.Fprintf(&path, "%s%.1f %.1f", pen, f.x(p.X), f.y(axis, p.Y))
		pen = "L"
	}
	dashes, radius := "none", 1.6
	if series.Style == Dashed {
		dashes, radius = "6 4", 0.5
	}
	fmt.Fprintf(&f.shapes, `<path d="%s" fill="none" stroke="%s" stroke-width="2" stroke-linejoin="round" stroke-dasharray="%s"/>`+"\n",
		&path, series.Color, dashes)
	for _, p := range series.Points {
		if math.IsNaN(p.Y) {
			continue
		}
		x, size := f.x(p.X), radius
		if p.High != 0 {
			f.Line(x, f.y(axis, p.Low), x, f.y(axis, p.High), series.Color, 1)
			size = 3.5
		}
		// The wide stroke cannot be seen, and makes the dot easy to point at.
		tip := fmt.Sprintf("%s at %s: %s", series.Name, f.plot.X.Label(p.X), axis.Label(p.Y))
		fmt.Fprintf(&f.shapes, `<circle cx="%.1f" cy="%.1f" r="%g" fill="%s" stroke="#000" stroke-opacity="0" stroke-width="10"><title>%s</title></circle>`+"\n",
			x, f.y(axis, p.Y), size, series.Color, escape(tip))
	}
}
