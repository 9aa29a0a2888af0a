package threshold

import (
	"testing"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/result"
)

// thousand is 1,000 successes that took from 1 to 1,000 ms, and 10 failures.
func thousand() *result.Result {
	latency := result.NewRecorder(result.RunDigits)
	for ms := range 1000 {
		latency.Record(time.Duration(ms+1) * time.Millisecond)
	}
	r := &result.Result{Count: 1010, Total: 10 * time.Second, Latency: latency.Latency(), ErrorDistribution: map[string]int64{"x": 10}}
	r.Summarize()
	return r
}

func TestVerdicts(t *testing.T) {
	r := thousand()
	for text, want := range map[string]bool{
		"p99<992ms": true, "p99<990ms": false, " P99.9 < 0.998 s ": false, "p42.5>=425ms": true, "median<501ms": true,
		"max<1s": false, "max<=1s": true, "avg<501ms": true, "min>1ms": false,
		"errors<1%": true, "errors<0.9%": false, "errors==10": true, "errors<10": false, "rps>=100": true, "rps>100": false, "rps<101": false, "count>=1011": false,
	} {
		set, err := Parse([]string{text})
		if err != nil {
			t.Fatal(err)
		}
		if v := set.Judge(r)[0]; v.Passed != want {
			t.Errorf("%+v, want passed=%t", v, want)
		}
	}
}

func TestMalformedConditions(t *testing.T) {
	for _, text := range []string{"", "p99", "p99<5", "p999<5ms", "p0<1s", "pnan<1s", "speed>1", "errors<0.1", "rps>5%", "rps>NaN", "sent.rps>1"} {
		if _, err := Parse([]string{text}); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

// FuzzParse holds that no latency or error condition passes on an empty run.
func FuzzParse(f *testing.F) {
	f.Add("sent.p99.9<=5ms")
	f.Add("errors<0.1%")
	f.Fuzz(func(t *testing.T, text string) {
		set, err := Parse([]string{text})
		if err == nil && set.Judge(new(result.Result))[0].Passed && (set.LimitsLatency() || set.LimitsErrors()) {
			t.Fatalf("%q passed with nothing to measure", text)
		}
	})
}

func TestCutOffCallsOnlyRaiseAFigure(t *testing.T) {
	for waited, want := range map[time.Duration]string{
		time.Millisecond: "p50<400ms (500.17 ms)",
		7 * time.Second:  "max<=1s (7.00 s with the calls cut off), avg<1s (4.83 s with the calls cut off), p50<400ms (7.00 s with the calls cut off)",
	} {
		cutOff := result.NewRecorder(result.RunDigits)
		cutOff.RecordMany(waited, 2000)
		r := thousand()
		r.CutOffLatency = cutOff.Latency()
		set, err := Parse([]string{"max<=1s", "avg<1s", "p50<400ms", "min=1ms"})
		if err != nil {
			t.Fatal(err)
		}
		if got := Failures(set.Judge(r)); got != want {
			t.Errorf("after waiting %v: %s", waited, got)
		}
	}
}

func times(d time.Duration, n int64) *result.Latency {
	recorder := result.NewRecorder(result.RunDigits)
	recorder.RecordMany(d, n)
	return recorder.Latency()
}

func missed(t *testing.T, r *result.Result, texts ...string) string {
	t.Helper()
	set, err := Parse(texts)
	if err != nil {
		t.Fatal(err)
	}
	r.Summarize()
	return Failures(set.Judge(r))
}

// The due times include the calls that the stop cut off, which may be most of them.
func TestCutOffCallsDoNotLowerAFigureAtAFixedRate(t *testing.T) {
	ended, cutOff := times(5*time.Second, 100), times(time.Second, 500)
	r := &result.Result{Count: 100, CutOff: 500, Latency: ended, CutOffLatency: cutOff, DueLatency: ended.Plus(cutOff)}
	const want = "p50<4s (5.00 s), avg<4s (5.00 s), min<4s (5.00 s), max<4s (5.00 s from due time)"
	if got := missed(t, r, "p50<4s", "avg<4s", "min<4s", "max<4s"); got != want {
		t.Errorf("missed %q", got)
	}
}

func TestNoLatencyIsKeptWithoutAnAnswer(t *testing.T) {
	refused := &result.Result{Count: 9, Latency: times(time.Millisecond, 9), ErrorDistribution: map[string]int64{"x": 9}}
	refused.Options.CountErrors = true
	if got := missed(t, refused, "p99<1s"); got != "p99<1s (nothing to measure)" {
		t.Errorf("with count-errors, missed %q", got)
	}
	silent := &result.Result{CutOff: 9, Messages: &result.Messages{First: times(time.Millisecond, 9)}}
	if got := missed(t, silent, "first.max<1s"); got != "first.max<1s (nothing to measure)" {
		t.Errorf("without a message, missed %q", got)
	}
}
