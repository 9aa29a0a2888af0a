package clientdiff_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/retry"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/timeout"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit"
)

// A recorder logs stats events. grpc-go reports heads and trailers from its
// transport's goroutines, so their order among the rest is not compared.
type recorder struct{ *play }

type attemptKey struct{}

func (r recorder) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	r.log("stats", "tag", info.FullMethodName, info.FailFast)
	return context.WithValue(metadata.AppendToOutgoingContext(ctx, "tagged", "yes"), attemptKey{}, true)
}

func (r recorder) TagConn(ctx context.Context, info *stats.ConnTagInfo) context.Context {
	r.log("connections", "tag", info.RemoteAddr)
	return ctx
}

func (r recorder) HandleConn(_ context.Context, event stats.ConnStats) {
	if _, ok := event.(*stats.ConnBegin); ok {
		r.log("connections", "begin", event.IsClient())
	}
}

func (r recorder) HandleRPC(ctx context.Context, event stats.RPCStats) {
	if !event.IsClient() || ctx.Value(attemptKey{}) == nil {
		r.log("stats", fmt.Sprintf("a stray %T", event))
	}
	switch e := event.(type) {
	case *stats.Begin:
		r.log("stats", "begin", e.FailFast, e.IsClientStream, e.IsServerStream, e.IsTransparentRetryAttempt, e.BeginTime.IsZero())
	case *stats.OutHeader:
		r.log("stats", "out header", e.FullMethod, e.RemoteAddr, e.Compression, showMD(e.Header))
	case *stats.OutPayload:
		r.log("sent", brief(e.Payload.(*message)), e.Length, e.CompressedLength, e.WireLength, e.SentTime.IsZero())
	case *stats.InPayload:
		r.log("stats", "in", brief(e.Payload.(*message)), e.Length, e.CompressedLength, e.WireLength, e.RecvTime.IsZero())
	case *stats.InHeader:
		r.log("headers", e.Compression, showMD(e.Header), e.WireLength > 0)
	case *stats.InTrailer:
		r.log("trailers", showMD(e.Trailer), e.WireLength > 0)
	case *stats.End:
		r.log("stats", "end", show(e.Error), showMD(e.Trailer), e.EndTime.Before(e.BeginTime))
	}
}

// exercise makes a unary call and a streaming one.
func (p *play) exercise(cc conn, opts ...grpc.CallOption) {
	p.unary(p.ctx, cc, hello, opts...)
	s := p.stream(p.ctx, cc, false, true, opts...)
	p.note(s.SendMsg(&message{Payload: make([]byte, 1000)}), s.CloseSend())
	for err := error(nil); err == nil; {
		err = s.RecvMsg(new(message))
		p.note(show(err))
	}
}

func TestStatsHandlers(t *testing.T) {
	compareAll(t, map[string]func(*play){
		"plain": func(p *play) { p.exercise(p.ready(p.watched(annotated(echo)), statsHandler(recorder{p}))) },
		"compressed": func(p *play) {
			p.exercise(p.ready(echo, statsHandler(recorder{p})), grpc.UseCompressor("gzip"), grpc.WaitForReady(true))
		},
		"failed":  func(p *play) { p.exercise(p.ready(p.failing(9, "t", "1"), statsHandler(recorder{p}))) },
		"retried": func(p *play) { p.exercise(p.ready(p.failing(2), methodConfig(retryPolicy), statsHandler(recorder{p}))) },
		"unsent": func(p *play) {
			p.unary(p.ctx, p.dial("passthrough:///nowhere", unplugged, statsHandler(recorder{p})), hello)
		},
	})
}

func TestInterceptorsAreGivenTheConnection(t *testing.T) {
	compare(t, func(p *play) {
		unary := func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			p.note("before", cc.GetState(), cc.Target(), cc.CanonicalTarget())
			err := next(ctx, method, request, reply, cc, opts...)
			p.await(cc, connectivity.Ready)
			return err
		}
		stream := func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			p.note("stream", cc.GetState(), cc.Target())
			return next(ctx, desc, cc, method, opts...)
		}
		cc := p.dial(p.serve(echo),
			option{grpc.WithUnaryInterceptor(unary), godwit.WithUnaryInterceptor(unary)},
			option{grpc.WithStreamInterceptor(stream), godwit.WithStreamInterceptor(stream)})
		p.exercise(cc)
		p.must(cc.Close())
		_, err := cc.NewStream(p.ctx, new(grpc.StreamDesc), method)
		p.note(show(err))
	})
}

func TestOpenTelemetry(t *testing.T) {
	compare(t, func(p *play) {
		spans, metrics := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
		parents, failing := make(chan string, 8), p.failing(1)
		p.exercise(p.ready(func(s grpc.ServerStream) error {
			parents <- strings.Join(metadata.ValueFromIncomingContext(s.Context(), "traceparent"), "")
			return failing(s)
		}, methodConfig(retryPolicy), statsHandler(otelgrpc.NewClientHandler(
			otelgrpc.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))),
			otelgrpc.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(metrics))),
			otelgrpc.WithPropagators(propagation.TraceContext{}),
		))))
		p.lines["server"] = nil // its trace ids are random

		attributes := func(list ...attribute.KeyValue) string {
			for i := range list {
				if strings.HasSuffix(string(list[i].Key), ".port") {
					list[i].Value = attribute.IntValue(0)
				}
			}
			return new(attribute.NewSet(list...)).Encoded(attribute.DefaultEncoder())
		}
		for _, span := range spans.Ended() {
			if parent := <-parents; !strings.Contains(parent, span.SpanContext().SpanID().String()) {
				p.Errorf("the server's parent span is %q, not the attempt's", parent)
			}
			p.note(span.Name(), span.SpanKind(), span.Status(), len(span.Events()), attributes(span.Attributes()...))
		}
		var collected metricdata.ResourceMetrics
		if err := metrics.Collect(p.ctx, &collected); err != nil || len(spans.Ended()) != 3 || len(collected.ScopeMetrics) == 0 {
			p.Fatalf("got %d spans and metrics %v, %v; want 3 spans and some metrics", len(spans.Ended()), collected, err)
		}
		for _, metric := range collected.ScopeMetrics[0].Metrics {
			if histogram, ok := metric.Data.(metricdata.Histogram[float64]); ok {
				for _, point := range histogram.DataPoints {
					p.log("metrics", metric.Name, point.Count, attributes(point.Attributes.ToSlice()...))
				}
			}
		}
		slices.Sort(p.lines["metrics"])
	})
}

func TestMiddleware(t *testing.T) {
	compare(t, func(p *play) {
		logger := logging.LoggerFunc(func(_ context.Context, level logging.Level, text string, fields ...any) {
			line := []any{level, text}
			for it := logging.Fields(fields).Iterator(); it.Next(); {
				if key, value := it.At(); !strings.Contains(key, "time") && !strings.Contains(key, "deadline") {
					line = append(line, key, value)
				}
			}
			p.log("logger", line...)
		})
		retries := []retry.CallOption{retry.WithMax(3), retry.WithBackoff(retry.BackoffLinear(time.Millisecond))}
		unary := []grpc.UnaryClientInterceptor{timeout.UnaryClientInterceptor(time.Hour), retry.UnaryClientInterceptor(retries...), logging.UnaryClientInterceptor(logger)}
		stream := []grpc.StreamClientInterceptor{retry.StreamClientInterceptor(retries...), logging.StreamClientInterceptor(logger)}
		chains := []option{
			{grpc.WithChainUnaryInterceptor(unary...), godwit.WithChainUnaryInterceptor(unary...)},
			{grpc.WithChainStreamInterceptor(stream...), godwit.WithChainStreamInterceptor(stream...)},
		}
		p.unary(context.Background(), p.ready(p.failing(2), chains...), hello)
		p.exercise(p.ready(p.failing(4), chains...))
		p.exercise(p.ready(p.failing(1), chains...), retry.Disable())
	})
}
