package daemon

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// settings are the command line. Units follow Arke's variables where it has them.
type settings struct {
	bind                      string
	port                      uint16
	certFile, certKey         string
	clientCAFile              string
	tokenFile, adminTokenFile string

	allowedBrokers []string
	trustedCAFile  string
	tlsSkipVerify  bool
	connectRetries int
	connectDelayMS int
	streamPort     uint16
	natsReplicas   int
	dataDir        string
	syncInterval   time.Duration
	maxStoreSize   byteSize

	maxAcquired                  int64
	maxPrefetch                  int
	maxHeldSize, maxDeliverySize byteSize
	publishWindow                int
	failUnroutable               bool
	acceptPublishConfirm         bool

	rateBurst, rateRefill, rateForget int
	rateEnforced                      bool

	drainTimeout        time.Duration
	logLevel, logFormat string
	otelDisabled        bool
	otelEndpoint        string
}

// variables names the environment variables that do not follow ARKE_<FLAG>.
var variables = map[string]string{
	"max-reconnect-retries":       "MAX_RECONNECT_RETRIES",
	"max-reconnect-delay":         "MAX_RECONNECT_DELAY",
	"otel-sdk-disabled":           "OTEL_SDK_DISABLED",
	"otel-exporter-otlp-endpoint": "OTEL_EXPORTER_OTLP_ENDPOINT",
}

func variable(flag string) string {
	if name, ok := variables[flag]; ok {
		return name
	}
	return "ARKE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func (s *settings) flags() *pflag.FlagSet {
	f := pflag.NewFlagSet("godwit-broker", pflag.ContinueOnError)
	f.SortFlags = false
	f.StringVar(&s.bind, "bind", "127.0.0.1", "address to listen on; 0.0.0.0 for all interfaces")
	f.Uint16Var(&s.port, "port", 50051, "port for gRPC and /metrics; 0 picks a free one")
	f.StringVar(&s.certFile, "cert-file", "", "PEM certificate chain; with --cert-key, serve TLS")
	f.StringVar(&s.certKey, "cert-key", "", "PEM private key")
	f.StringVar(&s.clientCAFile, "client-ca-file", "", "require client certificates signed by these PEM roots")
	f.StringVar(&s.tokenFile, "token-file", "", "require one of the bearer tokens in this file, one a line")
	f.StringVar(&s.adminTokenFile, "admin-token-file", "", "enable POST /admin/goaway for the bearer tokens in this file")

	f.StringSliceVar(&s.allowedBrokers, "allowed-brokers", nil, "brokers that clients may name, as host or host:port, with * as a wildcard (default any)")
	f.StringVar(&s.trustedCAFile, "trusted-ca-certificates-pem-file", "", "PEM roots for brokers, in place of the system's")
	f.BoolVar(&s.tlsSkipVerify, "tls-skip-verify", false, "do not check brokers' certificates")
	f.IntVar(&s.connectRetries, "max-reconnect-retries", 5, "attempts to reach the broker in one Connect")
	f.IntVar(&s.connectDelayMS, "max-reconnect-delay", 5000, "longest pause between those attempts, in milliseconds; the shortest is 1000")
	f.Uint16Var(&s.streamPort, "stream-port", 5552, "port of RabbitMQ's stream protocol")
	f.IntVar(&s.natsReplicas, "nats-replicas", 1, "replicas of each stream created on a NATS cluster")
	f.StringVar(&s.dataDir, "data-dir", "godwit-broker-data", "directory of the embedded broker; --data-dir= turns it off")
	f.DurationVar(&s.syncInterval, "sync-interval", time.Second, "time between the embedded broker's fsyncs; 0 syncs before every confirm")
	f.Var(&s.maxStoreSize, "max-store-size", "bytes of messages at which the embedded broker refuses publishes, such as 10GiB; 0 leaves it to the volume")

	f.Int64Var(&s.maxAcquired, "max-acquired-count", 20, "failed deliveries after which a message is dead-lettered or parked")
	f.IntVar(&s.maxPrefetch, "max-prefetch", 4096, "ceiling on a source's prefetch_count")
	s.maxHeldSize, s.maxDeliverySize = provider.DefaultHeldBytes, 4<<20
	f.Var(&s.maxHeldSize, "max-held-size", "bytes of deliveries that are held for one Consume call")
	f.Var(&s.maxDeliverySize, "max-delivery-size", "largest delivery that consumers can receive; larger messages are refused or parked")
	f.IntVar(&s.publishWindow, "publish-window", 1024, "unanswered messages per Publish call")
	f.BoolVar(&s.failUnroutable, "fail-unroutable", false, "fail a publish that reaches no source")
	f.BoolVar(&s.acceptPublishConfirm, "accept-publish-confirm", false, "let messages on Publish set confirm, which Arke refuses")

	f.IntVar(&s.rateBurst, "rate-limit-bucket-size", 0, "tokens per client; Connect, Publish and Consume calls cost one")
	f.IntVar(&s.rateRefill, "rate-limit-refill-seconds", 0, "seconds to earn a token")
	f.IntVar(&s.rateForget, "rate-limit-max-age-stale-clients", 0, "idle seconds after which a client's bucket is full again")
	f.BoolVar(&s.rateEnforced, "rate-limit-enforced", false, "refuse calls over the limit instead of logging them")

	f.DurationVar(&s.drainTimeout, "drain-timeout", 25*time.Second, "time for messages in flight after SIGINT or SIGTERM")
	f.StringVar(&s.logLevel, "log-level", "info", "debug, info, warn or error")
	f.StringVar(&s.logFormat, "log-format", "json", "json or term")
	f.BoolVar(&s.otelDisabled, "otel-sdk-disabled", false, "turn tracing off")
	f.StringVar(&s.otelEndpoint, "otel-exporter-otlp-endpoint", "localhost:4317", "OTLP/gRPC collector, as host:port or a URL")
	f.VisitAll(func(flag *pflag.Flag) { flag.Usage += " [$" + variable(flag.Name) + "]" })
	return f
}

// applyEnvironment fills in the flags that the command line did not set.
func applyEnvironment(flags *pflag.FlagSet, getenv func(string) string) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := variable(flag.Name)
		value := getenv(name)
		// Kubernetes sets ARKE_PORT to a URL in every pod near a Service called arke.
		if flag.Changed || value == "" || name == "ARKE_PORT" && strings.HasPrefix(value, "tcp://") {
			return
		}
		if cause := flag.Value.Set(value); cause != nil {
			err = errors.Join(err, fmt.Errorf("%s=%q is not a valid %s", name, value, flag.Value.Type()))
		}
	})
	return err
}

func (s *settings) check() error {
	var problems []error
	need := func(ok bool, problem string) {
		if !ok {
			problems = append(problems, errors.New(problem))
		}
	}
	need((s.certFile == "") == (s.certKey == ""), "--cert-file and --cert-key go together")
	need(s.clientCAFile == "" || s.certFile != "", "--client-ca-file needs --cert-file and --cert-key")
	need(s.connectRetries >= 1, "--max-reconnect-retries must be at least 1")
	need(s.connectDelayMS >= 0 && s.connectDelayMS <= math.MaxInt32, "--max-reconnect-delay must be from 0 to 2147483647")
	need(s.streamPort != 0, "--stream-port must not be 0")
	need(s.natsReplicas >= 1 && s.natsReplicas <= 5, "--nats-replicas must be from 1 to 5")
	need(s.syncInterval >= 0 && s.drainTimeout >= 0, "--sync-interval and --drain-timeout must not be negative")
	need(s.maxStoreSize == 0 || s.maxStoreSize >= 64<<10, "--max-store-size must be 0 or at least 64KiB")
	need(s.maxAcquired >= 0, "--max-acquired-count must not be negative")
	need(s.maxPrefetch >= 1 && s.maxPrefetch <= math.MaxUint16, "--max-prefetch must be from 1 to 65535")
	need(s.maxHeldSize >= 64<<10 && s.maxHeldSize <= 1<<30, "--max-held-size must be from 64KiB to 1GiB")
	// RabbitMQ refuses a message above 16 MiB by default.
	need(s.maxDeliverySize >= 64<<10 && s.maxDeliverySize <= 16<<20, "--max-delivery-size must be from 64KiB to 16MiB")
	need(s.publishWindow >= 1 && s.publishWindow <= math.MaxUint16, "--publish-window must be from 1 to 65535")
	least, most := min(s.rateBurst, s.rateRefill, s.rateForget), max(s.rateBurst, s.rateRefill, s.rateForget)
	need(least > 0 && most <= math.MaxInt32 || least == 0 && most == 0 && !s.rateEnforced,
		"rate limiting needs positive values for all of --rate-limit-bucket-size, --rate-limit-refill-seconds and --rate-limit-max-age-stale-clients")
	return errors.Join(problems...)
}
