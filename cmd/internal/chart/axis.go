package chart

import (
	"math"
	"slices"
)

// maxLogTicks is the most ticks that a logarithmic axis has before it thins them.
const maxLogTicks = 10

// An Axis maps values to places.
type Axis struct {
	// Ticks ascend. The first and the last are the ends of the axis.
	Ticks []float64
	// Label writes a tick, or a value in a tip. A tick with no label is not drawn.
	Label func(float64) string
	// Title stands below a horizontal axis.
	Title string

	logarithmic bool
}

// share maps a value to the range from 0 to 1.
func (a Axis) share(value float64) float64 {
	low, high := a.Ticks[0], a.Ticks[len(a.Ticks)-1]
	if a.logarithmic {
		return math.Log(max(value, low)/low) / math.Log(high/low)
	}
	return (value - low) / (high - low)
}

// Linear returns an axis from 0 to at least most, in no more than that many round steps.
func Linear(most float64, steps int, unit Unit) Axis {
	step := roundStep(most, steps, unit)
	axis := Axis{Ticks: []float64{0, step}, Label: unit.Short}
	for i := 2.0; i <= float64(steps) && (i-1)*step < most; i++ {
		axis.Ticks = append(axis.Ticks, i*step)
	}
	return axis
}

// Beside returns a linear axis whose ticks stand level with those of a, so that both share one grid.
func (a Axis) Beside(most float64, unit Unit) Axis {
	step := roundStep(most, len(a.Ticks)-1, unit)
	axis := Axis{Label: unit.Short}
	for i := range a.Ticks {
		axis.Ticks = append(axis.Ticks, float64(i)*step)
	}
	return axis
}

// roundStep returns the least step that reaches most in that many steps, and is
// written as 1, 2 or 5 times a power of ten. Steps of bytes are powers of two.
func roundStep(most float64, steps int, unit Unit) float64 {
	if !(most > 0) || math.IsInf(most, 0) {
		return 1
	}
	rough := most / float64(steps)
	if unit == Bytes {
		return math.Exp2(math.Ceil(math.Log2(max(rough, 1))))
	}
	// A step stays large enough for its label to tell it from the next.
	rough = max(rough, 0.01)
	power := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= rough {
			return factor * power
		}
	}
	return 10 * power
}

// Logarithmic returns an axis on which equal ratios are equal distances. Its
// ticks are round, and it holds least and most, which must be positive.
func Logarithmic(least, most float64, unit Unit) Axis {
	var ticks []float64
	if unit == Bytes {
		ticks = powers(least, most, 2, 1)
		if len(ticks) > maxLogTicks {
			ticks = powers(least, most, 32, 1)
		}
	} else {
		ticks = powers(least, most, 10, 1, 2, 5)
		if len(ticks) > maxLogTicks {
			ticks = powers(least, most, 10, 1)
		}
	}
	return Axis{Ticks: ticks, Label: unit.Short, logarithmic: true}
}

// powers lists each factor times each power of base, from the last at or below
// least to the first at or above most. It returns at least two.
func powers(least, most, base float64, factors ...float64) []float64 {
	var ticks []float64
	// It starts a power early, in case the logarithm was rounded up.
	for exponent := math.Floor(math.Log(least)/math.Log(base)) - 1; ; exponent++ {
		for _, factor := range factors {
			tick := factor * math.Pow(base, exponent)
			if tick <= least {
				ticks = ticks[:0]
			}
			ticks = append(ticks, tick)
			if tick >= most && len(ticks) > 1 {
				return ticks
			}
		}
	}
}

// Categories returns an axis that has the name with index i at the value i.
func Categories(title string, names []string) Axis {
	ticks := []float64{-0.5}
	for i := range names {
		ticks = append(ticks, float64(i))
	}
	ticks = append(ticks, float64(len(names))-0.5)
	return Axis{Ticks: slices.Clip(ticks), Title: title, Label: func(value float64) string {
		if value != math.Trunc(value) {
			return ""
		}
		return names[int(value)]
	}}
}
