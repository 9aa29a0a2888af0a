package report

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/printable"
)

func writeInfluxSummary(w *writer, r *result.Result) {
	failed := r.Errors()
	w.printf("ghz_run,%s,errors=%d,has_errors=%t count=%d,total=%d,average=%d,fastest=%d,slowest=%d,rps=%.2f",
		influxTags(r), failed, failed > 0, r.Count, r.Total, r.Average, r.Fastest, r.Slowest, r.RPS)
	for _, p := range r.LatencyDistribution {
		if field, ok := map[int]string{50: "median", 95: "p95"}[p.Percentage]; ok {
			w.printf(",%s=%d", field, p.Latency)
		}
	}
	// Date is in whole seconds, and InfluxDB keeps one point per series and time.
	end := r.Date
	if !r.Start.IsZero() {
		end = r.Start.Add(r.Total)
	}
	w.printf(",%s %d\n", influxFields(append([]reading{{"errors", float64(failed)}}, runReadings(r)...)), max(end.UnixNano(), 0))
	for _, p := range slices.Concat(r.Scenarios, r.Steps) {
		w.printf("ghz_%s,%s%s %s %d\n", kindOf(&p), influxTags(r), influxPartTags(p.Name), influxFields(readingsOf(&p)), max(end.UnixNano(), 0))
	}
}

func influxFields(readings []reading) string {
	fields := make([]string, len(readings))
	for i, f := range readings {
		fields[i] = f.name + "=" + strconv.FormatFloat(f.value, 'f', -1, 64)
	}
	return strings.Join(fields, ",")
}

// influxPartTags returns the tags of a scenario or a step, each after a comma.
func influxPartTags(name string) string {
	var tags string
	scenario, step, _ := strings.Cut(name, "/")
	if scenario != "" {
		tags += `,scenario="` + influxTag(scenario) + `"`
	}
	if step != "" {
		tags += `,step="` + influxTag(step) + `"`
	}
	return tags
}

func writeInfluxDetails(w *writer, r *result.Result) {
	tags := influxTags(r)
	for _, d := range r.Details {
		w.printf("ghz_detail,%s%s,hasError=%t latency=%d,error=%s,status=%s",
			tags, influxPartTags(d.Step), d.Error != "", d.Latency, influxString(d.Error), influxString(d.Status))
		if len(r.Expectations) > 0 {
			w.printf(",unmet=%t", d.Unmet)
		}
		w.printf(" %d\n", d.Timestamp.UnixNano())
	}
}

var stringEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func influxString(text string) string {
	return `"` + stringEscapes.Replace(printable.Escape(text)) + `"`
}

var tagSeparator = regexp.MustCompile(`(\\*)([ ,=])`)

// influxTag escapes the separators, and doubles backslashes just before one,
// which could otherwise undo the escape.
func influxTag(text string) string {
	return tagSeparator.ReplaceAllString(printable.Escape(text), `$1$1\$2`)
}

func influxTags(r *result.Result) string {
	o := &r.Options
	var tags []string
	add := func(format string, args ...any) { tags = append(tags, fmt.Sprintf(format, args...)) }
	// The quotes are part of the value, as in the series that ghz wrote.
	quoted := func(key, value string) { add(`%s="%s"`, key, influxTag(value)) }
	ramp := func(prefix, kind string, start, end, step int, every, limit fmt.Stringer) {
		add("%[1]s-schedule=%[2]s,%[1]s-start=%[3]d,%[1]s-end=%[4]d,%[1]s-step=%[5]d,%[1]s-step-duration=%[6]s,%[1]s-max-duration=%[7]s",
			prefix, kind, start, end, step, every, limit)
	}
	if r.Name != "" {
		quoted("name", strings.TrimSpace(r.Name))
	}
	if o.Proto != "" {
		quoted("proto", o.Proto)
	} else if o.Protoset != "" {
		quoted("Protoset", o.Protoset)
	}
	quoted("call", o.Call)
	quoted("host", o.Host)
	add("n=%d", o.Total)
	if ramped(o.ConcurrencySchedule) {
		ramp("concurrency", o.ConcurrencySchedule, o.ConcurrencyStart, o.ConcurrencyEnd, o.ConcurrencyStep, o.ConcurrencyStepDuration, o.ConcurrencyMaxDuration)
	} else {
		add("c=%d", o.Concurrency)
	}
	if ramped(o.LoadSchedule) {
		ramp("load", o.LoadSchedule, o.LoadStart, o.LoadEnd, o.LoadStep, o.LoadStepDuration, o.LoadMaxDuration)
	} else {
		add("rps=%d", o.RPS)
	}
	add("z=%d,timeout=%v,dial_timeout=%v,keepalive=%v", o.Duration, o.Timeout.Seconds(), o.DialTimeout.Seconds(), o.Keepalive.Seconds())
	add("data=%s", jsonTag(o.Data, true))
	add("metadata=%s", jsonTag(o.Metadata, len(o.Metadata) > 0))
	add("tags=%s", jsonTag(r.Tags, len(r.Tags) > 0))
	return strings.Join(tags, ",")
}

// jsonTag returns the JSON of a value as a JSON string.
func jsonTag[T json.RawMessage | map[string]string](value T, present bool) string {
	inner, err := json.Marshal(value)
	if err != nil || !present {
		return `""`
	}
	outer, _ := json.Marshal(string(inner)) // any string can be marshalled
	return influxTag(string(outer))
}
