package broker

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// stores are the providers that keep messages in the proxy's own directory.
type stores []provider.StoreReporter

// watchStores finds the providers with a store and reports them in the metrics.
func watchStores(config Config) stores {
	var found stores
	for _, p := range config.Providers {
		if store, ok := p.(provider.StoreReporter); ok {
			found = append(found, store)
		}
	}
	for _, state := range []provider.StoreState{provider.StoreOK, provider.StoreFull, provider.StoreDamaged, provider.StoreReadOnly} {
		options := prometheus.GaugeOpts{
			Name: "godwit_broker_store_state", Help: "1 for the state that the embedded store is in, and 0 for the others.",
			ConstLabels: prometheus.Labels{"state": string(state)},
		}
		promauto.With(config.Metrics).NewGaugeFunc(options, func() float64 {
			if found.state() == state {
				return 1
			}
			return 0
		})
	}
	return found
}

// state is that of the first store with a fault.
func (s stores) state() provider.StoreState {
	for _, store := range s {
		if state := store.StoreCondition().State; state != provider.StoreOK {
			return state
		}
	}
	return provider.StoreOK
}

// StoreState returns the state of the embedded store.
func (p *Proxy) StoreState() provider.StoreState { return p.health.stores.state() }
