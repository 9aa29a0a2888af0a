//go:build !linux

package runner

import "time"

// sleeper needs nothing special where the runtime's waits are not rounded to
// milliseconds.
type sleeper struct{}

func newSleeper() *sleeper             { return new(sleeper) }
func (*sleeper) sleep(d time.Duration) { time.Sleep(d) }
func (*sleeper) close()                {}
