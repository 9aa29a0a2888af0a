package connectadapter_test

import (
	"context"
	"testing"

	"connectrpc.com/connect/v2"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/connectadapter"
	"github.com/godwit/godwit/internal/demo/echopb"
)

// An interceptor that enforces a time limit may return while its handler has yet to
// ask for the request.
func TestAHandlerThatOutlivesItsCallReadsNoOtherCallsRequest(t *testing.T) {
	turns := make(chan connect.ServerStream, 1)
	services := connect.NewServer()
	services.Register(connect.Method{Spec: specs[0], Handler: func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		var abandoned connect.ServerStream
		select {
		case abandoned = <-turns:
		default:
			turns <- stream
			return connect.NewError(connect.CodeDeadlineExceeded, "given up")
		}
		var late echopb.Message
		if err := abandoned.Receive(&late); err == nil && late.GetText() != "first" {
			t.Errorf("the first call received %q", late.GetText())
		}
		return echo(ctx, spec, stream)
	}})
	server, listener := godwit.NewServer(), listen(t)
	if err := connectadapter.Register(server, services); err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	client := dialAdapted(t, listener.Addr().String(), godwit.GRPC)
	for range 20 {
		if _, err := call(t.Context(), client, specs[0], "first"); connect.CodeOf(err) != connect.CodeDeadlineExceeded {
			t.Fatalf("the first call ended with %v", err)
		}
		if got, err := call(t.Context(), client, specs[0], "second"); err != nil || got != "second" {
			t.Fatalf("the second call got %q, %v", got, err)
		}
	}
}
