package report

import (
	"slices"

	"github.com/godwit/godwit/cmd/internal/chart"
	"github.com/godwit/godwit/cmd/internal/compare/profiles"
	"github.com/godwit/godwit/cmd/internal/compare/result"
)

// Green and red come last among the contestants, since they mark verdicts.
var (
	contestantColors = []chart.Color{chart.Grey, chart.Blue, chart.Sky, chart.Orange, chart.Pink, chart.Violet, chart.Olive, chart.Brown, chart.Green, chart.Red}
	layerColors      = []chart.Color{"#b1bac4", "#8fb8de", "#f2c14e", "#f0926b", "#e3a6c8", "#b9a3e3", "#7fcdb1", "#d2b48c", "#c5d86d"}
)

func contestantColor(run *result.Run, name string) chart.Color {
	i := slices.IndexFunc(run.Contestants, func(c *result.Contestant) bool { return c.Name == name })
	return contestantColors[max(i, 0)%len(contestantColors)]
}

func layerColor(layer string) chart.Color {
	return layerColors[max(slices.Index(profiles.Layers, layer), 0)]
}

func layerKeys() []chart.Key {
	var keys []chart.Key
	for _, layer := range profiles.Layers {
		keys = append(keys, chart.Key{Name: layer, Color: layerColor(layer)})
	}
	return keys
}

// A tone is the colour of a verdict. Its value is the name of a class in the page.
type tone string

const (
	neutral tone = ""
	better  tone = "better"
	worse   tone = "worse"
)

// color is dark enough for text on white.
func (t tone) color() chart.Color {
	switch t {
	case better:
		return "#11734f"
	case worse:
		return "#c2330c"
	default:
		return chart.Ink
	}
}

// paint colours text on a terminal. Every tone adds as many bytes as any other,
// so that columns stay in line.
func (t tone) paint(text string) string {
	color := "39"
	switch t {
	case better:
		color = "32"
	case worse:
		color = "31"
	}
	return "\x1b[" + color + "m" + text + "\x1b[39m"
}
