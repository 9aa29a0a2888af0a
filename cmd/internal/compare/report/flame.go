package report

import (
	"fmt"

	"github.com/godwit/godwit/cmd/internal/chart"
	"github.com/godwit/godwit/cmd/internal/compare/profiles"
)

const (
	frameHeight = 17.0
	// Narrower frames, and deeper ones, are left to the pprof file, which
	// bounds the size of a report.
	minFrameWidth = 2.5
	maxFrameDepth = 96
)

// flameChart draws callers above the functions they call, coloured by layer.
func flameChart(title string, root *profiles.Frame) string {
	if root.Value == 0 {
		return ""
	}
	c := chart.NewCanvas(title)
	top := c.Legend(layerKeys())
	scale := (chart.Width - 2*chart.Margin) / float64(root.Value)
	deepest := 0
	var draw func(frame *profiles.Frame, x float64, depth int)
	draw = func(frame *profiles.Frame, x float64, depth int) {
		width := float64(frame.Value) * scale
		if width < minFrameWidth || depth > maxFrameDepth {
			return
		}
		deepest = max(deepest, depth)
		y := top + float64(depth)*frameHeight
		c.Rect(x, y, width-0.6, frameHeight-1, layerColor(frame.Layer),
			fmt.Sprintf("%s: %.1f%%", frame.Name, 100*float64(frame.Value)/float64(root.Value)))
		c.Text(x+3, y+12, chart.Start, chart.Ink, chart.Fit(shortName(frame.Name), width-5))
		for _, child := range frame.Children {
			draw(child, x, depth+1)
			x += float64(child.Value) * scale
		}
	}
	draw(root, chart.Margin, 0)
	return c.SVG(top + float64(deepest+1)*frameHeight + 10)
}
