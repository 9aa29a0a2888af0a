package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/testcert"
)

// allKinds makes a call of each kind with messages of a size.
func allKinds(t *testing.T, echo echopb.EchoClient, size int, opts ...grpc.CallOption) {
	t.Helper()
	ctx := fixture.Context(t)
	request := &echopb.Message{Payload: bytes.Repeat([]byte("godwit!"), size/7), Count: 3}
	same := func(reply *echopb.Message, err error) {
		t.Helper()
		fixture.OK(t, err)
		if !bytes.Equal(reply.GetPayload(), request.GetPayload()) || reply.GetCount() != 3 {
			t.Fatalf("the reply has %d bytes and count %d", len(reply.GetPayload()), reply.GetCount())
		}
	}
	same(echo.Unary(ctx, request, opts...))

	down, err := echo.ServerStream(ctx, request, opts...)
	fixture.OK(t, err)
	up, err := echo.ClientStream(ctx, opts...)
	fixture.OK(t, err)
	both, err := echo.Bidi(ctx, opts...)
	fixture.OK(t, err)
	for range 3 {
		same(down.Recv())
		fixture.OK(t, up.Send(request))
		fixture.OK(t, both.Send(request))
		same(both.Recv())
	}
	same(up.CloseAndRecv())
	fixture.OK(t, both.CloseSend())
	_, err = down.Recv()
	fixture.Equal(t, "end of the server stream", err, io.EOF)
	_, err = both.Recv()
	fixture.Equal(t, "end of the bidi stream", err, io.EOF)
}

func TestClientCallKinds(t *testing.T) {
	backend := fixture.StartBackend(t, nil)
	_, echo := fixture.Dial(t, backend.Address)
	for _, size := range []int{0, 100, 70_000, 1 << 20} {
		allKinds(t, echo, size)
	}
	allKinds(t, echo, 70_000, grpc.UseCompressor("gzip"))
	fixture.Equal(t, "connections", backend.Accepted.Load(), 1)
}

func TestNilOptionsDoNothing(t *testing.T) {
	_, address := fixture.StartAt(t, "127.0.0.1:0", nil, nil)
	_, echo := fixture.Dial(t, address, nil, nil)
	fixture.OK(t, fixture.Echo(fixture.Context(t), echo))
}

func TestClientRejectsBadConfiguration(t *testing.T) {
	const target = "127.0.0.1:1" // NewClient does no I/O
	config := godwit.WithDefaultServiceConfig
	for _, c := range []struct {
		target string
		opt    godwit.DialOption
		want   string
	}{
		{"", nil, "missing address"},
		{"localhost:", nil, "missing port"},
		{"localhost:99999", nil, `port "99999"`},
		{"a:b:c:d", nil, "too many colons"},
		{"two words:80", nil, "not a host name"},
		{"dns://example.test:443", nil, "write dns:///example.test:443"},
		{"https://example.test", nil, "without https://"},
		{"consul://agent/echo", nil, `scheme "consul"`},
		{"xds:///echo", nil, "xDS is not supported"},
		{"unix://relative/socket", nil, "unix:///absolute/path"},
		{"passthrough:///", nil, "missing address"},
		{target, godwit.WithTransportCredentials(nil), "no transport security"},
		{target, godwit.WithPerRPCCredentials(token{secure: true}), "require transport level security"},
		{target, config(`{`), "service config is invalid"},
		{target, config(`{"loadBalancingConfig":[{"fastest":{}}]}`), `"fastest"`},
		{target, godwit.WithHTTP1(), "gRPC needs HTTP/2"},
		{target, godwit.WithTwirpPrefix("/rpc"), "WithProtocol(Twirp)"},
		{target, godwit.WithHTTPGet(), "WithProtocol(Connect)"},
		{target, godwit.WithProtocol(99), "Protocol(99)"},
		{target, godwit.WithProtocol(godwit.REST), "only servers speak REST"},
		{target, godwit.WithTLSConfig(nil), "give one of them"},
		{target, godwit.WithUserAgent("a\r\nb"), "control character"},
		{target, godwit.WithMaxConnectionsPerAddress(0), "less than 1"},
		{target, godwit.WithResolveInterval(0), "not positive"},
		{target, godwit.WithDefaultCallOptions(nil), "not supported"},
	} {
		if _, err := godwit.NewClient(c.target, fixture.Plaintext, c.opt); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.target, err, c.want)
		}
	}
	_, err := godwit.NewClient(target, fixture.Plaintext, godwit.WithProtocol(godwit.Connect), godwit.WithHTTP1(),
		godwit.WithKeepaliveParams(keepalive.ClientParameters{}))
	fixture.WantStatus(t, err, codes.Unknown, "need HTTP/2")
	_, err = godwit.NewClient(target, fixture.Plaintext, godwit.WithProtocol(godwit.Lean), godwit.WithHTTP1())
	fixture.WantStatus(t, err, codes.Unknown, "Lean")
}

// heads returns a hook that keeps the metadata of the latest call.
func heads() (fixture.Hook, func(name string) string) {
	var latest atomic.Pointer[metadata.MD]
	hook := func(ctx context.Context, _ int64) error {
		md, _ := metadata.FromIncomingContext(ctx)
		latest.Store(&md)
		return nil
	}
	return hook, func(name string) string { return strings.Join(latest.Load().Get(name), "|") }
}

func TestClientTargets(t *testing.T) {
	hook, seen := heads()
	address := fixture.StartBackend(t, hook).Address
	path := filepath.Join(t.TempDir(), "s")
	socket, err := net.Listen("unix", path)
	fixture.OK(t, err)
	fixture.NewBackend(hook).Start(t, socket)
	for target, authority := range map[string]string{
		address: address, "dns:///" + address: address, "dns:" + address: address, "passthrough:///" + address: address,
		"unix:" + path: "localhost", "unix://" + path: "localhost", "passthrough:///unix://" + path: "unix:" + strings.ReplaceAll("//"+path, "/", "%2F"),
	} {
		cc, echo := fixture.Dial(t, target)
		fixture.OK(t, fixture.Echo(fixture.Context(t), echo))
		fixture.Equal(t, "authority of "+target, seen(":authority"), authority)
		fixture.Equal(t, "target", cc.Target(), target)
	}

	_, echo := fixture.Dial(t, "passthrough:///anywhere", godwit.WithAuthority("echo.test"), godwit.WithUserAgent("app/1"),
		godwit.WithContextDialer(func(ctx context.Context, name string) (net.Conn, error) {
			if name != "anywhere" {
				return nil, fmt.Errorf("asked to dial %q", name)
			}
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}))
	fixture.OK(t, fixture.Echo(fixture.Context(t), echo))
	fixture.Equal(t, "authority", seen(":authority"), "echo.test")
	fixture.Equal(t, "user agent", seen("user-agent"), "app/1 grpc-go-godwit")
}

type token struct {
	secure bool
	err    error
}

func (c token) RequireTransportSecurity() bool { return c.secure }

func (c token) GetRequestMetadata(ctx context.Context, uri ...string) (map[string]string, error) {
	info, _ := credentials.RequestInfoFromContext(ctx)
	return map[string]string{"Authorization": uri[0] + " " + info.Method + " " + info.AuthInfo.AuthType()}, c.err
}

func TestClientCredentials(t *testing.T) {
	ctx, id := fixture.Context(t), testcert.New(t)
	hook, seen := heads()
	address := fixture.StartBackend(t, hook, grpc.Creds(credentials.NewTLS(id.Server()))).Address
	for _, secure := range []godwit.DialOption{godwit.WithTransportCredentials(credentials.NewTLS(id.Client())), godwit.WithTLSConfig(id.Client())} {
		_, echo := fixture.Open(t, address, secure, godwit.WithPerRPCCredentials(token{secure: true}))
		var server peer.Peer
		fixture.OK(t, fixture.Echo(ctx, echo, grpc.Peer(&server), grpc.CallAuthority("localhost")))
		fixture.Equal(t, "token", seen("authorization"), "https://localhost/godwit.echo.v1.Echo /godwit.echo.v1.Echo/Unary tls")
		fixture.Equal(t, "peer", server.Addr.String()+" "+server.AuthInfo.AuthType(), address+" tls")
		fixture.WantStatus(t, fixture.Echo(ctx, echo, grpc.CallAuthority("other.test")), codes.Unavailable, "failed to validate authority")
	}
	_, echo := fixture.Open(t, address, godwit.WithTLSConfig(testcert.New(t).Client()))
	fixture.WantStatus(t, fixture.Echo(ctx, echo), codes.Unavailable, "authentication handshake failed")

	plain := fixture.StartBackend(t, nil)
	_, echo = fixture.Dial(t, plain.Address)
	fixture.WantStatus(t, fixture.Echo(ctx, echo, grpc.PerRPCCredentials(token{secure: true})), codes.Unauthenticated, "insecure connection")
	fixture.WantStatus(t, fixture.Echo(ctx, echo, grpc.PerRPCCredentials(token{err: status.Error(codes.NotFound, "x")})), codes.Internal, "illegal status")
	_, echo = fixture.Dial(t, plain.Address, godwit.WithPerRPCCredentials(token{err: errors.New("expired")}))
	fixture.WantStatus(t, fixture.Echo(ctx, echo), codes.Unauthenticated, "expired")
	fixture.Equal(t, "calls that reached the server", plain.Calls.Load(), 0)
}

type testBundle struct {
	credentials.Bundle
	transport credentials.TransportCredentials
}

func (b testBundle) TransportCredentials() credentials.TransportCredentials { return b.transport }
func (testBundle) PerRPCCredentials() credentials.PerRPCCredentials {
	return token{secure: true}
}

func TestClientCredentialsBundle(t *testing.T) {
	id := testcert.New(t)
	hook, seen := heads()
	address := fixture.StartBackend(t, hook, grpc.Creds(credentials.NewTLS(id.Server()))).Address
	bundle := godwit.WithCredentialsBundle(testBundle{transport: credentials.NewTLS(id.Client())})
	_, echo := fixture.Open(t, address, bundle)
	fixture.OK(t, fixture.Echo(fixture.Context(t), echo))
	fixture.Equal(t, "token", seen("authorization"), "https://"+address+"/godwit.echo.v1.Echo /godwit.echo.v1.Echo/Unary tls")

	_, err := godwit.NewClient(address, bundle, fixture.Plaintext)
	fixture.WantStatus(t, err, codes.Unknown, "may not be used with")
	_, echo = fixture.Open(t, fixture.StartBackend(t, nil).Address, godwit.WithCredentialsBundle(testBundle{transport: insecure.NewCredentials()}))
	fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo), codes.Unavailable, "insecure connection")
}

func TestClientFixesItsWindows(t *testing.T) {
	const stream, conn = 1 << 17, 1 << 22
	cc, echo := fixture.Dial(t, fixture.StartBackend(t, nil).Address, godwit.WithInitialWindowSize(stream), godwit.WithInitialConnWindowSize(conn))
	allKinds(t, echo, 1<<18)
	if now := cc.Snapshot().Connections[0]; now.StreamWindow != stream || now.RecvWindow <= conn/4 || now.RecvWindow > conn {
		t.Errorf("the connection is %+v", now)
	}
}

type (
	clientMarker  struct{ grpc.EmptyCallOption }
	clientWrapper struct{ grpc.CallOption }
)

func TestClientCallOptions(t *testing.T) {
	ctx := fixture.Context(t)
	hook, seen := heads()
	_, echo := fixture.Dial(t, fixture.StartBackend(t, hook).Address, godwit.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(2)))
	roomy := grpc.MaxCallRecvMsgSize(100)
	fixture.WantStatus(t, fixture.Echo(ctx, echo), codes.ResourceExhausted, "larger than max (7 vs. 2)")
	fixture.OK(t, fixture.Echo(ctx, echo, roomy, clientMarker{}, &clientMarker{}))
	fixture.OK(t, fixture.Echo(ctx, echo, clientWrapper{roomy}))
	fixture.OK(t, fixture.Echo(ctx, echo, &grpc.MaxRecvMsgSizeCallOption{MaxRecvMsgSize: 100}))
	fixture.WantStatus(t, fixture.Echo(ctx, echo, clientWrapper{}), codes.Internal, "is not supported")
	fixture.WantStatus(t, fixture.Echo(ctx, echo, grpc.MaxCallSendMsgSize(2)), codes.ResourceExhausted, "trying to send")
	fixture.WantStatus(t, fixture.Echo(ctx, echo, grpc.UseCompressor("zip")), codes.Internal, `"zip"`)
	fixture.WantStatus(t, fixture.Echo(ctx, echo, grpc.CallContentSubtype("xml")), codes.Internal, "xml")
	fixture.WantStatus(t, fixture.Echo(ctx, echo, experimental.AcceptCompressors("zip")), codes.InvalidArgument, `"zip"`)
	var finished error
	_ = fixture.Echo(ctx, echo, clientWrapper{}, grpc.OnFinish(func(err error) { finished = err }))
	fixture.WantStatus(t, finished, codes.Internal, "is not supported")
	fixture.OK(t, fixture.Echo(ctx, echo, roomy, experimental.AcceptCompressors("gzip", "identity", "gzip")))
	fixture.Equal(t, "accepted compressors", seen("grpc-accept-encoding"), "gzip")
}

func TestHandlerSeesTheClientsCompressors(t *testing.T) {
	_, address := fixture.StartAt(t, "127.0.0.1:0", godwit.UnaryInterceptor(
		func(ctx context.Context, _ any, _ *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
			names, err := godwit.ClientSupportedCompressors(ctx)
			return nil, status.Errorf(codes.Aborted, "%v %v", names, err)
		}))
	_, echo := fixture.Dial(t, address)
	fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo, experimental.AcceptCompressors("gzip")), codes.Aborted, "[gzip] <nil>")
	_, err := godwit.ClientSupportedCompressors(t.Context())
	fixture.WantStatus(t, err, codes.Unknown, "ClientSupportedCompressors")
}

func TestClientInterceptors(t *testing.T) {
	var order []string
	named := func(name string) grpc.UnaryClientInterceptor {
		return func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			order = append(order, fmt.Sprint(name, len(opts)))
			return next(ctx, method, request, reply, cc, opts...)
		}
	}
	backend := fixture.StartBackend(t, nil)
	_, echo := fixture.Dial(t, backend.Address,
		godwit.WithChainUnaryInterceptor(named("b"), named("c")), godwit.WithUnaryInterceptor(named("a")),
		godwit.WithDefaultCallOptions(grpc.WaitForReady(true)),
		godwit.WithStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			order = append(order, "first")
			return next(ctx, desc, cc, method, opts...)
		}),
		godwit.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			order = append(order, cc.CanonicalTarget())
			// As an interceptor that fetches a token would.
			if err := fixture.Echo(ctx, echopb.NewEchoClient(cc)); err != nil {
				return nil, err
			}
			return next(ctx, desc, cc, method, opts...)
		}))
	_, err := echo.Bidi(fixture.Context(t))
	fixture.OK(t, err)
	fixture.Equal(t, "order", strings.Join(order, " "), "first dns:///"+backend.Address+" a2 b2 c2")
	fixture.Equal(t, "connections", backend.Accepted.Load(), 1)
}

func TestClientCloseEndsEverything(t *testing.T) {
	others := goleak.IgnoreCurrent()
	backend := fixture.StartBackend(t, func(ctx context.Context, _ int64) error {
		<-ctx.Done()
		return ctx.Err()
	})
	cc, echo := fixture.Dial(t, backend.Address, godwit.WithUnaryInterceptor(
		func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			return next(ctx, method, request, reply, cc, opts...)
		}))
	waiting, unreachable := fixture.Dial(t, fixture.DeadAddress(t))
	ended := make(chan error, 3)
	finish := grpc.OnFinish(func(err error) { ended <- err })
	_, err := echo.Bidi(context.Background(), finish) // and never read
	fixture.OK(t, err)
	var calls sync.WaitGroup
	calls.Go(func() { _ = fixture.Echo(context.Background(), echo, finish) })
	calls.Go(func() { _ = fixture.Echo(context.Background(), unreachable, finish, grpc.WaitForReady(true)) })
	fixture.Until(t, "the calls", func() bool { return backend.Calls.Load() == 2 && waiting.GetState() == connectivity.TransientFailure })

	fixture.OK(t, errors.Join(cc.Close(), waiting.Close()))
	for range 3 {
		fixture.WantStatus(t, <-ended, codes.Canceled, "connection is closing")
	}
	calls.Wait()
	fixture.Equal(t, "state", cc.GetState(), connectivity.Shutdown)
	fixture.WantStatus(t, fixture.Echo(context.Background(), echo), codes.Canceled, "connection is closing")
	fixture.WantStatus(t, cc.Close(), codes.Canceled, "connection is closing")
	backend.Stop()
	goleak.VerifyNone(t, others, goleak.IgnoreAnyFunction("github.com/godwit/godwit/internal/test/fixture.DeadAddress.func1"))
}

func TestClientCloseLeavesAStuckDialerBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		unstuck := make(chan struct{})
		cc, _ := fixture.Dial(t, "passthrough:///echo", godwit.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			<-unstuck
			return near, nil
		}))
		cc.Connect()
		synctest.Wait()
		fixture.OK(t, cc.Close())
		close(unstuck)
		_, err := far.Read(make([]byte, 1))
		fixture.Equal(t, "the late socket", err, io.EOF)
	})
}

func TestClientCancellationReachesTheServer(t *testing.T) {
	causes := make(chan error, 1)
	backend := fixture.StartBackend(t, func(ctx context.Context, _ int64) error {
		<-ctx.Done()
		causes <- ctx.Err()
		return ctx.Err()
	})
	_, echo := fixture.Dial(t, backend.Address)
	ctx, cancel := context.WithCancel(fixture.Context(t))
	stream, err := echo.Bidi(ctx)
	fixture.OK(t, err)
	fixture.Until(t, "the handler", func() bool { return backend.Calls.Load() == 1 })
	cancel() // with nobody in Recv
	fixture.Equal(t, "the handler's context", <-causes, context.Canceled)
	<-stream.Context().Done()
	fixture.Equal(t, "Send", stream.Send(new(echopb.Message)), io.EOF)
	_, err = stream.Recv()
	fixture.WantStatus(t, err, codes.Canceled, "")

	ctx, cancel = context.WithTimeout(context.Background(), 20*time.Millisecond)
	defer cancel()
	fixture.WantStatus(t, fixture.Echo(ctx, echo), codes.DeadlineExceeded, "")
}
