package broker

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics carry no label that a client chooses, so their number is fixed and
// nothing private can reach them.
type metrics struct {
	transports  prometheus.Gauge
	rateLimited prometheus.Counter

	sessions, subscriptions                                                                *prometheus.GaugeVec
	published, unroutable, delivered, settled, poisoned, parked, replayed, skipped, losses *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(prometheus.WrapRegistererWithPrefix("godwit_broker_", registry))
	gauge := func(name, help string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"provider"})
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"provider"}, labels...))
	}
	return &metrics{
		transports:    with.NewGauge(prometheus.GaugeOpts{Name: "transports", Help: "Open TCP connections to the proxy."}),
		rateLimited:   with.NewCounter(prometheus.CounterOpts{Name: "rate_limited_total", Help: "Calls over the rate limit, refused or not."}),
		sessions:      gauge("clients", "Clients between Connect and Disconnect."),
		subscriptions: gauge("subscriptions", "Consume calls with a source."),
		published:     counter("published_total", "Published messages by result.", "result"),
		unroutable:    counter("unroutable_total", "Published messages that reached no source."),
		delivered:     counter("delivered_total", "Messages sent to consumers."),
		settled:       counter("settled_total", "Deliveries settled by consumers, by outcome.", "outcome"),
		poisoned:      counter("poisoned_total", "Deliveries dead-lettered or parked for coming back too often."),
		parked:        counter("parked_total", "Messages set aside because they could not be delivered."),
		skipped:       counter("skipped_total", "Stream messages that a reader passed over because they could not be delivered."),
		replayed:      counter("replayed_total", "Parked messages that were moved back to their source."),
		losses:        counter("connections_lost_total", "Broker connections that ended unasked."),
	}
}

// counters are one provider's metrics, looked up once per session.
type counters struct {
	sessions, subscriptions                                                               prometheus.Gauge
	confirmed, failed, unroutable, delivered, poisoned, parked, replayed, skipped, losses prometheus.Counter
	settled                                                                               map[outcome]prometheus.Counter
}

func (m *metrics) of(provider string) *counters {
	c := &counters{
		sessions:      m.sessions.WithLabelValues(provider),
		subscriptions: m.subscriptions.WithLabelValues(provider),
		confirmed:     m.published.WithLabelValues(provider, "confirmed"),
		failed:        m.published.WithLabelValues(provider, "failed"),
		unroutable:    m.unroutable.WithLabelValues(provider),
		delivered:     m.delivered.WithLabelValues(provider),
		poisoned:      m.poisoned.WithLabelValues(provider),
		parked:        m.parked.WithLabelValues(provider),
		skipped:       m.skipped.WithLabelValues(provider),
		replayed:      m.replayed.WithLabelValues(provider),
		losses:        m.losses.WithLabelValues(provider),
		settled:       make(map[outcome]prometheus.Counter),
	}
	for _, o := range []outcome{acked, rejected, retried} {
		c.settled[o] = m.settled.WithLabelValues(provider, string(o))
	}
	return c
}

func (c *counters) countPublish(err error) {
	if err != nil {
		c.failed.Inc()
	} else {
		c.confirmed.Inc()
	}
}
