// Package daemon is godwit-broker as a process: its flags and variables, its
// one port, authentication, signals and shutdown. The gRPC server comes from
// the caller, so that the benchmarks can run the same proxy on another stack.
package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/godwit/godwit/cmd/internal/broker"
	"github.com/godwit/godwit/cmd/internal/broker/jetstream"
	"github.com/godwit/godwit/cmd/internal/broker/parked"
	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/cmd/internal/broker/rabbitmq"
)

const (
	healthName = "arke"
	// farewell is how long a drained proxy waits for the calls that carry no
	// messages, such as health checks, which clients may never close.
	farewell = time.Second
)

// Server is what the daemon needs of a gRPC server.
type Server interface {
	reflection.GRPCServer
	Serve(net.Listener) error
	GracefulStop()
	Stop()
}

// ServerConfig is what the daemon asks of a gRPC server. TLS and the
// interceptors may be nil.
type ServerConfig struct {
	TLS               *tls.Config
	HTTP              http.Handler
	Logger            *slog.Logger
	Unary             grpc.UnaryServerInterceptor
	Stream            grpc.StreamServerInterceptor
	Keepalive         keepalive.ServerParameters
	EnforcementPolicy keepalive.EnforcementPolicy
	MaxRequestBytes   int
}

// NewCommand returns the command line. It prints the address that it listens
// on to standard output, and logs to standard error.
func NewCommand(newServer func(ServerConfig) Server) *cobra.Command {
	var s settings
	flags := s.flags()
	command := &cobra.Command{
		Use:   "godwit-broker",
		Short: "An Arke-compatible gRPC proxy for RabbitMQ and NATS JetStream",
		Long: "godwit-broker gives applications one gRPC API for publishing and consuming.\n" +
			"Clients name their broker in Connect; provider \"nats\" with no host uses an embedded one.",
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := applyEnvironment(flags, os.Getenv); err != nil {
				return err
			}
			if err := s.check(); err != nil {
				return err
			}
			log, err := newLogger(command.ErrOrStderr(), s.logLevel, s.logFormat)
			if err != nil {
				return err
			}
			d := &daemon{settings: s, log: log, out: command.OutOrStdout(), newServer: newServer}
			return d.run(command.Context())
		},
	}
	command.AddCommand(parked.NewCommand())
	command.Flags().SortFlags = false
	command.Flags().AddFlagSet(flags)
	return command
}

func newLogger(w io.Writer, level, format string) (*slog.Logger, error) {
	var threshold slog.Level
	if threshold.UnmarshalText([]byte(level)) != nil {
		return nil, fmt.Errorf("--log-level %q: want debug, info, warn or error", level)
	}
	options := &slog.HandlerOptions{Level: threshold}
	switch strings.ToLower(format) {
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	case "term":
		return slog.New(slog.NewTextHandler(w, options)), nil
	}
	return nil, fmt.Errorf("--log-format %q: want json or term", format)
}

type daemon struct {
	settings
	log       *slog.Logger
	out       io.Writer
	newServer func(ServerConfig) Server
}

// heapBallast is how much larger the heap is made to look. The proxy's live heap
// is so small that it would be collected every few thousand messages. In
// bench/broker, collecting less often saves a sixth of PublishOne's CPU.
const heapBallast = 16 << 20

func (d *daemon) run(ctx context.Context) (err error) {
	defer runtime.KeepAlive(make([]byte, heapBallast))
	if os.Getenv("ARKE_HPA_NAME") != "" {
		d.log.Warn("ARKE_HPA_NAME has no effect; send SIGUSR1 or POST /admin/goaway when replicas are added")
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	config, err := d.proxyConfig(registry)
	if err != nil {
		return err
	}

	nats := &jetstream.Provider{Replicas: d.natsReplicas}
	if d.dataDir != "" {
		nats.Embedded = &jetstream.Embedded{Dir: d.dataDir, SyncInterval: d.syncInterval, MaxSize: int64(d.maxStoreSize), Logger: d.log}
		defer func() { err = errors.Join(err, nats.Embedded.Close()) }()
	}
	config.Providers = map[string]provider.Provider{"amqp091": &rabbitmq.Provider{StreamPort: int(d.streamPort)}, "nats": nats}

	if !d.otelDisabled {
		var stop func()
		config.Tracer, stop, err = startTracing(ctx, d.otelEndpoint, d.log)
		if err != nil {
			return err
		}
		defer stop()
	}

	proxy := broker.New(config)
	defer proxy.Close()
	serverConfig, err := d.serverConfig(proxy, registry)
	if err != nil {
		return err
	}
	return d.serve(ctx, proxy, d.newServer(serverConfig))
}

func (d *daemon) proxyConfig(registry prometheus.Registerer) (broker.Config, error) {
	allowed, err := broker.ParseAllowList(d.allowedBrokers)
	if err != nil {
		return broker.Config{}, err
	}
	roots, err := readRoots(d.trustedCAFile)
	return broker.Config{
		AllowedBrokers:   allowed,
		BrokerTLS:        &tls.Config{RootCAs: roots, InsecureSkipVerify: d.tlsSkipVerify},
		ConnectAttempts:  d.connectRetries,
		MaxConnectPause:  time.Duration(d.connectDelayMS) * time.Millisecond,
		MaxAcquired:      d.maxAcquired,
		MaxPrefetch:      d.maxPrefetch,
		MaxDeliveryBytes: int(d.maxDeliverySize),
		MaxHeldBytes:     int(d.maxHeldSize),
		PublishWindow:    d.publishWindow,
		RateLimit: broker.RateLimit{
			Burst:    d.rateBurst,
			Refill:   time.Duration(d.rateRefill) * time.Second,
			Forget:   time.Duration(d.rateForget) * time.Second,
			Enforced: d.rateEnforced,
		},
		FailUnroutable:       d.failUnroutable,
		AcceptPublishConfirm: d.acceptPublishConfirm,
		Logger:               d.log,
		Metrics:              registry,
	}, err
}

// maxRequestBytes rises with the limit on deliveries, from gRPC's default.
func (d *daemon) maxRequestBytes() int { return max(int(d.maxDeliverySize), 4<<20) }

func (d *daemon) serverConfig(proxy *broker.Proxy, registry prometheus.Gatherer) (config ServerConfig, err error) {
	config = ServerConfig{
		Logger:            d.log,
		MaxRequestBytes:   d.maxRequestBytes(),
		Keepalive:         keepalive.ServerParameters{Time: 20 * time.Second, Timeout: time.Minute, MaxConnectionIdle: 5 * time.Minute},
		EnforcementPolicy: keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true},
	}
	config.TLS, err = d.listenerTLS()
	if err != nil {
		return config, err
	}
	admins, err := readTokens(d.adminTokenFile)
	if err != nil {
		return config, err
	}
	config.HTTP = routes(proxy, registry, admins)
	clients, err := readTokens(d.tokenFile)
	if clients != nil {
		config.Unary, config.Stream = clients.unary, clients.stream
	}
	return config, err
}

func (d *daemon) serve(ctx context.Context, proxy *broker.Proxy, server Server) error {
	defer server.Stop()
	probe := health.NewServer()
	reportStore(probe, proxy.StoreState())
	storeCheck := time.Tick(probeInterval)
	grpc_health_v1.RegisterHealthServer(server, probe)
	proxy.Register(server)
	reflection.Register(server)

	address, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(d.bind, strconv.Itoa(int(d.port))))
	if err != nil {
		return fmt.Errorf("--bind: %w", err)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	if !address.IP.IsLoopback() && d.tokenFile == "" && d.clientCAFile == "" && len(d.allowedBrokers) == 0 {
		d.log.Warn("anyone who reaches this port can make the proxy dial any host; see --allowed-brokers, --token-file and --client-ca-file")
	}

	ctx, restoreSignals := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer restoreSignals()
	rebalance := make(chan os.Signal, 1)
	notifyRebalance(rebalance)
	defer signal.Stop(rebalance)

	served := make(chan error, 1)
	go func() { served <- server.Serve(proxy.Listener(listener)) }()
	if _, err := fmt.Fprintf(d.out, "listening on %s\n", listener.Addr()); err != nil {
		return err
	}
	for {
		select {
		case err := <-served:
			return err
		case <-storeCheck:
			reportStore(probe, proxy.StoreState())
		case <-rebalance:
			d.log.Info("sent GOAWAY", "calls", proxy.GoAway())
		case <-ctx.Done():
			restoreSignals() // A second signal ends the process at once.
			probe.Shutdown()
			d.drain(context.WithoutCancel(ctx), proxy, server)
			return nil
		}
	}
}

func (d *daemon) drain(ctx context.Context, proxy *broker.Proxy, server Server) {
	d.log.Info("draining", "timeout", d.drainTimeout.String())
	ctx, cancel := context.WithTimeout(ctx, d.drainTimeout)
	defer cancel()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		server.GracefulStop()
	}()
	if proxy.Drain(ctx) != nil {
		d.log.Warn("stopping with messages in flight; the broker will redeliver those that were not settled")
	}
	select {
	case <-stopped:
	case <-ctx.Done():
	case <-time.After(farewell):
	}
}
