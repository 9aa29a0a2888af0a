package oteldiff_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
)

func expect(t *testing.T, err error, want ...codes.Code) {
	t.Helper()
	if !slices.Contains(want, status.Code(err)) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func playUnary(ctx context.Context, t *testing.T, conn client) {
	echo, message := echopb.NewEchoClient(conn), &echopb.Message{Text: "hello"}
	tenant, err := baggage.Parse("tenant=acme")
	must(t, err)
	// A proxy passes on its caller's traceparent, which the client must replace.
	stale := metadata.AppendToOutgoingContext(ctx, "traceparent", "00-0102030405060708090a0b0c0d0e0f10-0102030405060708-01")
	_, err = echo.Unary(baggage.ContextWithBaggage(stale, tenant), message)
	expect(t, err, codes.OK)
	expect(t, conn.Invoke(ctx, echopb.Echo_Unary_FullMethodName, message, new(echopb.Message)), codes.OK)

	for code := codes.OK; code <= codes.Unauthenticated; code++ {
		_, err = echo.Get(ctx, &echopb.Message{Count: uint32(code)})
		expect(t, err, code)
	}
	// Only gRPC itself can carry a code that is not standard.
	_, err = echo.Get(ctx, &echopb.Message{Count: 99})
	expect(t, err, 99, codes.Unknown)
	_, err = echo.Get(ctx, &echopb.Message{Text: "plain error"})
	expect(t, err, codes.Unknown)
	_, err = echo.Get(ctx, &echopb.Message{Text: "retry"})
	expect(t, err, codes.OK)

	hurried, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	_, err = echo.Get(hurried, &echopb.Message{Text: "wait"})
	expect(t, err, codes.DeadlineExceeded)
}

func playStreams(ctx context.Context, t *testing.T, conn client) {
	echo, message := echopb.NewEchoClient(conn), &echopb.Message{Count: 3}
	download, err := echo.ServerStream(ctx, message)
	for err == nil {
		_, err = download.Recv()
	}
	if !errors.Is(err, io.EOF) {
		t.Error(err)
	}

	upload, err := echo.ClientStream(ctx)
	must(t, err)
	expect(t, upload.Send(message), codes.OK)
	_, err = upload.CloseAndRecv()
	expect(t, err, codes.OK)

	// This call sends no message. grpc-go's own client reports the attempt as OK
	// when the refusal overtakes one, so the reference would vary from run to run.
	unknown, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, "/no.Such/Method")
	must(t, err)
	expect(t, unknown.RecvMsg(new(echopb.Message)), codes.Unimplemented)

	// The stream is cancelled by a goroutine that also ends its attempt.
	finished := make(chan error, 1)
	cancelled, cancel := context.WithCancel(ctx)
	defer cancel()
	both, err := echo.Bidi(cancelled, grpc.OnFinish(func(err error) { finished <- err }))
	must(t, err)
	expect(t, both.Send(message), codes.OK)
	_, err = both.Recv()
	expect(t, err, codes.OK)
	cancel()
	_, err = both.Recv()
	expect(t, err, codes.Canceled)
	expect(t, <-finished, codes.Canceled)
}

func refuse(any, grpc.ServerStream) error { return status.Error(codes.Unimplemented, "no such method") }

type service struct {
	demo.Echo
	tracer  trace.Tracer
	retried atomic.Bool
}

// Unary shows in a span of its own what the propagators gave its context.
func (s *service) Unary(ctx context.Context, request *echopb.Message) (*echopb.Message, error) {
	binary, _ := ctx.Value(binaryPropagator{}).(string)
	_, span := s.tracer.Start(ctx, "handler")
	span.SetAttributes(attribute.String("baggage", baggage.FromContext(ctx).String()), attribute.String("binary", binary))
	span.End()
	return request, nil
}

// Get does as Text says, or ends with the code in Count.
func (s *service) Get(ctx context.Context, request *echopb.Message) (*echopb.Message, error) {
	switch request.GetText() {
	case "plain error":
		return nil, errors.New("not a status")
	case "retry":
		if !s.retried.Swap(true) {
			return nil, status.Error(codes.Unavailable, "try again")
		}
	case "wait":
		<-ctx.Done()
		return nil, status.Error(codes.DeadlineExceeded, "too late")
	}
	return request, status.Error(codes.Code(request.GetCount()), "as asked")
}

// A binaryPropagator uses a binary header, as gRPC's own propagator does, and finds it by listing the keys.
type binaryPropagator struct{}

func (binaryPropagator) Fields() []string { return []string{"Mark-Bin"} }

func (binaryPropagator) Inject(_ context.Context, carrier propagation.TextMapCarrier) {
	carrier.Set("Mark-Bin", "\x00\xff")
}

func (p binaryPropagator) Extract(ctx context.Context, carrier propagation.TextMapCarrier) context.Context {
	if !slices.Contains(carrier.Keys(), "mark-bin") {
		return ctx
	}
	return context.WithValue(ctx, p, carrier.Get("Mark-Bin"))
}
