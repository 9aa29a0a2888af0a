package chart

import (
	"encoding/xml"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func labels(axis Axis) string {
	var all []string
	for _, tick := range axis.Ticks {
		all = append(all, axis.Label(tick))
	}
	return strings.Join(all, ", ")
}

func TestUnits(t *testing.T) {
	for want, got := range map[string]string{
		"1.00 µs": Nanoseconds.Format(999.7), "12.3 ms": Nanoseconds.Format(12.34e6), "1.50 MiB": Bytes.Format(3 << 19),
		"164k": Count.Format(163_900), "5.02": Count.Format(5.02),
		"1.5 ms": Nanoseconds.Short(1.5e6), "100 s": Nanoseconds.Short(100e9), "20k/s": PerSecond.Short(20_000), "0": Bytes.Short(0),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTicks(t *testing.T) {
	for want, axis := range map[string]Axis{
		"0, 10 µs, 20 µs, 30 µs, 40 µs":      Linear(36_100, 6, Nanoseconds),
		"0, 512 KiB, 1 MiB, 1.5 MiB":         Linear(1.4*(1<<20), 5, Bytes),
		"0, 1":                               Linear(0, 5, Count),
		"0, 2/s, 4/s, 6/s, 8/s":              Linear(36_100, 6, Count).Beside(7, PerSecond),
		"5 µs, 10 µs, 20 µs, 50 µs":          Logarithmic(9_300, 41_700, Nanoseconds),
		"1 ms, 2 ms":                         Logarithmic(1e6, 1e6, Nanoseconds),
		"100 µs, 1 ms, 10 ms, 100 ms, 1 s":   Logarithmic(130e3, 0.9e9, Nanoseconds),
		"2 KiB, 4 KiB, 8 KiB":                Logarithmic(3000, 5000, Bytes),
		"32 B, 1 KiB, 32 KiB, 1 MiB, 32 MiB": Logarithmic(100, 3<<20, Bytes),
	} {
		if got := labels(axis); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEveryAxisHoldsItsValuesInRoundTicks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	round := regexp.MustCompile(`^(0|0?\.?0*[1-9]\.?[0-9]?0*)( ?[a-zA-Zµ/]+)?$`)
	for range 2000 {
		least := math.Pow(10, 9*random.Float64())
		most := least * math.Pow(10, 2*random.Float64())
		unit := []Unit{Count, Nanoseconds, PerSecond}[random.IntN(3)]
		linear := Linear(most, 5, unit)
		for _, axis := range []Axis{linear, linear.Beside(most, unit), Logarithmic(least, most, unit)} {
			holds := axis.Ticks[0] <= least && most <= axis.Ticks[len(axis.Ticks)-1]
			crooked := slices.ContainsFunc(axis.Ticks, func(tick float64) bool { return !round.MatchString(axis.Label(tick)) })
			if !holds || crooked || len(axis.Ticks) > maxLogTicks {
				t.Fatalf("%g to %g: %s", least, most, labels(axis))
			}
		}
	}
}

// texts returns what an SVG file says, and fails if it is not well formed.
func texts(t *testing.T, svg string) []string {
	t.Helper()
	var all []string
	decoder := xml.NewDecoder(strings.NewReader(svg))
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return all
		}
		if err != nil {
			t.Fatalf("%v in:\n%s", err, svg)
		}
		if text, ok := token.(xml.CharData); ok {
			all = append(all, string(text))
		}
	}
}

func TestLabelsStayText(t *testing.T) {
	const hostile, shown = "\"><a>&\x1b", "\"><a>& "
	plot := Plot{Title: hostile, X: Categories(hostile, []string{hostile}), Y: Linear(2, 2, Count),
		Bands:  []Band{{-0.5, 0.5, hostile}},
		Series: []Series{{Name: hostile, Color: Blue, Points: []Point{{Y: 1}}}, {Name: "b", Color: Red}}}
	bars := Bars{Title: hostile, Rows: []Bar{{Name: hostile, Parts: []Part{{Key{hostile, Blue}, 1}}, Remark: hostile, RemarkColor: Red}}}
	for _, svg := range []string{plot.SVG(), bars.SVG()} {
		if !slices.Contains(texts(t, svg), shown) || strings.Contains(svg, "<a>") {
			t.Errorf("a label did not stay text:\n%s", svg)
		}
	}
}

func TestAMissingValueLeavesAGap(t *testing.T) {
	points := []Point{{X: 0, Y: 1}, {X: 1, Y: 1}, {X: 2, Y: math.NaN()}, {X: 3, Y: 2}, {X: 4, Y: 2}}
	plot := Plot{X: Linear(4, 4, Count), Y: Linear(2, 2, Count), Series: []Series{{Color: Blue, Points: points}}}
	svg := plot.SVG()
	twoStrokes := regexp.MustCompile(`d="M[^LM"]+L[^LM"]+M[^LM"]+L[^LM"]+"`)
	if !twoStrokes.MatchString(svg) || strings.Contains(svg, "NaN") {
		t.Errorf("no gap in:\n%s", svg)
	}
}
