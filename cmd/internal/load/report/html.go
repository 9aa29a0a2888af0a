package report

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/godwit/godwit/cmd/internal/chart"
	"github.com/godwit/godwit/cmd/internal/load/result"
)

const (
	// maxEmbeddedDetails keeps the page at a few megabytes.
	maxEmbeddedDetails = 20_000
	maxOptionText      = 2000
)

//go:embed page.html
var pageSource string

// page is what the template shows. It has no script: everything is drawn here.
type page struct {
	*result.Result
	Title       string
	Figures     []pair
	Charts      []figure
	Parts       []partRow
	Streams     []streamRow
	Percentiles []percentileRow
	Statuses    []tally
	Failures    []tally
	Uncounted   []tally
	Settings    []pair
	JSON, CSV   template.URL
	Embedded    int // calls in the downloads, if that is not all of them
}

type pair struct{ Name, Value string }

type percentileRow struct{ Name, Sent, Due string }

func writeHTML(w *writer, r *result.Result) error {
	layout, err := template.New("page").Funcs(template.FuncMap{
		"number":   humanize.Comma,
		"duration": shortDuration,
		"share":    func(n int64) string { return fmt.Sprintf("%.2f%%", 100*float64(n)/float64(max(r.Count, 1))) },
		"outcome":  trialOutcome,
		"rate":     chart.Count.Format,
		// Package chart escapes what goes into a plot.
		"svg": func(plot *chart.Plot) template.HTML { return template.HTML(plot.SVG()) },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	p := page{
		Result: r, Title: cmp.Or(r.Name, r.Options.Call, "Load test"), Figures: figures(r), Percentiles: percentileRows(r),
		Statuses: byCount(r.StatusCodeDistribution), Failures: byCount(r.ErrorDistribution), Uncounted: uncounted(r),
		Charts: charts(r), Parts: partRows(r), Streams: streamRows(r),
	}
	p.Settings, err = settings(r)
	if err != nil {
		return err
	}
	if err := p.embedDownloads(); err != nil {
		return err
	}
	return layout.Execute(w, p)
}

func figures(r *result.Result) []pair {
	list := []pair{
		{"Calls", humanize.Comma(r.Count)},
		{"Calls per second", humanize.CommafWithDigits(r.RPS, 1)},
		{"Duration", shortDuration(r.Total)},
		{"Errors", humanize.Comma(r.Errors())},
	}
	if r.Expectations != nil {
		list = append(list, pair{"Failed expectations", humanize.Comma(r.Unmet)})
	}
	list = append(list, pair{"Average", shortDuration(r.Average)})
	if r.DueLatency != nil {
		list = append(list, pair{"p99 from due time", shortDuration(r.DueLatency.P99)})
	} else if p99, ok := r.Percentile(99); ok {
		list = append(list, pair{"p99", shortDuration(p99)})
	}
	if len(r.Stalls) > 0 {
		longest := slices.MaxFunc(r.Stalls, func(a, b result.Stall) int { return cmp.Compare(a.Length, b.Length) })
		list = append(list, pair{"Longest stall", shortDuration(longest.Length)})
	}
	if m := r.Messages; m != nil {
		list = append(list, pair{"Messages sent per second", humanize.CommafWithDigits(m.SentPerSecond, 0)},
			pair{"Messages received per second", humanize.CommafWithDigits(m.ReceivedPerSecond, 0)})
	}
	if r.Search != nil {
		list = append(list, pair{"Highest rate", humanize.Comma(int64(r.Search.MaxRate)) + "/s"})
	}
	return list
}

func percentileRows(r *result.Result) []percentileRow {
	if len(r.LatencyDistribution) == 0 && r.DueLatency == nil {
		return nil
	}
	due := cmp.Or(r.DueLatency, new(result.Latency))
	rows := []percentileRow{{"fastest", shortDuration(r.Fastest), shortDuration(due.Min)}}
	for _, p := range []float64{10, 25, 50, 75, 90, 95, 99, 99.9, 99.99} {
		row := percentileRow{"p" + strconv.FormatFloat(p, 'f', -1, 64), "–", shortDuration(due.Percentile(p))}
		if sent, ok := r.Percentile(p); ok {
			row.Sent = shortDuration(sent)
		}
		rows = append(rows, row)
	}
	return append(rows, percentileRow{"slowest", shortDuration(r.Slowest), shortDuration(due.Max)})
}

func settings(r *result.Result) ([]pair, error) {
	values, err := optionValues(&r.Options)
	if err != nil {
		return nil, err
	}
	var list []pair
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value := values[name]
		if strings.HasSuffix(name, "duration") || strings.HasSuffix(name, "timeout") || name == "keepalive" {
			nanoseconds, _ := strconv.ParseInt(value, 10, 64) // optionValues wrote it
			value = time.Duration(nanoseconds).String()
		}
		if len(value) > maxOptionText {
			value = strings.ToValidUTF8(value[:maxOptionText], "") + "…"
		}
		if value != "" {
			list = append(list, pair{name, value})
		}
	}
	return list, nil
}

func (p *page) embedDownloads() (err error) {
	shortened := *p.Result
	shortened.Details = shortened.Details[:min(len(shortened.Details), maxEmbeddedDetails)]
	if int64(len(shortened.Details)) < p.Count {
		p.Embedded = len(shortened.Details)
	}
	dataURL := func(format, mediaType string) template.URL {
		var content bytes.Buffer
		err = cmp.Or(err, Write(&content, format, &shortened))
		return template.URL("data:" + mediaType + ";base64," + base64.StdEncoding.EncodeToString(content.Bytes()))
	}
	p.JSON, p.CSV = dataURL("json", "application/json"), dataURL("csv", "text/csv")
	return err
}
