package chart

const (
	barPitch  = 22.0
	barHeight = 17.0
	barsLeft  = 170.0
	// barsWidth leaves room for a value and a remark after the longest bar.
	barsWidth = Width - barsLeft - 210
)

// Bars is a chart with one horizontal bar in each row.
type Bars struct {
	Title  string
	Unit   Unit
	Legend []Key
	Rows   []Bar
}

// A Bar is one row of Bars.
type Bar struct {
	Name string
	// Parts lie end to end.
	Parts []Part
	// Low and High are the ends of an interval around the total, if High is not zero.
	Low, High float64
	// Remark follows the total, in its own colour.
	Remark      string
	RemarkColor Color
}

// A Part is one stretch of a bar.
type Part struct {
	Key
	Value float64
}

func (b Bar) total() float64 {
	total := 0.0
	for _, part := range b.Parts {
		total += part.Value
	}
	return total
}

// SVG draws the bars. It returns nothing if none has a length.
func (b *Bars) SVG() string {
	most := 0.0
	for _, row := range b.Rows {
		most = max(most, row.total(), row.High)
	}
	if most == 0 {
		return ""
	}
	axis := Linear(most, 6, b.Unit)
	x := func(value float64) float64 { return barsLeft + axis.share(value)*barsWidth }

	c := NewCanvas(b.Title)
	top := c.Legend(b.Legend) + 4
	bottom := top + barPitch*float64(len(b.Rows))
	for _, tick := range axis.Ticks {
		c.gridLine(x(tick), top-3, x(tick), bottom)
		c.Text(x(tick), bottom+15, Middle, Ink, axis.Label(tick))
	}
	for i, row := range b.Rows {
		y := top + barPitch*float64(i)
		c.Text(barsLeft-8, y+13, End, Ink, Fit(row.Name, barsLeft-Margin))
		total := 0.0
		for _, part := range row.Parts {
			c.Rect(x(total), y, x(total+part.Value)-x(total), barHeight, part.Color, part.Name+": "+b.Unit.Format(part.Value))
			total += part.Value
		}
		if row.High != 0 {
			c.Line(x(row.Low), y+barHeight/2, x(row.High), y+barHeight/2, Ink, 1.5)
		}
		after, value := x(max(total, row.High))+6, b.Unit.Format(total)
		c.Text(after, y+13, Start, Ink, value)
		c.Text(after+textWidth(value)+6, y+13, Start, row.RemarkColor, row.Remark)
	}
	return c.SVG(bottom + 24)
}
