// Package broker is the core of godwit-broker: Arke's Producer, Consumer and
// Healthz services, the identity of clients, and redialling. It reaches brokers
// only through package provider, and runs on any grpc.ServiceRegistrar.
package broker

import (
	"context"
	"crypto/tls"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/parkedpb"
	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

// Config is a Proxy's settings. It has no defaults; package daemon owns those.
type Config struct {
	Providers map[string]provider.Provider
	// AllowedBrokers restricts what clients may dial. Empty allows everything.
	AllowedBrokers AllowList
	// BrokerTLS is used when a client asks for TLS.
	BrokerTLS *tls.Config

	ConnectAttempts int
	MaxConnectPause time.Duration
	MaxAcquired     int64
	MaxPrefetch     int
	PublishWindow   int
	RateLimit       RateLimit
	// MaxDeliveryBytes is the largest delivery that consumers can receive.
	MaxDeliveryBytes int
	// MaxHeldBytes bounds the deliveries that are held for one Consume call.
	MaxHeldBytes int

	FailUnroutable       bool
	AcceptPublishConfirm bool

	Logger  *slog.Logger
	Metrics prometheus.Registerer
	// Tracer is nil when tracing is off.
	Tracer trace.Tracer
}

// Proxy serves the Arke API to the clients of a listener wrapped by Listener.
type Proxy struct {
	config  Config
	metrics *metrics
	health  healthService

	// ctx ends with Close, and takes every client's context with it.
	ctx    context.Context
	cancel context.CancelFunc
	// background counts the goroutines that Close waits for.
	background sync.WaitGroup

	draining  chan struct{}
	drainOnce sync.Once
	// busy counts the calls that carry messages, which Drain waits for.
	busy atomic.Int64
	// idle is signalled when busy falls to zero.
	idle chan struct{}
}

// New returns a Proxy, which must be closed.
func New(config Config) *Proxy {
	p := &Proxy{config: config, metrics: newMetrics(config.Metrics), draining: make(chan struct{}), idle: make(chan struct{}, 1)}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.health.watchers = make(map[*healthWatcher]struct{})
	p.health.stores = watchStores(config)
	p.health.load.Store(&availability{cpu: unknown, memory: unknown})
	p.background.Go(func() { watchLoad(p.ctx, &p.health.load) })
	return p
}

// Register adds Arke's three services and the one for parked messages to a server.
func (p *Proxy) Register(server grpc.ServiceRegistrar) {
	arkepb.RegisterProducerServer(server, producerService{proxy: p})
	arkepb.RegisterConsumerServer(server, consumerService{proxy: p})
	arkepb.RegisterHealthzServer(server, &p.health)
	parkedpb.RegisterParkedServer(server, parkedService{})
}

// GoAway asks every client with an open Healthz.Check call to reconnect, and
// returns how many calls there were.
func (p *Proxy) GoAway() int { return p.health.goAway() }

// Close closes every broker connection. Stop the server first.
func (p *Proxy) Close() {
	p.cancel()
	p.background.Wait()
}

// sleep reports whether it slept to the end.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// wireError is an error as it travels inside a response; nil stays nil.
func wireError(err error) *arkepb.Error {
	if err == nil {
		return nil
	}
	s := status.Convert(err)
	return &arkepb.Error{Message: s.Message(), Code: int32(s.Code())}
}

// fatalError is a wireError that announces the end of the call.
func fatalError(err error) *arkepb.Error {
	e := wireError(err)
	e.IsFatal = true
	return e
}
