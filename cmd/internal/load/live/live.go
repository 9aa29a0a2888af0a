// Package live serves the figures of a running load test as Prometheus metrics.
package live

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/load/runner"
)

// Server answers scrapes until it is closed.
type Server struct {
	URL    string
	server *http.Server
	done   chan struct{}
}

// Serve listens on address, which is on loopback unless it names a host.
func Serve(address string, figures func() runner.Live) (*Server, error) {
	if port := strings.TrimPrefix(address, ":"); !strings.Contains(port, ":") {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("metrics: %w", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(figures))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	s := &Server{
		URL: "http://" + listener.Addr().String() + "/metrics", done: make(chan struct{}),
		server: &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute},
	}
	go func() {
		defer close(s.done)
		_ = s.server.Serve(listener) // the run goes on without its metrics
	}()
	return s, nil
}

// Close stops the server. s may be nil.
func (s *Server) Close() {
	if s != nil {
		_ = s.server.Close()
		<-s.done
	}
}

// bounds are those of the histograms, in seconds.
var bounds = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}

// collector reads the runner's own histograms at each scrape, so that a call
// pays nothing for being watched.
type collector func() runner.Live

// Describe names no metric, since which there are depends on the run.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	figures := c()
	whole := series{out: out}
	whole.value("workers", "Workers that the schedule asks for.", prometheus.GaugeValue, figures.Workers)
	whole.value("target_rate", "Runs per second that the schedule asks for; 0 is unlimited.", prometheus.GaugeValue, figures.TargetRate)
	for _, p := range figures.Scenarios {
		s := series{out, prometheus.Labels{"scenario": p.Name}}
		s.counter("runs_total", "Runs of a scenario that have ended.", p.Count)
		s.counter("run_errors_total", "Runs in which a call failed.", p.Errors)
		s.counter("run_unmet_total", "Runs in which an expectation failed.", p.Unmet)
		s.histogram("run_duration_seconds", "Time of a run, without its pauses.", p.Latency)
	}
	for _, p := range figures.Steps {
		scenario, step, _ := strings.Cut(p.Name, "/")
		for status, n := range p.StatusCodeDistribution {
			s := series{out, prometheus.Labels{"scenario": scenario, "step": step, "call": p.Call, "status": status}}
			s.counter("calls_total", "Calls that have ended.", n)
		}
		s := series{out, prometheus.Labels{"scenario": scenario, "step": step, "call": p.Call}}
		s.counter("call_errors_total", "Calls that failed.", p.Errors)
		s.counter("call_unmet_total", "Calls that failed an expectation.", p.Unmet)
		s.histogram("call_duration_seconds", "Time of a call from when it was sent.", p.Latency)
		s.histogram("call_due_seconds", "Time of a call from when it was due.", p.DueLatency)
		if m := p.Messages; m != nil {
			s.counter("messages_sent_total", "Messages sent on streams that have ended.", m.Sent)
			s.counter("messages_received_total", "Messages received on streams that have ended.", m.Received)
			s.histogram("first_message_seconds", "Time from the start of a stream to its first message.", m.First)
			s.histogram("message_gap_seconds", "Time from one message of a stream to the next.", m.Gap)
		}
	}
}

// series writes metrics that have the same labels.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s series) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("godwit_load_"+name, help, nil, s.labels)
}

func (s series) value(name, help string, kind prometheus.ValueType, n int64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), kind, float64(n))
}

func (s series) counter(name, help string, n int64) { s.value(name, help, prometheus.CounterValue, n) }

func (s series) histogram(name, help string, l *result.Latency) {
	if l == nil {
		return
	}
	buckets := make(map[float64]uint64, len(bounds))
	for _, bound := range bounds {
		var within uint64
		for upper, n := range l.Histogram.Buckets() {
			if upper.Seconds() > bound {
				break
			}
			within += uint64(n)
		}
		buckets[bound] = within
	}
	s.out <- prometheus.MustNewConstHistogram(s.describe(name, help), uint64(l.Count), l.Sum/1e9, buckets)
}
