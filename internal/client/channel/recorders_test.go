package channel

import (
	"slices"
	"testing"

	estats "google.golang.org/grpc/experimental/stats"
	"google.golang.org/grpc/stats"
)

// A notingHandler is a stats handler that notes what it is asked to record.
type notingHandler struct {
	stats.Handler
	estats.UnimplementedMetricsRecorder
	noted []string
}

func (h *notingHandler) RecordInt64Count(_ *estats.Int64CountHandle, _ int64, labels ...string) {
	h.noted = append(h.noted, labels...)
}

func (h *notingHandler) RegisterAsyncReporter(estats.AsyncMetricReporter, ...estats.AsyncMetric) func() {
	h.noted = append(h.noted, "registered")
	return func() { h.noted = append(h.noted, "unregistered") }
}

func TestEveryStatsHandlerThatRecordsMetricsGetsThem(t *testing.T) {
	first, second := new(notingHandler), new(notingHandler)
	ch := &Channel{cfg: Config{Stats: []stats.Handler{first, struct{ stats.Handler }{}, second}}}
	recorder := ch.metricsRecorder()
	recorder.RecordInt64Count(nil, 1, "label")
	recorder.RegisterAsyncReporter(nil)()
	for i, h := range []*notingHandler{first, second} {
		if !slices.Equal(h.noted, []string{"label", "registered", "unregistered"}) {
			t.Errorf("handler %d noted %q", i, h.noted)
		}
	}
}
