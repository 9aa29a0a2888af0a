package suite

import "testing"

const releasedSuite = `load: {insecure: true, call: a.B/C, data: {text: "<b>", on: true, n: 7}, metadata: {k: v}, concurrency: 4}
contestants: [{name: a, start: "./a ${address}", env: {GOGC: 400}}]
scenarios: [{name: s}]`

// A run can be resumed only if its digest is the one that the suite has now.
func TestTheFirstReleasesDigestsStillHold(t *testing.T) {
	s, err := Parse("s.yaml", releasedSuite)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := s.Scenarios[0].Digest(), "1c2fe49528abc1d2"; got != want {
		t.Errorf("got %s, want %s; is a new load setting missing from laterKeys?", got, want)
	}
}
