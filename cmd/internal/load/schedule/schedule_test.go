package schedule

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestLevels(t *testing.T) {
	const s = time.Second
	for name, tt := range map[string]struct {
		ramp Ramp
		want []int64 // each second
	}{
		"constant":           {Constant(5), []int64{5, 5}},
		"clamped at end":     {Ramp{Start: 0, Step: 4, End: 10, Every: s}, []int64{0, 4, 8, 10, 10}},
		"down":               {Ramp{Start: 10, Step: -4, End: 3, Every: s}, []int64{10, 6, 3, 3}},
		"down without end":   {Ramp{Start: 5, Step: -3, Every: s}, []int64{5, 2, 1, 1}},
		"limit jumps to end": {Ramp{Start: 1, Step: 1, End: 50, Every: s, Limit: 2 * s}, []int64{1, 2, 50, 50}},
		"limit holds":        {Ramp{Start: 1, Step: 1, Every: 2 * s, Limit: 3 * s}, []int64{1, 1, 2, 2, 2, 2}},
	} {
		var got []int64
		for i := range tt.want {
			level, _ := tt.ramp.At(time.Duration(i) * s)
			got = append(got, level)
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%s: %v, want %v", name, got, tt.want)
		}
	}
}

func TestDueTimesFollowTheRate(t *testing.T) {
	pacer := NewPacer(Ramp{Start: 0, Step: 2, End: 4, Every: time.Second})
	for i, ms := range []int{1000, 1500, 2000, 2250, 2500, 2750, 3000} {
		if due := pacer.Next(); due != time.Duration(ms)*time.Millisecond {
			t.Errorf("call %d is due at %v, want %d ms", i, due, ms)
		}
	}
}

func TestDueBeforeCountsWhatThePacerYields(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	span := func(most int64) time.Duration { return time.Duration(random.Int64N(most)) * time.Millisecond }
	for range 500 {
		ramp := Ramp{Start: random.Int64N(50), Step: random.Int64N(41) - 20, End: random.Int64N(80), Every: span(900) + time.Millisecond, Limit: span(4000)}
		if ramp.Check() != nil || ramp.Start == 0 && ramp.Step == 0 {
			continue
		}
		end := span(5000) + 333
		var count int64
		var last time.Duration
		for pacer := NewPacer(ramp); ; count++ {
			due := pacer.Next()
			if due < last {
				t.Fatalf("%+v: call %d is due at %v, before %v", ramp, count, due, last)
			}
			if last = due; due >= end {
				break
			}
		}
		if got := DueBefore(ramp, end); got != count {
			t.Fatalf("%+v: %d calls before %v, but the pacer yields %d", ramp, got, end, count)
		}
	}
}
