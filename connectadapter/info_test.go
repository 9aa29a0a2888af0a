package connectadapter_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/connectadapter"
	"github.com/godwit/godwit/internal/demo/echopb"
)

// conformance/webdiff compares the adapter with connect-go. These tests cover what
// connect-go does not have: Twirp, gRPC's interceptors and grpc-go's own ends.

func oneMethod(s connect.Spec, handler connect.ServerFunc) *connect.Server {
	services := connect.NewServer()
	services.Register(connect.Method{Spec: s, Handler: handler})
	return services
}

func serveServices(t *testing.T, services *connect.Server, opts ...godwit.ServerOption) string {
	server, listener := godwit.NewServer(append(opts, godwit.Protocols(godwit.Connect, godwit.Twirp))...), listen(t)
	if err := connectadapter.Register(server, services); err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func dial(t *testing.T, address string, opts ...godwit.DialOption) *connect.Client {
	conn, err := godwit.NewClient(address, append(opts, godwit.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return connect.NewClient(connectadapter.NewTransport(conn))
}

func TestTwirpIsKnownWithoutItsVersionHeader(t *testing.T) {
	transport := new(http.Transport)
	defer transport.CloseIdleConnections()
	url := "http://" + serveServices(t, newServices()) + "/twirp" + specs[0].Procedure
	response, err := (&http.Client{Transport: transport}).Post(url, "application/json", strings.NewReader("{}"))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if got := response.Header.Get("Trailer-X-Via"); got != "twirp json" {
		t.Errorf("the handler saw %q", got)
	}
}

func TestNotModifiedStandsUnlessAnInterceptorReplacesIt(t *testing.T) {
	get := spec("Get", connect.StreamTypeUnary)
	services := oneMethod(get, func(context.Context, connect.Spec, connect.ServerStream) error {
		return connecthttp.NewNotModifiedError()
	})
	address := serveServices(t, services, godwit.UnaryInterceptor(
		func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			reply, err := next(ctx, request)
			if request.(*echopb.Message).GetText() == "replace" {
				return nil, status.Error(codes.Unknown, "not modified")
			}
			return reply, err
		}))
	client := dial(t, address, godwit.WithProtocol(godwit.Connect), godwit.WithHTTPGet())
	for text, want := range map[string]bool{"keep": true, "replace": false} {
		if _, err := call(t.Context(), client, get, text); err == nil || connecthttp.IsNotModifiedError(err) != want {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

// The adapter encodes a unary message early to measure it, and must not send those
// bytes once an interceptor has had the message.
func TestInterceptorsChangesToAUnaryMessageAreSent(t *testing.T) {
	address := serveServices(t, newServices(), godwit.UnaryInterceptor(
		func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			reply, err := next(ctx, request)
			reply.(*echopb.Message).Text += " server"
			return reply, err
		}))
	client := dial(t, address, godwit.WithUnaryInterceptor(
		func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			request.(*echopb.Message).Text += " client"
			return next(ctx, method, request, reply, cc, opts...)
		}))
	ctx, info := connect.NewClientContext(t.Context())
	if got, err := call(ctx, client, specs[0], "hi"); err != nil || got != "hi client server" {
		t.Errorf("got %q, %v", got, err)
	}
	const fieldPrefix = 2
	if info.SendStats.Size != fieldPrefix+len("hi client") || info.ReceiveStats.Size != fieldPrefix+len("hi client server") {
		t.Errorf("sent %v and received %v", info.SendStats, info.ReceiveStats)
	}
}

func TestRetriedAndHedgedCallsDescribeTheirLastAttempt(t *testing.T) {
	address := serveServices(t, oneMethod(specs[0], func(ctx context.Context, s connect.Spec, stream connect.ServerStream) error {
		info, _ := connect.CallInfoForServerContext(ctx)
		if !info.RequestHeader().Has("Grpc-Previous-Rpc-Attempts") {
			return connect.NewError(connect.CodeUnavailable, "try again")
		}
		return echo(ctx, s, stream)
	}))
	for _, policy := range []string{
		`"retryPolicy": {"maxAttempts": 2, "initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}`,
		`"hedgingPolicy": {"maxAttempts": 2, "hedgingDelay": "0s", "nonFatalStatusCodes": ["UNAVAILABLE"]}`,
	} {
		client := dial(t, address, godwit.WithProtocol(godwit.Connect), godwit.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], `+policy+`}]}`))
		ctx, info := connect.NewClientContext(t.Context())
		if got, err := call(ctx, client, specs[0], "hi"); err != nil || got != "hi" {
			t.Fatalf("%s: got %q, %v", policy, got, err)
		}
		exchange, _ := connecthttp.ClientInfoForContext(ctx)
		if exchange.ResponseStatus() != http.StatusOK || info.SendStats.Size != 4 || info.ReceiveStats.Size != 4 {
			t.Errorf("%s: status %d, sent %v, received %v", policy, exchange.ResponseStatus(), info.SendStats, info.ReceiveStats)
		}
	}
}

func TestAdapterWorksOnGRPCGosOwnEnds(t *testing.T) {
	server, listener := grpc.NewServer(), listen(t)
	if err := connectadapter.Register(server, newServices()); err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	address := listener.Addr().String()
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for _, s := range specs {
		ctx, info := connect.NewClientContext(t.Context())
		if got, err := call(ctx, connect.NewClient(connectadapter.NewTransport(conn)), s, "hi"); err != nil || got != "hi" {
			t.Fatalf("%s: got %q, %v", s.Procedure, got, err)
		}
		if via := info.ResponseTrailer().Get("X-Via"); via != "grpc proto" || info.Protocol != "grpc" || info.PeerAddr != address {
			t.Errorf("%s: the handler saw %q, and the caller %q at %q", s.Procedure, via, info.Protocol, info.PeerAddr)
		}
	}
}
