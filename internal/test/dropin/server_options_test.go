package dropin

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
	"github.com/godwit/godwit/internal/test/testcert"
)

func TestServerCredentialsAreKept(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		id := testcert.New(t)
		mutual, identified := id.Server(), id.Client()
		mutual.ClientAuth, mutual.ClientCAs = tls.RequireAndVerifyClientCert, id.Pool
		identified.Certificates = []tls.Certificate{id.Certificate}
		address := start(t, serve, newStock(grpc.Creds(credentials.NewTLS(mutual))))
		with := func(config *tls.Config) grpc.DialOption {
			return grpc.WithTransportCredentials(credentials.NewTLS(config))
		}
		fixture.OK(t, echo(fixture.Context(t), stockClient(t, address, with(identified))))
		wantCode(t, echo(fixture.Context(t), stockClient(t, address, with(id.Client()))), codes.Unavailable)
		wantCode(t, echo(fixture.Context(t), stockClient(t, address)), codes.Unavailable)
	})
}

func TestServerMessageLimitsAreKept(t *testing.T) {
	for name, option := range map[string]grpc.ServerOption{
		"MaxRecvMsgSize": grpc.MaxRecvMsgSize(100),
		"MaxSendMsgSize": grpc.MaxSendMsgSize(100),
		"MaxMsgSize":     grpc.MaxMsgSize(100), //nolint:staticcheck // Deprecated options must work.
	} {
		t.Run(name, func(t *testing.T) {
			onBothServers(t, func(t *testing.T, serve serveFunc) {
				conn := stockClient(t, start(t, serve, newStock(option)))
				fixture.OK(t, echoBytes(fixture.Context(t), conn, 98))
				wantCode(t, echoBytes(fixture.Context(t), conn, 99), codes.ResourceExhausted)
			})
		})
	}
}

func TestServerSettingsAreAnnounced(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		peer := h2test.Dial(t, start(t, serve, newStock(
			grpc.MaxConcurrentStreams(7), grpc.MaxHeaderListSize(9000), grpc.HeaderTableSize(8192),
			grpc.StaticStreamWindowSize(1<<20), grpc.StaticConnWindowSize(2<<20),
		)))
		for id, want := range map[http2.SettingID]uint32{
			http2.SettingMaxConcurrentStreams: 7, http2.SettingMaxHeaderListSize: 9000,
			http2.SettingHeaderTableSize: 8192, http2.SettingInitialWindowSize: 1 << 20,
		} {
			got, _ := peer.Setting(id)
			equal(t, id.String(), got, want)
		}
		peer.Ping()
		equal(t, "the connection's window", peer.Window(0), 2<<20)
	})
}

func TestServerDefaultsAreGRPCGos(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		address := start(t, serve, newStock())
		peer := h2test.Dial(t, address)
		if limit, set := peer.Setting(http2.SettingMaxConcurrentStreams); set && limit < math.MaxInt32 {
			t.Errorf("streams are limited to %d", limit)
		}
		peer.Open(1, unaryMethod)
		peer.Data(1, true, append(h2test.Envelope(0, nil), h2test.Envelope(0, nil)...))
		// Before version 1.84, grpc-go does not look for a second request.
		if first := peer.Next(1); first.End {
			equal(t, "the code for two requests", first.Get("grpc-status"), "13")
		}

		conn := stockClient(t, address)
		for name, value := range map[string]string{
			"large": strings.Repeat("x", 2<<20), "keep-alive": "1", "upgrade": "h2c", "content-length": "1",
		} {
			if err := echo(metadata.AppendToOutgoingContext(fixture.Context(t), name, value), conn); err != nil {
				t.Errorf("with the metadata %q: %v", name, err)
			}
		}
	})
}

func TestServerTimersAreKept(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		address := start(t, serve, newStock(
			grpc.ConnectionTimeout(time.Second),
			grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: 10 * time.Millisecond}),
		))
		silent := h2test.Connect(t, address)
		h2test.Dial(t, address).ExpectGoAway(http2.ErrCodeNo)
		silent.ExpectClose()
	})
}

func TestEnforcementPolicyIsKept(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		policy := keepalive.EnforcementPolicy{MinTime: time.Nanosecond, PermitWithoutStream: true}
		peer := h2test.Dial(t, start(t, serve, newStock(grpc.KeepaliveEnforcementPolicy(policy))))
		for range 10 {
			peer.Ping()
		}
		peer.Call(1, unaryMethod, nil)
		peer.ExpectReply(1, nil)
	})
}

func TestUnknownServiceHandlerIsKept(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		tr := make(trail, 1)
		s := grpc.NewServer(grpc.StreamInterceptor(tr.stream("intercepted")), grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			method, _ := grpc.MethodFromServerStream(stream)
			return status.Error(codes.Aborted, method)
		}))
		wantError(t, echo(fixture.Context(t), stockClient(t, start(t, serve, s))), "Aborted", unaryMethod)
		equal(t, "interceptors", tr.take(), "intercepted")
	})
}

type tapKey struct{}

func TestTapRunsBeforeEverythingElse(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		var events atomic.Int64
		conn := stockClient(t, start(t, serve, newStock(
			grpc.InTapHandle(func(ctx context.Context, info *tap.Info) (context.Context, error) {
				switch strings.Join(info.Header["tap"], "") {
				case "status":
					return nil, status.Error(codes.ResourceExhausted, info.FullMethodName)
				case "plain":
					return nil, errors.New("no")
				}
				return context.WithValue(ctx, tapKey{}, "tapped"), nil
			}),
			grpc.StatsHandler(&hooks{rpc: func(stats.RPCStats) { events.Add(1) }}),
			grpc.UnaryInterceptor(before(func(ctx context.Context) error {
				return status.Errorf(codes.Aborted, "%v", ctx.Value(tapKey{}))
			})),
		)))
		wantError(t, echo(metadata.AppendToOutgoingContext(fixture.Context(t), "tap", "status"), conn), "ResourceExhausted", unaryMethod)
		wantCode(t, echo(metadata.AppendToOutgoingContext(fixture.Context(t), "tap", "plain"), conn), codes.PermissionDenied)
		equal(t, "events of refused calls", events.Load(), 0)
		wantError(t, echo(fixture.Context(t), conn), "tapped")
	})
}

func TestATapsTimeoutEndsAReceive(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		peer := h2test.Dial(t, start(t, serve, newStock(grpc.InTapHandle(func(ctx context.Context, _ *tap.Info) (context.Context, error) {
			ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
			t.Cleanup(cancel)
			return ctx, nil
		}))))
		peer.Open(1, "/godwit.echo.v1.Echo/Bidi")
		peer.ExpectStatus(1, codes.DeadlineExceeded)
	})
}

// A countingCodec is protobuf, in both of grpc-go's older interfaces.
type countingCodec struct{ uses atomic.Int64 }

func (*countingCodec) Name() string   { return "proto" }
func (*countingCodec) String() string { return "proto" }

func (c *countingCodec) Marshal(message any) ([]byte, error) {
	c.uses.Add(1)
	return proto.Marshal(message.(proto.Message))
}

func (c *countingCodec) Unmarshal(data []byte, message any) error {
	c.uses.Add(1)
	return proto.Unmarshal(data, message.(proto.Message))
}

func TestServerCodecsAreKept(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		codec := new(countingCodec)
		for _, option := range []grpc.ServerOption{grpc.ForceServerCodec(codec), grpc.CustomCodec(codec)} { //nolint:staticcheck // Deprecated options must work.
			fixture.OK(t, echo(fixture.Context(t), stockClient(t, start(t, serve, newStock(option)))))
			equal(t, "uses", codec.uses.Swap(0), 2)
		}
	})
}

// A prefixer is a deprecated compressor and decompressor, which nobody has registered.
type prefixer struct{ uses *atomic.Int64 }

type unprefixer prefixer

func (prefixer) Type() string   { return "prefixed" }
func (unprefixer) Type() string { return "prefixed" }

func (p prefixer) Do(w io.Writer, plain []byte) error {
	p.uses.Add(1)
	_, err := w.Write(append([]byte{0xff}, plain...))
	return err
}

func (u unprefixer) Do(r io.Reader) ([]byte, error) {
	u.uses.Add(1)
	data, err := io.ReadAll(r)
	return data[1:], err
}

//nolint:staticcheck // Deprecated options must work.
func TestDeprecatedCompressorsWork(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		onBothClients(t, func(t *testing.T, dial dialFunc) {
			uses := new(atomic.Int64)
			address := start(t, serve, newStock(grpc.RPCCompressor(prefixer{uses}), grpc.RPCDecompressor(unprefixer{uses})))
			conn := connect(t, dial, address, grpc.WithCompressor(prefixer{uses}), grpc.WithDecompressor(unprefixer{uses}))
			fixture.OK(t, echo(fixture.Context(t), conn))
			equal(t, "uses in a unary call", uses.Swap(0), 4)
			fixture.OK(t, echoStream(fixture.Context(t), conn))
			equal(t, "uses in a stream", uses.Swap(0), 4)

			address = start(t, serve, newStock(grpc.RPCDecompressor(grpc.NewGZIPDecompressor()), grpc.MaxRecvMsgSize(1000)))
			conn = connect(t, dial, address, grpc.WithCompressor(grpc.NewGZIPCompressor()))
			fixture.OK(t, echoBytes(fixture.Context(t), conn, 900))
			wantCode(t, echoBytes(fixture.Context(t), conn, 100_000), codes.ResourceExhausted)
		})
	})
}
