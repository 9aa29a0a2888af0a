package conformance_test

import (
	"context"
	"fmt"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/interop"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/testcert"
)

// The interop cases report failure with grpclog's Fatal, which would end the
// process. interopLogger makes it end the one case.
type interopLogger struct{ grpclog.LoggerV2 }

type interopFailure string

func (interopLogger) Fatal(args ...any)   { panic(interopFailure(fmt.Sprint(args...))) }
func (interopLogger) Fatalln(args ...any) { panic(interopFailure(fmt.Sprint(args...))) }
func (interopLogger) Fatalf(format string, args ...any) {
	panic(interopFailure(fmt.Sprintf(format, args...)))
}

func TestInteropServer(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, serverCreds, clientCreds credentials.TransportCredentials) {
		address := serveInterop(t, godwit.NewServer(godwit.Creds(serverCreds)))
		runInterop(t, func(t *testing.T) client { return dialStock(t, address, clientCreds) })
	})
}

func TestInteropClient(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, serverCreds, clientCreds credentials.TransportCredentials) {
		address := serveInterop(t, grpc.NewServer(grpc.Creds(serverCreds)))
		runInterop(t, func(t *testing.T) client { return dialGodwit()(t, address, clientCreds) })
	})
}

func TestInteropLean(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, serverCreds, clientCreds credentials.TransportCredentials) {
		address := serveInterop(t, godwit.NewServer(godwit.Creds(serverCreds), godwit.Protocols(godwit.Lean)))
		runInterop(t, func(t *testing.T) client { return dialLean(t, address, clientCreds) })
	})
}

func TestInteropServe(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, serverCreds, clientCreds credentials.TransportCredentials) {
		address := serveInterop(t, newDropInServer(t, grpc.Creds(serverCreds)))
		runInterop(t, func(t *testing.T) client { return dialStock(t, address, clientCreds) })
	})
}

func TestInteropNewClientConn(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, serverCreds, clientCreds credentials.TransportCredentials) {
		address := serveInterop(t, grpc.NewServer(grpc.Creds(serverCreds)))
		runInterop(t, func(t *testing.T) client { return dialDropIn(t, address, clientCreds) })
	})
}

func TestInteropGRPCConn(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, serverCreds, clientCreds credentials.TransportCredentials) {
		address := serveInterop(t, newDropInServer(t, grpc.Creds(serverCreds)))
		runInterop(t, func(t *testing.T) client { return dialGRPCConn(t, address, clientCreds) })
	})
}

func withAndWithoutTLS(t *testing.T, test func(t *testing.T, serverCreds, clientCreds credentials.TransportCredentials)) {
	t.Run("plaintext", func(t *testing.T) { test(t, plaintext, plaintext) })
	t.Run("TLS", func(t *testing.T) {
		id := testcert.New(t)
		test(t, credentials.NewTLS(id.Server()), credentials.NewTLS(id.Client()))
	})
}

func serveInterop(t *testing.T, s server) string {
	testpb.RegisterTestServiceServer(s, interop.NewTestServer())
	return serve(t, s)
}

// runInterop runs the 16 cases that need no cloud credentials, ORCA or second backend.
func runInterop(t *testing.T, dial func(*testing.T) client) {
	conn := dial(t)
	run := func(name string, test func(context.Context, *testing.T)) {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if failure := recover(); failure != nil {
					t.Error(failure)
				}
			}()
			test(testContext(t), t)
		})
	}
	for name, test := range map[string]func(context.Context, testpb.TestServiceClient, ...grpc.CallOption){
		"empty_unary":                 interop.DoEmptyUnaryCall,
		"large_unary":                 interop.DoLargeUnaryCall,
		"client_streaming":            interop.DoClientStreaming,
		"server_streaming":            interop.DoServerStreaming,
		"ping_pong":                   interop.DoPingPong,
		"empty_stream":                interop.DoEmptyStream,
		"timeout_on_sleeping_server":  interop.DoTimeoutOnSleepingServer,
		"cancel_after_begin":          interop.DoCancelAfterBegin,
		"cancel_after_first_response": interop.DoCancelAfterFirstResponse,
		"status_code_and_message":     interop.DoStatusCodeAndMessage,
		"special_status_message":      interop.DoSpecialStatusMessage,
		"custom_metadata":             interop.DoCustomMetadata,
	} {
		run(name, func(ctx context.Context, _ *testing.T) { test(ctx, testpb.NewTestServiceClient(conn)) })
	}
	run("unimplemented_service", func(ctx context.Context, _ *testing.T) {
		interop.DoUnimplementedService(ctx, testpb.NewUnimplementedServiceClient(conn))
	})

	// grpc-go's code for the last three takes its own ClientConn, so any other
	// client runs their equivalent.
	stock, isStock := conn.(*grpc.ClientConn)
	run("unimplemented_method", func(ctx context.Context, t *testing.T) {
		if isStock {
			interop.DoUnimplementedMethod(ctx, stock)
		} else if _, err := testpb.NewTestServiceClient(conn).UnimplementedCall(ctx, &testpb.Empty{}); status.Code(err) != codes.Unimplemented {
			t.Errorf("got %v, want Unimplemented", err)
		}
	})
	run("rpc_soak", func(ctx context.Context, _ *testing.T) {
		soak(ctx, isStock, func() (client, func()) { return conn, func() {} })
	})
	run("channel_soak", func(ctx context.Context, t *testing.T) {
		soak(ctx, isStock, func() (client, func()) {
			fresh := dial(t)
			return fresh, func() { _ = fresh.Close() }
		})
	})
}

// soak repeats large_unary, and allows no failure.
func soak(ctx context.Context, isStock bool, next func() (conn client, done func())) {
	const iterations = 10 // the stock client's default
	if isStock {
		interop.DoSoakTest(ctx, interop.SoakTestConfig{
			RequestSize: 271828, ResponseSize: 314159, Iterations: iterations, NumWorkers: 1,
			PerIterationMaxAcceptableLatency: patience, OverallTimeout: patience,
			ChannelForTest: func() (*grpc.ClientConn, func()) {
				conn, done := next()
				return conn.(*grpc.ClientConn), done
			},
		})
		return
	}
	for range iterations {
		conn, done := next()
		interop.DoLargeUnaryCall(ctx, testpb.NewTestServiceClient(conn))
		done()
	}
}
