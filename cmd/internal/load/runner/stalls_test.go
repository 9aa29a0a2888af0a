package runner

import (
	"fmt"
	"testing"
	"time"
)

func TestStalls(t *testing.T) {
	type wait struct {
		from, until time.Duration // in milliseconds
		answered    bool
	}
	for name, tt := range map[string]struct {
		waits []wait
		usual time.Duration
		want  string
	}{
		"in the middle":           {[]wait{{0, 10, true}, {10, 3000, true}, {3000, 3010, true}}, 10, "[{10ms 2.99s}]"},
		"until the stop":          {[]wait{{0, 1000, true}, {1000, 8000, false}}, 400, "[{1s 7s}]"},
		"a run of timeouts":       {[]wait{{0, 10, true}, {10, 600, false}, {600, 1200, false}, {1200, 1510, true}}, 10, "[{10ms 1.5s}]"},
		"a late call ends first":  {[]wait{{0, 10, true}, {2990, 3000, true}, {20, 3001, true}}, 10, "[{20ms 2.98s}]"},
		"nobody was waiting":      {[]wait{{0, 10, true}, {5000, 5010, true}}, 10, "[]"},
		"other calls got replies": {[]wait{{0, 900, true}, {900, 1800, true}, {0, 2500, true}}, 10, "[]"},
		"a server that is slow":   {[]wait{{0, 2000, true}, {2000, 4000, true}}, 2000, "[]"},
	} {
		s := newStalls()
		for _, w := range tt.waits {
			s.waited(w.from*1e6, w.until*1e6, w.answered)
		}
		if got := fmt.Sprint(s.finish(8*time.Second, tt.usual*1e6)); got != tt.want {
			t.Errorf("%s: %s, want %s", name, got, tt.want)
		}
	}
}
