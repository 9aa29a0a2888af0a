package activity

import (
	"cmp"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
)

// Listed is how many calls a report lists of each kind.
const Listed = 20

// fairShare is how many of them one method gets before others are passed over. Otherwise
// a method whose streams stay open for hours would hide every other.
const fairShare = 5

// A Report is a Board at one moment.
type Report struct {
	// Window is how far back the ended calls reach: a minute or a little more,
	// or less on a new board.
	Window time.Duration
	// Methods are those with running or recent calls, the busiest first.
	Methods []Method
	// Running and Ended are the longest calls of each kind, the longest first.
	Running, Ended []LongCall
}

// A Method is what one method is doing, and did within the window.
type Method struct {
	Name          string
	Running       int
	Ended, Failed int64
	PerSecond     float64
	// Failures has the commonest code first.
	Failures             []Failure
	Median, P99, Longest time.Duration
}

// A Failure is how many calls ended with one code.
type Failure struct {
	Code  codes.Code
	Count int64
}

// A LongCall is one call. A running one has the code OK.
type LongCall struct {
	Method string
	Peer   net.Addr
	Took   time.Duration
	Code   codes.Code
}

// Report takes time in proportion to the number of methods.
func (b *Board) Report() Report {
	now := time.Since(b.began)
	r := Report{Window: now - time.Duration(firstSlot(now))*slotLength}
	for name, m := range b.methods.Range {
		r.add(name.(string), m.(*method), now)
	}
	slices.SortFunc(r.Methods, func(a, b Method) int {
		return cmp.Or(cmp.Compare(b.Ended+int64(b.Running), a.Ended+int64(a.Running)), cmp.Compare(a.Name, b.Name))
	})
	r.Running, r.Ended = longest(r.Running), longest(r.Ended)
	return r
}

func (r *Report) add(name string, m *method, now time.Duration) {
	m.mu.Lock()
	row := Method{Name: name, Running: m.running}
	sum := m.recent.sum(now)
	c := m.oldest
	for range min(m.running, Listed) {
		r.Running = append(r.Running, LongCall{Method: name, Peer: c.peer, Took: max(now-c.began, 0)})
		c = c.next
	}
	m.mu.Unlock()

	for _, e := range sum.longest[:min(len(sum.longest), Listed)] {
		r.Ended = append(r.Ended, LongCall{Method: name, Peer: e.peer, Took: e.took, Code: e.code})
	}
	for code, count := range sum.codes {
		row.Ended += count
		if count > 0 && codes.Code(code) != codes.OK {
			row.Failed += count
			row.Failures = append(row.Failures, Failure{codes.Code(code), count})
		}
	}
	slices.SortStableFunc(row.Failures, func(a, b Failure) int { return cmp.Compare(b.Count, a.Count) })
	if row.Ended > 0 {
		row.PerSecond = float64(row.Ended) / max(r.Window, time.Millisecond).Seconds()
		row.Median, row.P99, row.Longest = sum.percentile(50, row.Ended), sum.percentile(99, row.Ended), sum.longest[0].took
	}
	if row.Ended > 0 || row.Running > 0 {
		r.Methods = append(r.Methods, row)
	}
}

// longest returns the calls to list, the longest first.
func longest(calls []LongCall) []LongCall {
	longerFirst := func(a, b LongCall) int { return cmp.Compare(b.Took, a.Took) }
	slices.SortFunc(calls, longerFirst)
	var within, beyond []LongCall
	seen := map[string]int{}
	for _, call := range calls {
		seen[call.Method]++
		if seen[call.Method] <= fairShare {
			within = append(within, call)
		} else {
			beyond = append(beyond, call)
		}
	}
	listed := append(within, beyond...)[:min(len(calls), Listed)]
	slices.SortFunc(listed, longerFirst)
	return listed
}
