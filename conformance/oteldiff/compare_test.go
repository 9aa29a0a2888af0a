package oteldiff_test

import (
	"context"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc/filters"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.uber.org/goleak"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/otelrpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// compare plays the calls with otelgrpc on one stack and otelrpc on another. The
// expected texts keep it from passing because both recorded too little.
func compare(t *testing.T, reference, candidate stack, with setup, expected ...string) {
	t.Parallel()
	want := record(t, reference, with, with.otelgrpc)
	got := record(t, candidate, with, with.otelrpc)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("- otelgrpc, + otelrpc:\n%s", diff)
	}
	all := strings.Join(got, "\n")
	for _, text := range expected {
		if !strings.Contains(all, text) {
			t.Errorf("%q is not among:\n%s", text, all)
		}
	}
}

const (
	unary  = "godwit.echo.v1.Echo/Unary"
	traced = "span server " + unary + " under remote client " + unary
)

func TestEveryFormRecordsWhatOtelgrpcDoesOnGRPCGo(t *testing.T) {
	for name, candidate := range map[string]stack{"native": native(), "drop-in": dropIn, "grpc-go": stock} {
		t.Run(name, func(t *testing.T) {
			compare(t, stock, candidate, setup{}, traced,
				"rpc.server.call.duration", "rpc.client.call.duration", "Echo/Bidi",
				"error.type=DEADLINE_EXCEEDED", "error.type=CANCELLED", "error.type=UNIMPLEMENTED", "error.type=UNAVAILABLE",
				"rpc.status_code=CODE(99)", "baggage=tenant=acme", "binary=\x00\xff")
		})
	}
}

func TestEveryProtocol(t *testing.T) {
	for name, options := range map[string][]godwit.DialOption{
		"Connect":               {godwit.WithProtocol(godwit.Connect)},
		"Connect over HTTP/1.1": {godwit.WithProtocol(godwit.Connect), godwit.WithHTTP1()},
		"gRPC-Web":              {godwit.WithProtocol(godwit.GRPCWeb)},
		"Twirp":                 {godwit.WithProtocol(godwit.Twirp)},
		"lean":                  {godwit.WithLean()},
	} {
		t.Run(name, func(t *testing.T) {
			with := setup{unaryOnly: name == "Twirp" || name == "Connect over HTTP/1.1"}
			compare(t, native(options...), native(options...), with, traced, "baggage=tenant=acme", "binary=\x00\xff")
		})
	}
}

func TestSpansThatAreNotSampled(t *testing.T) {
	compare(t, stock, native(), setup{sampler: sdktrace.NeverSample()}, "rpc.server.call.duration", "server.port=PORT")
}

func TestUnknownServiceHandler(t *testing.T) {
	compare(t, stock, native(), setup{catchAll: true}, "span server no.Such/Method under remote client no.Such/Method")
}

func TestAddedAttributes(t *testing.T) {
	zone, tier := attribute.String("zone", "a"), attribute.Int("tier", 2)
	compare(t, stock, native(), setup{
		theirs: []otelgrpc.Option{otelgrpc.WithSpanAttributes(zone), otelgrpc.WithMetricAttributes(zone), otelgrpc.WithMetricAttributes(tier)},
		ours:   []otelrpc.Option{otelrpc.WithSpanAttributes(zone), otelrpc.WithMetricAttributes(zone), otelrpc.WithMetricAttributes(tier)},
	}, "tier=2:INT64,zone=a")
}

func TestFilter(t *testing.T) {
	keep := filters.Not(filters.MethodName("Unary"))
	compare(t, stock, native(), setup{
		theirs: []otelgrpc.Option{otelgrpc.WithFilter(keep)},
		ours:   []otelrpc.Option{otelrpc.WithFilter(keep)},
	}, "span internal handler under remote internal caller")
}

func TestPublicEndpoint(t *testing.T) {
	compare(t, stock, native(), setup{
		theirs: []otelgrpc.Option{otelgrpc.WithPublicEndpoint()},
		ours:   []otelrpc.Option{otelrpc.WithPublicEndpoint()},
	}, "span server "+unary+" under nothing, linked to [client "+unary+"]")
}

// A rewriter wraps a handler, as a user's might, and changes the metadata that it sees.
type rewriter struct{ stats.Handler }

func (r rewriter) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	if md, ok := metadata.FromIncomingContext(ctx); ok {
		md.Set("baggage", "tenant=other")
		ctx = metadata.NewIncomingContext(ctx, md)
	}
	return r.Handler.TagRPC(ctx, info)
}

func TestWrappedHandler(t *testing.T) {
	wrap := func(h stats.Handler) []stats.Handler { return []stats.Handler{rewriter{h}} }
	compare(t, stock, native(), setup{arrange: wrap}, traced, "baggage=tenant=other")
}

type deaf struct{}

func (deaf) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (deaf) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (deaf) HandleRPC(context.Context, stats.RPCStats)                         {}
func (deaf) HandleConn(context.Context, stats.ConnStats)                       {}

func TestAfterAHandlerThatChangesMetadata(t *testing.T) {
	after := func(h stats.Handler) []stats.Handler { return []stats.Handler{rewriter{deaf{}}, h} }
	compare(t, stock, native(), setup{arrange: after}, traced, "baggage=tenant=other")
}
