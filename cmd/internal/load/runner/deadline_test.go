package runner

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachCallGetsItsWholeTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		origin := time.Now()
		d := newDeadline(t.Context(), origin, time.Second, 0)
		defer d.close()
		for range 5 {
			time.Sleep(900 * time.Millisecond)
			d.end()
			if d.Err() != nil || !d.begin(time.Since(origin)) {
				t.Fatalf("spent after %v, though no call took a second", time.Since(origin))
			}
		}
		began := time.Now()
		if at, ok := d.Deadline(); !ok || at.Sub(began) != time.Second {
			t.Errorf("the deadline is in %v", at.Sub(began))
		}
		<-d.Done()
		d.end()
		if time.Since(began) != time.Second || !errors.Is(d.Err(), context.DeadlineExceeded) || d.begin(time.Since(origin)) {
			t.Errorf("ended after %v with %v, or was reused", time.Since(began), d.Err())
		}
	})
}

func TestAStopIsNotATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run, stop := context.WithCancel(t.Context())
		d := newDeadline(run, time.Now(), time.Second, 0)
		defer d.close()
		stop()
		time.Sleep(time.Minute)
		if !errors.Is(d.Err(), context.Canceled) {
			t.Errorf("ended with %v", d.Err())
		}
	})
}

func BenchmarkDeadline(b *testing.B) {
	run, stop := context.WithCancel(b.Context())
	defer stop()
	b.Run("reused", func(b *testing.B) {
		d := newDeadline(run, time.Now(), time.Hour, 0)
		defer d.close()
		for b.Loop() {
			d.end()
			d.begin(0)
			d.Done()
		}
	})
	b.Run("WithTimeout", func(b *testing.B) {
		for b.Loop() {
			ctx, cancel := context.WithTimeout(run, time.Hour)
			ctx.Done()
			cancel()
		}
	})
}
