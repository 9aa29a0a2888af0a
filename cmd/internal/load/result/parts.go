package result

import (
	"cmp"
	"slices"
	"time"
)

// Part is the figures of one step, whose unit is a call, or of one scenario,
// whose unit is a run of all its steps. A run's time leaves out its pauses.
type Part struct {
	Name   string  `json:"name"`             // a scenario's name, or scenario/step
	Call   string  `json:"call,omitempty"`   // only for a step
	Weight float64 `json:"weight,omitempty"` // only for a scenario

	Count  int64   `json:"count"` // failures included; skipped and cut-off ones not
	RPS    float64 `json:"rps"`
	Errors int64   `json:"errors"`
	Unmet  int64   `json:"unmet"` // those in which an expectation failed
	CutOff int64   `json:"cutOff"`

	StatusCodeDistribution map[string]int64 `json:"statusCodeDistribution,omitempty"` // only for a step

	// These mean what they mean in a Result.
	Latency       *Latency  `json:"latency,omitempty"`
	DueLatency    *Latency  `json:"dueLatency,omitempty"`
	CutOffLatency *Latency  `json:"cutOffLatency,omitempty"`
	FailedLatency *Latency  `json:"failedLatency,omitempty"`
	Messages      *Messages `json:"messages,omitempty"`
}

// Messages counts and times the messages of streams, those that were cut off included.
type Messages struct {
	Sent              int64   `json:"sent"`
	Received          int64   `json:"received"`
	SentPerSecond     float64 `json:"sentPerSecond"`
	ReceivedPerSecond float64 `json:"receivedPerSecond"`

	// These two are only for streams on which the server sends.
	First *Latency `json:"first,omitempty"` // from the start of a stream to its first message
	Gap   *Latency `json:"gap,omitempty"`   // from one message to the next

	// First and Gap include waits that were given up, and these two do not.
	FirstAnswered *Latency `json:"firstAnswered,omitempty"`
	GapAnswered   *Latency `json:"gapAnswered,omitempty"`
}

// MaxExamples is how many failures of one expectation a result shows.
const MaxExamples = 3

// Expectation is one expect or save of one step, whether or not it ever failed.
type Expectation struct {
	Step       string    `json:"step,omitempty"` // a Part's name; empty without scenarios
	Expression string    `json:"expression"`
	Save       string    `json:"save,omitempty"` // the variable, if the expression is a save
	Checked    int64     `json:"checked"`        // calls
	Unmet      int64     `json:"unmet"`
	Examples   []Example `json:"examples,omitempty"`
}

// Example is one call that failed an expectation. Its texts are cut at 1 KiB.
type Example struct {
	Reason  string `json:"reason"` // "false", or why the expression has no value
	Status  string `json:"status"`
	Request string `json:"request,omitempty"` // protobuf JSON
	Reply   string `json:"reply,omitempty"`   // protobuf JSON
}

// MaxStalls is how many stalls a result lists. They are the longest.
const MaxStalls = 20

// Stall is a time in which calls were waiting and no reply came.
type Stall struct {
	At     time.Duration `json:"at"` // from the start of the run
	Length time.Duration `json:"length"`
}

// LongestStalls returns the MaxStalls longest in the order of their starts.
// It reorders its argument.
func LongestStalls(stalls []Stall) []Stall {
	slices.SortStableFunc(stalls, func(a, b Stall) int { return cmp.Compare(b.Length, a.Length) })
	stalls = stalls[:min(len(stalls), MaxStalls)]
	slices.SortStableFunc(stalls, func(a, b Stall) int { return cmp.Compare(a.At, b.At) })
	return stalls
}

// Whole returns the figures of all calls in the form of a Part without a name.
func (r *Result) Whole() Part {
	return Part{
		Call: r.Options.Call, Count: r.Count, RPS: r.RPS, Errors: r.Errors(), Unmet: r.Unmet, CutOff: r.CutOff,
		StatusCodeDistribution: r.StatusCodeDistribution, FailedLatency: r.FailedLatency,
		Latency: r.Latency, DueLatency: r.DueLatency, CutOffLatency: r.CutOffLatency, Messages: r.Messages,
	}
}

// SumSteps sets the counts and the latencies of all calls from r.Steps.
func (r *Result) SumSteps() {
	sum := Part{StatusCodeDistribution: map[string]int64{}}
	for i := range r.Steps {
		sum.add(&r.Steps[i])
	}
	r.Count, r.Unmet, r.CutOff, r.StatusCodeDistribution = sum.Count, sum.Unmet, sum.CutOff, sum.StatusCodeDistribution
	r.Latency, r.DueLatency, r.CutOffLatency, r.Messages = sum.Latency, sum.DueLatency, sum.CutOffLatency, sum.Messages
	r.FailedLatency = sum.FailedLatency
	if r.Latency != nil {
		r.Latency = new(*r.Latency) // Summarize may rewrite its percentiles
	}
}

// Runs counts what a total and a rate count: the runs of scenarios or, without
// scenarios, the calls.
func (r *Result) Runs() int64 {
	if len(r.Scenarios) == 0 {
		return r.Count
	}
	var runs int64
	for i := range r.Scenarios {
		runs += r.Scenarios[i].Count
	}
	return runs
}

// Waited returns the times from sending of the calls that ended and of those
// that were cut off, or nil when there are neither.
func (p *Part) Waited() *Latency { return merged(p.Latency, p.CutOffLatency) }

func (p *Part) add(other *Part) {
	p.Name, p.Call, p.Weight = other.Name, other.Call, other.Weight
	p.Count += other.Count
	p.Errors += other.Errors
	p.Unmet += other.Unmet
	p.CutOff += other.CutOff
	for code, n := range other.StatusCodeDistribution {
		if p.StatusCodeDistribution == nil {
			p.StatusCodeDistribution = map[string]int64{}
		}
		p.StatusCodeDistribution[code] += n
	}
	p.Latency = merged(p.Latency, other.Latency)
	p.DueLatency = merged(p.DueLatency, other.DueLatency)
	p.CutOffLatency = merged(p.CutOffLatency, other.CutOffLatency)
	p.FailedLatency = merged(p.FailedLatency, other.FailedLatency)
	p.Messages = p.Messages.Plus(other.Messages)
}

// Plus returns the sum of m and other in memory of its own. Either may be nil.
func (m *Messages) Plus(other *Messages) *Messages {
	if m == nil && other == nil {
		return nil
	}
	a, b := cmp.Or(m, new(Messages)), cmp.Or(other, new(Messages))
	return &Messages{
		Sent: a.Sent + b.Sent, Received: a.Received + b.Received,
		First: merged(a.First, b.First), Gap: merged(a.Gap, b.Gap),
		FirstAnswered: merged(a.FirstAnswered, b.FirstAnswered), GapAnswered: merged(a.GapAnswered, b.GapAnswered),
	}
}

func (m *Messages) setRates(seconds float64) {
	if m != nil {
		m.SentPerSecond, m.ReceivedPerSecond = float64(m.Sent)/seconds, float64(m.Received)/seconds
	}
}

// addParts adds other to sum, which is empty or has the same names in the same order.
func addParts(sum, other []Part) []Part {
	if sum == nil && other != nil {
		sum = make([]Part, len(other))
	}
	for i := range other {
		sum[i].add(&other[i])
	}
	return sum
}

// addExpectations is addParts for expectations.
func addExpectations(sum, other []Expectation) []Expectation {
	for i, e := range other {
		if i == len(sum) {
			sum = append(sum, Expectation{Step: e.Step, Expression: e.Expression, Save: e.Save})
		}
		sum[i].Checked += e.Checked
		sum[i].Unmet += e.Unmet
		examples := slices.Concat(sum[i].Examples, e.Examples)
		sum[i].Examples = examples[:min(len(examples), MaxExamples)]
	}
	return sum
}

func samePart(a, b Part) bool {
	return a.Name == b.Name && canonicalCall(a.Call) == canonicalCall(b.Call)
}

func sameExpectation(a, b Expectation) bool {
	return a.Step == b.Step && a.Expression == b.Expression && a.Save == b.Save
}

// distributions returns every latency of r outside its timeline, by where it
// stands in the JSON.
func (r *Result) distributions() map[string]*Latency {
	all := map[string]*Latency{}
	for _, p := range slices.Concat([]Part{r.Whole()}, r.Scenarios, r.Steps) {
		prefix := ""
		if p.Name != "" {
			prefix = p.Name + ": "
		}
		messages := cmp.Or(p.Messages, new(Messages))
		for name, l := range map[string]*Latency{
			"latency": p.Latency, "dueLatency": p.DueLatency, "cutOffLatency": p.CutOffLatency, "failedLatency": p.FailedLatency,
			"messages.first": messages.First, "messages.gap": messages.Gap,
			"messages.firstAnswered": messages.FirstAnswered, "messages.gapAnswered": messages.GapAnswered,
		} {
			if l != nil {
				all[prefix+name] = l
			}
		}
	}
	return all
}
