package dropin

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	estats "google.golang.org/grpc/experimental/stats"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
	"github.com/godwit/godwit/internal/test/testcert"
)

func withMetadataOf(ctx context.Context, size int) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "large", strings.Repeat("x", size))
}

// A bearer is per-call credentials.
type bearer struct {
	name   string
	secure bool
	asked  func(context.Context)
}

func (k bearer) RequireTransportSecurity() bool { return k.secure }

func (k bearer) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	if k.asked != nil {
		k.asked(ctx)
	}
	return map[string]string{k.name: "good"}, nil
}

type bundle struct {
	credentials.Bundle
	transport credentials.TransportCredentials
}

func (b bundle) TransportCredentials() credentials.TransportCredentials { return b.transport }
func (bundle) PerRPCCredentials() credentials.PerRPCCredentials {
	return bearer{name: "bundled", secure: true}
}

// spyOnMetadata returns a server's option, and the metadata of each unary call that it sees.
func spyOnMetadata() (grpc.ServerOption, chan metadata.MD) {
	seen := make(chan metadata.MD, 8)
	return grpc.UnaryInterceptor(before(func(ctx context.Context) error {
		md, _ := metadata.FromIncomingContext(ctx)
		seen <- md
		return nil
	})), seen
}

func TestClientIdentityIsKept(t *testing.T) {
	onBothClients(t, func(t *testing.T, dial dialFunc) {
		id := testcert.New(t)
		spy, seen := spyOnMetadata()
		target := stockTarget(t, spy, grpc.Creds(credentials.NewTLS(id.Server())))
		conn := connect(t, dial, target, grpc.WithTransportCredentials(nil),
			grpc.WithCredentialsBundle(bundle{transport: credentials.NewTLS(id.Client())}),
			grpc.WithPerRPCCredentials(bearer{name: "own", secure: true}),
			grpc.WithAuthority("localhost"), grpc.WithUserAgent("shop/1"))
		fixture.OK(t, echo(fixture.Context(t), conn))
		md := <-seen
		for name, want := range map[string]string{
			"bundled": "good", "own": "good", ":authority": "localhost", "user-agent": "shop/1 grpc-go/" + grpc.Version,
		} {
			equal(t, name, strings.Join(md[name], ","), want)
		}
		distrusting := grpc.WithTransportCredentials(credentials.NewTLS(testcert.New(t).Client()))
		wantError(t, echo(fixture.Context(t), connect(t, dial, target, distrusting)), "authentication handshake failed")
	})
}

func TestClientInterceptorsAndDefaultsAreKept(t *testing.T) {
	onBothClients(t, func(t *testing.T, dial dialFunc) {
		tr := make(trail, 8)
		var conn *grpc.ClientConn
		unary := func(name string) grpc.UnaryClientInterceptor {
			return func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
				tr <- name
				equal(t, "the interceptor's connection", cc, conn)
				equal(t, "options: the default and the stub's", len(options), 2)
				return invoke(ctx, method, request, reply, cc, options...)
			}
		}
		stream := func(name string) grpc.StreamClientInterceptor {
			return func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
				tr <- name
				return open(ctx, desc, cc, method, options...)
			}
		}
		conn = connect(t, dial, stockTarget(t), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(100)),
			grpc.WithChainUnaryInterceptor(unary("u2"), unary("u3")), grpc.WithUnaryInterceptor(unary("u1")),
			grpc.WithChainStreamInterceptor(stream("s2")), grpc.WithStreamInterceptor(stream("s1")))
		wantCode(t, echoBytes(fixture.Context(t), conn, 200), codes.ResourceExhausted)
		equal(t, "unary", tr.take(), "u1 u2 u3")
		fixture.OK(t, echoStream(fixture.Context(t), conn))
		equal(t, "stream", tr.take(), "s1 s2")
	})
}

//nolint:staticcheck // Deprecated options must work.
func TestDeprecatedCallDefaultsWork(t *testing.T) {
	onBothClients(t, func(t *testing.T, dial dialFunc) {
		codec := new(countingCodec)
		conn := connect(t, dial, stockTarget(t), grpc.WithCodec(codec), grpc.WithMaxMsgSize(100))
		fixture.OK(t, echo(fixture.Context(t), conn))
		equal(t, "uses of the codec", codec.uses.Load(), 2)
		wantCode(t, echoBytes(fixture.Context(t), conn, 200), codes.ResourceExhausted)
	})
}

func TestClientSettingsAreAnnounced(t *testing.T) {
	onBothClients(t, func(t *testing.T, dial dialFunc) {
		l := fixture.Listen(t)
		defer l.Close()
		connect(t, dial, "passthrough:///"+l.Addr().String(), grpc.WithStaticStreamWindowSize(1<<20), grpc.WithMaxHeaderListSize(9000)).Connect()
		socket, err := l.Accept()
		fixture.OK(t, err)
		defer socket.Close()
		fixture.OK(t, socket.SetDeadline(time.Now().Add(h2test.Patience)))
		_, err = socket.Read(make([]byte, len(http2.ClientPreface)))
		fixture.OK(t, err)
		frame, err := http2.NewFramer(socket, socket).ReadFrame()
		fixture.OK(t, err)
		for id, want := range map[http2.SettingID]uint32{http2.SettingInitialWindowSize: 1 << 20, http2.SettingMaxHeaderListSize: 9000} {
			got, _ := frame.(*http2.SettingsFrame).Value(id)
			equal(t, id.String(), got, want)
		}
	})
}

func TestClientDefaultsAreGRPCGos(t *testing.T) {
	onBothClients(t, func(t *testing.T, dial dialFunc) {
		large := grpc.UnaryInterceptor(before(func(ctx context.Context) error {
			return grpc.SetHeader(ctx, metadata.Pairs("large", strings.Repeat("x", 2<<20)))
		}))
		fixture.OK(t, echo(fixture.Context(t), connect(t, dial, stockTarget(t, large))))

		mute := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return nil }))
		wantCode(t, echo(fixture.Context(t), connect(t, dial, start(t, (*grpc.Server).Serve, mute))), codes.Internal)
	})
}

func TestServiceConfigsAreReadAsGRPCGoReadsThem(t *testing.T) {
	method := func(body string) string { return `{"methodConfig":[{"name":[{}],` + body + `}]}` }
	retry := method(`"retryPolicy":{"maxAttempts":9,"initialBackoff":"0.001s","maxBackoff":"00.001s","backoffMultiplier":1,"retryableStatusCodes":["UNAVAILABLE"]}`)
	for name, c := range map[string]struct {
		config   string
		option   grpc.DialOption
		attempts int64
	}{
		"retries":             {retry, grpc.EmptyDialOption{}, 5},
		"WithMaxCallAttempts": {retry, grpc.WithMaxCallAttempts(7), 7},
		"WithDisableRetry":    {retry, grpc.WithDisableRetry(), 1},
		"hedging":             {method(`"hedgingPolicy":{"maxAttempts":3,"nonFatalStatusCodes":["UNAVAILABLE"]}`), grpc.EmptyDialOption{}, 1},
		"malformed hedging":   {method(`"hedgingPolicy":7`), grpc.EmptyDialOption{}, 1},
		"unknown policy":      {`{"loadBalancingPolicy":"unheard_of"}`, grpc.EmptyDialOption{}, 1},
		"bad throttling":      {`{"retryThrottling":{"maxTokens":0}}`, grpc.EmptyDialOption{}, 1},
		"nameless entry":      {`{"methodConfig":[{"retryPolicy":{}}]}`, grpc.EmptyDialOption{}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			onBothClients(t, func(t *testing.T, dial dialFunc) {
				var attempts atomic.Int64
				target := stockTarget(t, grpc.UnaryInterceptor(before(func(context.Context) error {
					attempts.Add(1)
					return status.Error(codes.Unavailable, "busy")
				})))
				wantError(t, echo(fixture.Context(t), connect(t, dial, target, grpc.WithDefaultServiceConfig(c.config), c.option)), "busy")
				equal(t, "attempts", attempts.Load(), c.attempts)
			})
		})
	}
}

func TestGetMethodConfig(t *testing.T) {
	onBothClients(t, func(t *testing.T, dial dialFunc) {
		conn := connect(t, dial, stockTarget(t), grpc.WithDefaultServiceConfig(`{"methodConfig":[{"name":[{}],"timeout":"60s"}]}`))
		fixture.OK(t, echo(fixture.Context(t), conn))
		equal(t, "the timeout", *conn.GetMethodConfig(unaryMethod).Timeout, time.Minute)
	})
}

// An oddCompressor is gzip under a name that Godwit cannot guess.
type oddCompressor struct{ encoding.Compressor }

func (oddCompressor) Name() string { return "odd" }

func init() { encoding.RegisterCompressor(oddCompressor{encoding.GetCompressor("gzip")}) }

func TestEveryRegisteredCompressorIsAccepted(t *testing.T) {
	onEveryClient(t, func(t *testing.T, open opener) {
		odd := grpc.UnaryInterceptor(before(func(ctx context.Context) error { return grpc.SetSendCompressor(ctx, "odd") }))
		fixture.OK(t, echo(fixture.Context(t), open(t, stockTarget(t, odd), clientSetup{})))
	})
}

func TestAStreamsContextStopsRetries(t *testing.T) {
	const retry = `{"methodConfig":[{"name":[{}],"retryPolicy":{"maxAttempts":3,"initialBackoff":"0.001s","maxBackoff":"0.001s","backoffMultiplier":1,"retryableStatusCodes":[14]}}]}`
	onBothClients(t, func(t *testing.T, dial dialFunc) {
		var attempts atomic.Int64
		busy := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
			attempts.Add(1)
			return status.Error(codes.Unavailable, "busy")
		}))
		conn := connect(t, dial, start(t, (*grpc.Server).Serve, busy), grpc.WithDefaultServiceConfig(retry))
		stream, err := echopb.NewEchoClient(conn).Bidi(fixture.Context(t))
		fixture.OK(t, err)
		stream.Context()
		_, err = stream.Recv()
		wantCode(t, err, codes.Unavailable)
		equal(t, "attempts", attempts.Load(), 1)
	})
}

// A recorder is a stats handler that sums the metrics of subchannels, by name and labels.
type recorder struct {
	hooks
	estats.UnimplementedMetricsRecorder
	mu   sync.Mutex
	sums map[string]int64
}

func (r *recorder) add(name string, n int64, labels []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if short, ok := strings.CutPrefix(name, "grpc.subchannel."); ok {
		r.sums[short+" "+labels[0]] += n
	}
}

func (r *recorder) RecordInt64Count(handle *estats.Int64CountHandle, n int64, labels ...string) {
	r.add(handle.Name, n, labels)
}

func (r *recorder) RecordInt64UpDownCount(handle *estats.Int64UpDownCountHandle, n int64, labels ...string) {
	r.add(handle.Name, n, labels)
}

func TestSubchannelMetricsAreRecorded(t *testing.T) {
	onGodwitsClients(t, func(t *testing.T, open opener) {
		r := &recorder{sums: map[string]int64{}}
		conn := open(t, "test:///echo", clientSetup{stats: r, resolver: resolving("test", deadAddress(t), start(t, (*grpc.Server).Serve, newStock()))})
		fixture.OK(t, echo(fixture.Context(t), conn))
		r.mu.Lock()
		equal(t, "open connections", r.sums["open_connections test:///echo"], 1)
		r.mu.Unlock()
		fixture.OK(t, conn.Close())
		for name, want := range map[string]int64{"connection_attempts_failed": 1, "connection_attempts_succeeded": 1, "disconnections": 1, "open_connections": 0} {
			equal(t, name, r.sums[name+" test:///echo"], want)
		}
	})
}
