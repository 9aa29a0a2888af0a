package load

import "testing"

func TestBracketFindsTheCapacity(t *testing.T) {
	for _, capacity := range []int{0, 1, 7, 999, 1000, 1001, 123_456, 5_000_000} {
		var b bracket
		trials := 0
		for rate := firstRate; rate > 0; rate = b.next(rate, rate <= capacity) {
			trials++
		}
		if b.passed > capacity || float64(b.passed)*(1+searchPrecision) < float64(capacity) || trials > 20 {
			t.Errorf("capacity %d: found %d in %d trials", capacity, b.passed, trials)
		}
	}
}
