package call

import (
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	healthService = "/grpc.health.v1.Health/"
	// HealthWatch is the one method whose calls a drain ends.
	HealthWatch = healthService + "Watch"
	// lastUpdateTime lets a watcher hear of a change that was made just before a stop.
	lastUpdateTime = 100 * time.Millisecond
)

var watchDrained = status.New(codes.Unavailable, "the server is draining the connection")

func isHealthCheck(method string) bool {
	return method == healthService+"Check" || method == healthService+"List" || method == HealthWatch
}

// endWhenDraining keeps a health Watch from holding up a graceful stop. It never ends
// by itself, and the stock service cannot be taught to look at Draining.
func (c *serverCall) endWhenDraining() {
	done := (*callContext)(c).Done()
	select {
	case <-c.stream.Link().Draining:
	case <-done:
		return
	}
	select {
	case <-time.After(lastUpdateTime):
		c.interrupt(watchDrained)
	case <-done:
	}
}
