package result

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// MaxLatency is the longest time that a histogram tells apart.
const MaxLatency = 24 * time.Hour

// The significant digits of a run's histograms and of its timeline's.
const (
	RunDigits      = 3
	TimelineDigits = 2
)

// Recorder collects latencies in constant memory. It is not safe for
// concurrent use.
type Recorder struct {
	counts   *hdr.Histogram
	min, max time.Duration
	sum      float64
}

// NewRecorder returns a Recorder that keeps that many significant digits.
func NewRecorder(digits int) *Recorder {
	return &Recorder{counts: hdr.New(1, int64(MaxLatency), digits), min: math.MaxInt64}
}

// Record adds one latency.
func (r *Recorder) Record(d time.Duration) { r.RecordMany(d, 1) }

// RecordMany adds the same latency n times; n must be positive.
func (r *Recorder) RecordMany(d time.Duration, n int64) {
	d = max(d, 0)
	_ = r.counts.RecordValues(int64(min(d, MaxLatency)), n) // in range, so it cannot fail
	r.min, r.max = min(r.min, d), max(r.max, d)
	r.sum += float64(d) * float64(n)
}

// Reset empties r.
func (r *Recorder) Reset() {
	r.counts.Reset()
	r.min, r.max, r.sum = math.MaxInt64, 0, 0
}

// Latency returns what r holds, or nil when it is empty.
func (r *Recorder) Latency() *Latency {
	if r.counts.TotalCount() == 0 {
		return nil
	}
	l := &Latency{Min: r.min, Max: r.max, Sum: r.sum, Histogram: sparse(r.counts)}
	l.derive()
	return l
}

// Latency is a distribution of call times. Count, Min, Max, Mean and Sum are
// exact; the percentiles have the precision of the histogram.
type Latency struct {
	Count     int64         `json:"count"`
	Min       time.Duration `json:"min"`
	Mean      time.Duration `json:"mean"`
	P50       time.Duration `json:"p50"`
	P90       time.Duration `json:"p90"`
	P99       time.Duration `json:"p99"`
	P999      time.Duration `json:"p999"`
	P9999     time.Duration `json:"p9999"`
	Max       time.Duration `json:"max"`
	Sum       float64       `json:"sum"` // nanoseconds; a long run overflows an integer
	Histogram Histogram     `json:"hdr,omitzero"`
}

func (l *Latency) derive() {
	l.Count = l.Histogram.count()
	l.Mean = time.Duration(l.Sum / float64(max(l.Count, 1)))
	l.P50, l.P90, l.P99 = l.Percentile(50), l.Percentile(90), l.Percentile(99)
	l.P999, l.P9999 = l.Percentile(99.9), l.Percentile(99.99)
}

// Percentile returns the latency at nearest rank for p from 0 to 100.
func (l *Latency) Percentile(p float64) time.Duration {
	// The factor keeps 99.9% of 1000 at rank 999 despite binary fractions.
	rank := int64(math.Ceil(p / 100 * float64(l.Count) * (1 - 1e-14)))
	for _, b := range l.Histogram.buckets {
		rank -= b.count
		if rank <= 0 {
			return min(b.upper, l.Max)
		}
	}
	return l.Max
}

// Plus returns the distribution of the times of both. Either may be nil.
func (l *Latency) Plus(other *Latency) *Latency { return merged(l, other) }

// merged returns the distribution of both runs. Either may be nil.
func merged(a, b *Latency) *Latency {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	l := &Latency{
		Min: min(a.Min, b.Min), Max: max(a.Max, b.Max), Sum: a.Sum + b.Sum,
		Histogram: Histogram{
			digits:  max(a.Histogram.digits, b.Histogram.digits),
			buckets: compact(slices.Concat(a.Histogram.buckets, b.Histogram.buckets)),
		},
	}
	l.derive()
	return l
}

// Histogram is an HDR histogram without its empty buckets. In JSON it is a
// string in HdrHistogram's compressed V2 encoding, which other tools read.
type Histogram struct {
	digits  int
	buckets []bucket // ascending
}

type bucket struct {
	upper time.Duration
	count int64
}

func sparse(dense *hdr.Histogram) Histogram {
	h := Histogram{digits: int(dense.SignificantFigures())}
	for _, bar := range dense.Distribution() {
		if bar.Count > 0 {
			h.buckets = append(h.buckets, bucket{time.Duration(bar.To), bar.Count})
		}
	}
	return h
}

// compact sorts buckets and joins those with the same bound.
func compact(buckets []bucket) []bucket {
	slices.SortFunc(buckets, func(a, b bucket) int { return cmp.Compare(a.upper, b.upper) })
	joined := buckets[:0]
	for _, b := range buckets {
		if last := len(joined) - 1; last >= 0 && joined[last].upper == b.upper {
			joined[last].count += b.count
		} else {
			joined = append(joined, b)
		}
	}
	return slices.Clone(joined)
}

func (h Histogram) count() (n int64) {
	for _, b := range h.buckets {
		n += b.count
	}
	return n
}

// Buckets yields the inclusive upper bound and the count of each bucket that
// holds a value, in ascending order.
func (h Histogram) Buckets() iter.Seq2[time.Duration, int64] {
	return func(yield func(time.Duration, int64) bool) {
		for _, b := range h.buckets {
			if !yield(b.upper, b.count) {
				return
			}
		}
	}
}

// IsZero reports whether h holds no values.
func (h Histogram) IsZero() bool { return len(h.buckets) == 0 }

// MarshalJSON implements json.Marshaler.
func (h Histogram) MarshalJSON() ([]byte, error) {
	dense := hdr.New(1, int64(MaxLatency), h.digits)
	for _, b := range h.buckets {
		if err := dense.RecordValues(int64(min(b.upper, MaxLatency)), b.count); err != nil {
			return nil, err
		}
	}
	encoded, err := dense.Encode(hdr.V2CompressedEncodingCookieBase)
	if err != nil {
		return nil, err
	}
	return json.Marshal(string(encoded))
}

// UnmarshalJSON implements json.Unmarshaler.
func (h *Histogram) UnmarshalJSON(data []byte) error {
	var encoded string
	if err := json.Unmarshal(data, &encoded); err != nil {
		return errors.New("hdr: expected a string")
	}
	dense, err := hdr.Decode([]byte(encoded))
	if err != nil {
		return fmt.Errorf("hdr: damaged histogram: %w", err)
	}
	if digits := dense.SignificantFigures(); digits < TimelineDigits || digits > RunDigits {
		return fmt.Errorf("hdr: %d significant digits, where a result has %d or %d", digits, TimelineDigits, RunDigits)
	}
	*h = sparse(dense)
	return nil
}
