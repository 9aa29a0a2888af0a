//go:build unix

package broker_test

import (
	"context"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/godwit/godwit/internal/arkepb"
	"github.com/godwit/godwit/internal/test/testcert"
)

// watchHealth opens Healthz.Check and reads the greeting.
func (c *client) watchHealth() (stream arkepb.Healthz_CheckClient, next func() *arkepb.HealthStatus) {
	c.t.Helper()
	stream, err := arkepb.NewHealthzClient(c.conn).Check(c.ctx)
	check(c.t, err)
	next = func() *arkepb.HealthStatus {
		c.t.Helper()
		health, err := stream.Recv()
		check(c.t, err)
		return health.GetStatus()
	}
	if greeting := next(); greeting.GetUuid() != "" || greeting.GetTime() == nil || greeting.GetCode() == arkepb.HealthStatus_GOAWAY {
		c.t.Fatalf("the greeting is %v", greeting)
	}
	return stream, next
}

func (c *client) probe() (grpc_health_v1.HealthCheckResponse_ServingStatus, error) {
	response, err := grpc_health_v1.NewHealthClient(c.conn).Check(c.ctx, &grpc_health_v1.HealthCheckRequest{Service: "arke"})
	return response.GetStatus(), err
}

func TestHealthAndReflection(t *testing.T) {
	t.Parallel()
	c := dial(t, startProxy(t).address)
	serving, err := c.probe()
	check(t, err)
	expectEqual(t, "the status", serving, grpc_health_v1.HealthCheckResponse_SERVING)

	stream, next := c.watchHealth()
	check(t, stream.Send(&arkepb.Health{Resp: &arkepb.Health_Status{Status: &arkepb.HealthStatus{Uuid: "ignored"}}}))
	check(t, stream.Send(&arkepb.Health{Resp: &arkepb.Health_Check{Check: &arkepb.HealthCheck{Uuid: "mine"}}}))
	expectEqual(t, "the uuid", next().GetUuid(), "mine")
	check(t, stream.CloseSend())
	_, err = stream.Recv()
	expectEOF(t, err)

	mirror, err := reflection.NewServerReflectionClient(c.conn).ServerReflectionInfo(c.ctx)
	check(t, err)
	check(t, mirror.Send(&reflection.ServerReflectionRequest{MessageRequest: &reflection.ServerReflectionRequest_ListServices{}}))
	listing, err := mirror.Recv()
	check(t, err)
	for _, name := range []string{"arke.Producer", "arke.Consumer", "arke.Healthz"} {
		if !slices.ContainsFunc(listing.GetListServicesResponse().GetService(), func(s *reflection.ServiceResponse) bool { return s.GetName() == name }) {
			t.Errorf("%s is not in %v", name, listing)
		}
	}
	check(t, mirror.CloseSend())
}

func TestSignals(t *testing.T) {
	t.Parallel()
	flags := proxyFlags(t, []string{"--admin-token-file=" + writeFile(t, "admin\n")})
	p := startProcess(t, "proxy", flags...)
	c, source := dial(t, p.address).connect(embeddedConfig(t)), queue(nil)
	_, next := c.watchHealth()

	check(t, p.Process.Signal(syscall.SIGUSR1))
	expectEqual(t, "the status after SIGUSR1", next().GetCode(), arkepb.HealthStatus_GOAWAY)
	for token, want := range map[string]int{"": http.StatusUnauthorized, "Bearer wrong": http.StatusUnauthorized, "Bearer admin": http.StatusOK} {
		code, _ := fetch(t, httpClient, http.MethodPost, "http://"+p.address+"/admin/goaway", token, "")
		expectEqual(t, "the reply to "+token, code, want)
	}
	expectEqual(t, "the status after the admin call", next().GetCode(), arkepb.HealthStatus_GOAWAY)

	watch, err := grpc_health_v1.NewHealthClient(c.conn).Watch(c.ctx, &grpc_health_v1.HealthCheckRequest{Service: "arke"})
	check(t, err)
	_, err = watch.Recv()
	check(t, err)
	source.PrefetchCount = 1
	s := c.subscribe(source)
	publish, err := c.producer.Publish(c.ctx)
	check(t, err)
	c.publish(source.Address, "in hand", "left for later")
	inHand := s.expect("in hand")

	check(t, p.Process.Signal(syscall.SIGTERM))
	update, err := watch.Recv()
	check(t, err)
	expectEqual(t, "the standard health status", update.GetStatus(), grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	expectEqual(t, "the status after SIGTERM", next().GetCode(), arkepb.HealthStatus_GOAWAY)
	_, err = publish.Recv()
	expectStatus(t, err, codes.Unavailable, "shutting down")
	s.expectSilence()
	s.ack(inHand)
	expectStatus(t, s.end(), codes.Unavailable, "shutting down")
	check(t, p.Wait())

	dial(t, startProcess(t, "proxy", flags...).address).connect(embeddedConfig(t)).subscribe(source).take("left for later")
}

func TestDrainHasADeadline(t *testing.T) {
	t.Parallel()
	p := startProxy(t, "--drain-timeout=100ms")
	c, source := dial(t, p.address).connect(embeddedConfig(t)), queue(nil)
	s := c.subscribe(source)
	c.publish(source.Address, "never settled")
	s.expect("never settled")
	p.stop()
	expectStatus(t, s.end(), codes.Unavailable, "")
}

func TestRateLimit(t *testing.T) {
	t.Parallel()
	limit := []string{"--rate-limit-bucket-size=2", "--rate-limit-refill-seconds=3600", "--rate-limit-max-age-stale-clients=3600"}
	config := embeddedConfig(t)
	logging := startProxy(t, limit...)
	dial(t, logging.address).connect(config).connect(config).connect(config)
	logging.awaitMetric(t, "rate_limited_total 1")

	p := startProxy(t, append(limit, "--rate-limit-enforced")...)
	c, source := dial(t, p.address).connect(config), queue(nil)
	c.declare(source)
	c.publish(source.Address, "PublishOne", "is", "free")
	_, err := c.producer.Connect(c.ctx, config)
	expectStatus(t, err, codes.ResourceExhausted, "rate limit")
	expectStatus(t, c.open(source).end(), codes.ResourceExhausted, "rate limit")
	publish, err := c.producer.Publish(c.ctx)
	check(t, err)
	_, err = publish.Recv()
	expectStatus(t, err, codes.ResourceExhausted, "rate limit")
	dial(t, p.address).connect(config)
}

func TestTokensAndClientCertificates(t *testing.T) {
	t.Parallel()
	identity := testcert.New(t)
	p := startProxy(t, "--cert-file="+identity.CertFile, "--cert-key="+identity.KeyFile,
		"--client-ca-file="+identity.CertFile, "--token-file="+writeFile(t, "old\n\nnew\n"))
	anonymous := identity.Client()
	anonymous.Certificates = nil
	_, err := dial(t, p.address, grpc.WithTransportCredentials(credentials.NewTLS(anonymous))).probe()
	expectStatus(t, err, codes.Unavailable, "")

	certified := identity.Client()
	certified.Certificates, certified.NextProtos = append(certified.Certificates, identity.Certificate), nil
	c := dial(t, p.address, grpc.WithTransportCredentials(credentials.NewTLS(certified)))
	_, err = c.probe()
	check(t, err)
	_, err = c.producer.Connect(metadata.AppendToOutgoingContext(c.ctx, "authorization", "Bearer "), embeddedConfig(t))
	expectStatus(t, err, codes.Unauthenticated, "Bearer")
	expectStatus(t, c.open(queue(nil)).end(), codes.Unauthenticated, "Bearer")
	c.ctx = metadata.AppendToOutgoingContext(c.ctx, "authorization", "Bearer new")
	c.connect(embeddedConfig(t)).declare(queue(nil))

	web := &http.Client{Transport: &http.Transport{TLSClientConfig: certified, DisableKeepAlives: true}}
	for path, want := range map[string]int{"GET /metrics": http.StatusOK, "POST /admin/goaway": http.StatusNotFound} {
		method, path, _ := strings.Cut(path, " ")
		code, _ := fetch(t, web, method, "https://"+p.address+path, "Bearer new", "")
		expectEqual(t, "the reply for "+path, code, want)
	}
}

func TestConnectIsChecked(t *testing.T) {
	t.Parallel()
	config := natsConfig(t)
	unlisted := newLink(t, config.Port, nil)
	c := dial(t, startProxy(t, "--allowed-brokers=127.0.0.1:"+strconv.Itoa(int(config.Port))).address)
	for fragment, refused := range map[string]*arkepb.ConnectionConfiguration{
		"invalid provider": {Provider: "kafka"},
		"needs a host":     {Provider: "amqp091"},
		"without scheme":   {Provider: "nats", Host: "nats://127.0.0.1", Port: unlisted.port},
		"from 0 to 65535":  {Provider: "nats", Port: -1},
	} {
		_, err := c.producer.Connect(c.ctx, refused)
		expectStatus(t, err, codes.InvalidArgument, fragment)
	}
	for _, refused := range []*arkepb.ConnectionConfiguration{
		{Provider: "nats", Host: "127.0.0.1", Port: unlisted.port},
		{Provider: "amqp091", Host: "127.0.0.1", Port: config.Port, AdminPort: unlisted.port},
	} {
		_, err := c.producer.Connect(c.ctx, refused)
		expectStatus(t, err, codes.PermissionDenied, "allowed brokers")
	}
	expectEqual(t, "the connections to the unlisted port", unlisted.accepted.Load(), 0)
	c.connect(config)
}

// spanLog is an OTLP collector that keeps what it gets as JSON.
type spanLog struct {
	collector.UnimplementedTraceServiceServer
	logBuffer
}

func (l *spanLog) Export(_ context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	_, err := l.Write([]byte(protojson.Format(request)))
	return &collector.ExportTraceServiceResponse{}, err
}

func TestTracesCarryNoCredentials(t *testing.T) {
	onRemoteBrokers(t, func(t *testing.T, config *arkepb.ConnectionConfiguration) {
		spans, server := new(spanLog), grpc.NewServer()
		collector.RegisterTraceServiceServer(server, spans)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)

		p := startProxy(t, "--otel-sdk-disabled=false", "--otel-exporter-otlp-endpoint="+listener.Addr().String())
		c, source := dial(t, p.address), queue(nil)
		config.Credentials.Password += " is wrong"
		_, err = c.producer.Connect(c.ctx, config)
		expectStatus(t, err, codes.Unauthenticated, "")
		config.Credentials.Password = testPassword
		s := c.connect(config).subscribe(source)
		c.newStream("through the stream protocol")

		const trace, parent = "00-0af7651916cd43dd8448eb211c80319c-", "b7ad6b7169203331"
		c.publishMessage(&arkepb.Message{Address: source.Address, Headers: map[string]string{"traceparent": trace + parent + "-01", "tracestate": "a=b"}})
		headers := s.expect("").Headers
		if got := headers["traceparent"]; !strings.HasPrefix(got, trace) || strings.Contains(got, parent) || headers["tracestate"] != "a=b" {
			t.Errorf("want a new span of the same trace; the headers are %v", headers)
		}
		s.close()

		metrics := p.metrics(t)
		p.stop()
		for _, name := range []string{`"connect"`, `"subscribe"`, `"publish"`, `"deliver"`} {
			if !strings.Contains(spans.String(), name) {
				t.Errorf("no span is named %s", name)
			}
		}
		for what, text := range map[string]string{"log": p.log.String(), "metrics": metrics, "traces": spans.String()} {
			if strings.Contains(text, "s3cr") || strings.Contains(text, testUser) {
				t.Errorf("credentials reached the %s:\n%s", what, text)
			}
		}
	})
}
