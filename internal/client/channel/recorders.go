package channel

import estats "google.golang.org/grpc/experimental/stats"

// metricsRecorder returns where the metrics of resolvers and balancers go: to a
// stock client's list, or else to every stats handler that records them.
func (ch *Channel) metricsRecorder() estats.MetricsRecorder {
	if ch.cfg.Metrics != nil {
		return ch.cfg.Metrics
	}
	var list recorders
	for _, handler := range ch.cfg.Stats {
		if recorder, ok := handler.(estats.MetricsRecorder); ok {
			list.all = append(list.all, recorder)
		}
	}
	return list
}

// recorders passes each measurement on to all of its members.
type recorders struct {
	estats.UnimplementedMetricsRecorder
	all []estats.MetricsRecorder
}

func (r recorders) RecordInt64Count(handle *estats.Int64CountHandle, n int64, labels ...string) {
	for _, each := range r.all {
		each.RecordInt64Count(handle, n, labels...)
	}
}

func (r recorders) RecordFloat64Count(handle *estats.Float64CountHandle, n float64, labels ...string) {
	for _, each := range r.all {
		each.RecordFloat64Count(handle, n, labels...)
	}
}

func (r recorders) RecordInt64Histo(handle *estats.Int64HistoHandle, n int64, labels ...string) {
	for _, each := range r.all {
		each.RecordInt64Histo(handle, n, labels...)
	}
}

func (r recorders) RecordFloat64Histo(handle *estats.Float64HistoHandle, n float64, labels ...string) {
	for _, each := range r.all {
		each.RecordFloat64Histo(handle, n, labels...)
	}
}

func (r recorders) RecordInt64Gauge(handle *estats.Int64GaugeHandle, n int64, labels ...string) {
	for _, each := range r.all {
		each.RecordInt64Gauge(handle, n, labels...)
	}
}

func (r recorders) RecordInt64UpDownCount(handle *estats.Int64UpDownCountHandle, n int64, labels ...string) {
	for _, each := range r.all {
		each.RecordInt64UpDownCount(handle, n, labels...)
	}
}

func (r recorders) RegisterAsyncReporter(reporter estats.AsyncMetricReporter, metrics ...estats.AsyncMetric) func() {
	var registered []func()
	for _, each := range r.all {
		registered = append(registered, each.RegisterAsyncReporter(reporter, metrics...))
	}
	return func() {
		for _, unregister := range registered {
			unregister()
		}
	}
}
