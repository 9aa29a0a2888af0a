package result

import "time"

// A timeline starts with intervals of FirstInterval and doubles them whenever
// it would exceed maxPoints. Its size is then the same for any length of run,
// and the intervals of any two runs divide one another.
const (
	FirstInterval = 100 * time.Millisecond
	maxPoints     = 200
)

// Timeline is a run cut into equal intervals, by when calls ended.
type Timeline struct {
	Interval time.Duration `json:"interval"`
	Points   []Point       `json:"points"`
}

// Point is one interval. At a fixed rate its latency runs from when each call
// was due.
type Point struct {
	Count   int64    `json:"count"`
	Errors  int64    `json:"errors"`
	Unmet   int64    `json:"unmet,omitempty"` // calls that failed an expectation
	Latency *Latency `json:"latency,omitempty"`

	// These two are what the schedules asked for, as means over the interval.
	// They are set last, since Add does not keep them. With scenarios the rate
	// counts runs, while Count counts calls.
	TargetRate float64 `json:"targetRate,omitempty"` // per second; 0 without a fixed rate
	Workers    float64 `json:"workers,omitempty"`
}

// Add counts p in the interval that holds the time at.
func (t *Timeline) Add(at time.Duration, p Point) {
	t.Interval = max(t.Interval, FirstInterval)
	for at/t.Interval >= maxPoints {
		t.widen()
	}
	i := int(max(at, 0) / t.Interval)
	for len(t.Points) <= i {
		t.Points = append(t.Points, Point{})
	}
	t.Points[i].add(p)
}

func (t *Timeline) widen() {
	wider := make([]Point, (len(t.Points)+1)/2)
	for i, p := range t.Points {
		wider[i/2].add(p)
	}
	t.Interval, t.Points = 2*t.Interval, wider
}

func (p *Point) add(other Point) {
	p.Count += other.Count
	p.Errors += other.Errors
	p.Unmet += other.Unmet
	p.Latency = merged(p.Latency, other.Latency)
}

// addLevels adds the target rate and workers of a run that began at offset,
// and whose points t has counted already.
func (t *Timeline) addLevels(run *Timeline, offset time.Duration) {
	share := float64(run.Interval) / float64(t.Interval)
	for i, p := range run.Points {
		middle := offset + time.Duration(i)*run.Interval + run.Interval/2
		sum := &t.Points[middle/t.Interval]
		sum.TargetRate += share * p.TargetRate
		sum.Workers += share * p.Workers
	}
}

// DetailTimeline works out a timeline from Details, for a ghz result.
func (r *Result) DetailTimeline() Timeline {
	var t Timeline
	if len(r.Details) == 0 {
		return t
	}
	start := r.Details[0].Timestamp.Add(-r.Details[0].Latency)
	var point Point
	var pointAt time.Duration
	latency := NewRecorder(TimelineDigits)
	flush := func() {
		point.Latency = latency.Latency()
		t.Add(pointAt, point)
		point = Point{}
		latency.Reset()
	}
	for _, d := range r.Details {
		// Details are in the order of arrival, give or take a little.
		if at := d.Timestamp.Sub(start).Truncate(max(t.Interval, FirstInterval)); at > pointAt {
			flush()
			pointAt = at
		}
		point.Count++
		if d.Error != "" {
			point.Errors++
		}
		if d.Error == "" || r.Options.CountErrors {
			latency.Record(d.Latency)
		}
	}
	flush()
	return t
}
