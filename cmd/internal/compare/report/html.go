package report

import (
	"bytes"
	_ "embed" // for the page template
	"fmt"
	"html/template"
	"io/fs"

	"github.com/google/pprof/profile"

	"github.com/godwit/godwit/cmd/internal/compare/profiles"
	"github.com/godwit/godwit/cmd/internal/compare/result"
)

//go:embed page.html
var pageText string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
	// Charts come from package chart, which escapes what goes into them.
	"svg": func(chart string) template.HTML { return template.HTML(chart) },
}).Parse(pageText))

type page struct {
	Run                *result.Run
	Verdict            []phrase
	Machine, HowToRead string
	Overview           string
	Summary            table
	HowToReadSummary   string
	Sweeps             []string
	Scenarios          []pageScenario
	Binaries           table
}

type pageScenario struct {
	section
	Bars, LayerBars string
	Flames          []flame
}

type flame struct{ Title, Chart, Problem string }

// HTML returns the whole run as one page that loads nothing. Flame graphs come
// from the pprof files in dir.
func HTML(run *result.Run, dir fs.FS) ([]byte, error) {
	p := page{Run: run, Verdict: opening(run), Machine: describeMachine(run), HowToRead: howToRead,
		Overview: Overview(run), Sweeps: sweepCharts(run), Binaries: binaries(run)}
	if scenarios := Measured(run); len(scenarios) > 1 {
		p.Summary, p.HowToReadSummary = summaryTable(run, scenarios), howToReadSummary
	}
	for _, scenario := range Measured(run) {
		s := pageScenario{section: newSection(run, scenario, true), Bars: barChart(run, scenario), LayerBars: layerChart(scenario)}
		for _, entry := range scenario.Entries {
			if entry.Profile != nil {
				name := scenario.Name + ": " + entry.Contestant
				s.Flames = append(s.Flames,
					newFlame(dir, entry.Profile.CPUFile, name+", CPU"),
					newFlame(dir, entry.Profile.AllocationFile, name+", bytes allocated"))
			}
		}
		p.Scenarios = append(p.Scenarios, s)
	}
	var out bytes.Buffer
	err := pageTemplate.Execute(&out, p)
	return out.Bytes(), err
}

// newFlame reports a missing file in place, so that it does not cost the rest of the report.
func newFlame(dir fs.FS, file, title string) flame {
	data, err := fs.ReadFile(dir, file)
	if err != nil {
		return flame{Title: title, Problem: err.Error()}
	}
	parsed, err := profile.ParseData(data)
	if err != nil {
		return flame{Title: title, Problem: fmt.Sprintf("%s: %v", file, err)}
	}
	if chart := flameChart(title, profiles.Flame(parsed)); chart != "" {
		return flame{Title: title, Chart: chart}
	}
	return flame{Title: title, Problem: "The profile has no samples."}
}
