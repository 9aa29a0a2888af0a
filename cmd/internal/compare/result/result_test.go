package result

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"
)

func entry(name string, microseconds ...float64) *Entry {
	e := &Entry{Contestant: name}
	for _, cost := range microseconds {
		e.Rounds = append(e.Rounds, Round{Calls: 1000, Duration: time.Second, ServerCPU: time.Duration(cost * 1e6)})
	}
	return e
}

func runOf(entries ...*Entry) *Run {
	return &Run{Tolerance: 0.05, Scenarios: []*Scenario{{Name: "s", Metric: ServerCPU.Name, Entries: entries}}}
}

func TestVerdicts(t *testing.T) {
	reference := []float64{10, 10.1, 10.2, 10.3, 10.4}
	for _, c := range []struct {
		name   string
		values []float64
		want   Verdict
	}{
		{"half the cost", []float64{5, 5.1, 5.2, 5.3, 5.4}, Better},
		{"twice the cost", []float64{20, 21, 22, 23, 24}, Worse},
		{"apart, but within the tolerance", []float64{10.5, 10.51, 10.52, 10.53, 10.54}, NoDifference},
		{"a higher median, but overlapping", []float64{8, 9, 13, 14, 15}, NoDifference},
		{"three rounds", []float64{1, 1, 1}, TooFewRounds},
		{"none", nil, Unknown},
	} {
		if got := ServerCPU.Compare(c.values, reference, 0.05); got.Verdict != c.want {
			t.Errorf("%s: got %+v, want verdict %d", c.name, got, c.want)
		}
	}
	rate, _ := MetricNamed("rate")
	if got := rate.Compare([]float64{20, 20.2, 20.4, 20.6, 20.8}, reference, 0.05); got != (Difference{2, Better}) {
		t.Errorf("twice the rate: got %+v", got)
	}
}

func TestTwinsRarelyDiffer(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	noisy := func() (values []float64) {
		for range 6 {
			values = append(values, 10+0.3*random.NormFloat64())
		}
		return values
	}
	differences := 0
	for range 500 {
		if ServerCPU.Compare(noisy(), noisy(), 0.05).Verdict != NoDifference {
			differences++
		}
	}
	if differences > 10 {
		t.Errorf("%d of 500 pairs of twins differed", differences)
	}
}

func TestIntervalIsTheRangeBelowSixRounds(t *testing.T) {
	if got, _ := Summarize([]float64{3, 1, 2, 9, 4}); got != (Summary{Median: 3, Low: 1, High: 9}) {
		t.Errorf("five rounds: %+v", got)
	}
	if got, _ := Summarize([]float64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 1000}); got.Median != 6 || got.High > 10 {
		t.Errorf("eleven rounds kept their outlier: %+v", got)
	}
}

func TestRegressions(t *testing.T) {
	baseline := runOf(entry("a", 10, 10.1, 10.2, 10.3), entry("b", 5, 5.1, 5.2, 5.3))
	slowMachine := runOf(entry("a", 20, 20.2, 20.4, 20.6), entry("b", 10, 10.2, 10.4, 10.6))
	slowB := runOf(entry("a", 10, 10.1, 10.2, 10.3), entry("b", 8, 8.1, 8.2, 8.3))
	deadB := runOf(entry("a", 10, 10.1, 10.2, 10.3), &Entry{Contestant: "b", Failure: &Failure{Reason: "died"}})
	for name, c := range map[string]struct {
		run      *Run
		relative bool
		want     int
	}{
		"the same":                   {baseline, false, 0},
		"b slower":                   {slowB, false, 1},
		"b slower, relative":         {slowB, true, 1},
		"b fails":                    {deadB, false, 1},
		"a slower machine":           {slowMachine, false, 2},
		"a slower machine, relative": {slowMachine, true, 0},
	} {
		if got, err := c.run.Since(baseline, c.relative); err != nil || len(got.Regressions) != c.want || got.Unjudged != nil {
			t.Errorf("%s: got %+v, %v; want %d", name, got, err, c.want)
		}
	}
	for _, incomparable := range []*Run{runOf(entry("c", 1, 1, 1, 1)), runOf(entry("a", 99, 99))} {
		if _, err := incomparable.Since(baseline, false); err == nil {
			t.Error("a run with nothing to compare passed")
		}
	}
	partly := runOf(baseline.Scenarios[0].Entry("a"), entry("b", 99, 99), entry("c", 1, 1, 1, 1))
	if got, err := partly.Since(baseline, false); err != nil || len(got.Unjudged) != 2 {
		t.Errorf("got %+v, %v; want b and c to be named as unjudged", got, err)
	}
}

func TestWarnings(t *testing.T) {
	a, b := entry("a", 1, 1), entry("b", 1, 1)
	a.Reply, b.Reply = "x", "y"
	b.Rounds[0].Errors, b.Rounds[0].Error = 7, "boom"
	b.Rounds[0].GeneratorBound, b.Rounds[1].GeneratorBound = true, true
	s := runOf(a, b).Scenarios[0]
	got := strings.Join(s.Warnings(b), "\n")
	for _, want := range []string{"7 of 2000 calls failed: boom", "reply differs from that of a", "limited by the generator"} {
		if !strings.Contains(got, want) {
			t.Errorf("warnings %q lack %q", got, want)
		}
	}
	if s.Warnings(a) != nil || !s.Sound(a) || s.Sound(b) {
		t.Error("the wrong entry is held to be sound")
	}
}

const sampleFile = "testdata/v1.json"

func TestOpensTheSavedSample(t *testing.T) {
	run, err := Load(sampleFile)
	if err != nil {
		t.Fatal(err)
	}
	scenario := run.Scenario("complex")
	slow := scenario.Entry("grpc-go with extra work")
	if d := run.Against(scenario, slow); d.Verdict != Worse || len(slow.Profile.Costs) == 0 || run.Machine.Cores == 0 {
		t.Errorf("got %+v from %+v", d, slow)
	}
}

func TestOpensTheSavedTalliesOfReplies(t *testing.T) {
	run, err := Load("testdata/v1-replies.json")
	if err != nil {
		t.Fatal(err)
	}
	stream := run.Scenario("stream").Entry("echo")
	wantStreams := Streams{Alike: true, Count: 291, Messages: 873}
	wantText := Field{Present: 90, Value: "502b4208947fc0ad", Same: 90}
	if got := stream.Replies; got.Read != 90 || got.Streams != wantStreams || got.Fields["text"] != wantText {
		t.Errorf("the stream's replies are %+v", got)
	}
	if got := stream.Rounds[0].Disturbance; got < 0.95 || got > 0.96 {
		t.Errorf("the disturbance is %v", got)
	}
	if got := run.Scenario("steps").Entry("echo").StepReplies["visit/Get"]; !got.Alike || got.Empty != 54 {
		t.Errorf("the step's replies are %+v", got)
	}
}

func TestRefusesOtherFiles(t *testing.T) {
	for text, want := range map[string]string{
		`{"version": 2, "scenarios": 7}`:      "version 2",
		`{"count": 200}`:                      "not the results",
		`[`:                                   "not the results",
		`{"version": 1, "scenarios": [null]}`: "null",
	} {
		if _, err := decode([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	sample, err := os.ReadFile(sampleFile)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample)
	f.Fuzz(func(t *testing.T, data []byte) {
		run, err := decode(data)
		if err != nil {
			return
		}
		if _, _ = run.Since(run, true); run.Version != Version {
			t.Errorf("accepted version %d", run.Version)
		}
	})
}
