package otelmetrics

import (
	"context"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"google.golang.org/grpc"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/client"
	"github.com/godwit/godwit/internal/observe"
)

// DialOption makes a client record these metrics with provider, or with the
// global provider if that is nil:
//
//	grpc.client.call.duration
//	grpc.client.attempt.started
//	grpc.client.attempt.duration
//	grpc.client.attempt.sent_total_compressed_message_size
//	grpc.client.attempt.rcvd_total_compressed_message_size
//
// The grpc.method attribute is "other" for a call without the grpc.StaticMethod
// option, which generated code has passed since protoc-gen-go-grpc 1.4.
func DialOption(provider metric.MeterProvider) godwit.DialOption {
	meter := newMeter(provider)
	attempts := newRecorder(meter, "client", "attempt")
	callDuration := newSeconds(meter, "grpc.client.call.duration", "How long each client call took, over all its attempts.")
	return client.OptionFunc(func(config *client.Config) {
		// Each client has an observer of its own, which remembers its target.
		c := &clientObserver{recorder: attempts, callDuration: callDuration}
		config.Apply(godwit.JoinDialOptions(
			godwit.WithChainUnaryInterceptor(c.unary),
			godwit.WithChainStreamInterceptor(c.stream),
			godwit.WithStatsHandler(observe.NewHandler(c)),
		))
	})
}

// A clientObserver hears of one client's attempts from the engine. It sees calls as an
// interceptor, as grpc-go's plugin does, so that a call's duration includes the
// interceptors that were given after it. Its recorder is the context key of a call's labels.
type clientObserver struct {
	*recorder
	callDuration metric.Float64Histogram
	latest       atomic.Pointer[namedConn]
}

// A namedConn is a connection with its canonical target, which grpc-go formats anew each time.
type namedConn struct {
	conn   *grpc.ClientConn
	target string
}

func (c *clientObserver) unary(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	l, began := c.labelsOfCall(conn, method, options), time.Now()
	err := invoke(context.WithValue(ctx, c.recorder, l), method, request, reply, conn, options...)
	c.callDuration.Record(ctx, time.Since(began).Seconds(), l.atEnd(err)...)
	return err
}

func (c *clientObserver) stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	l, began := c.labelsOfCall(conn, method, options), time.Now()
	finish := grpc.OnFinish(func(err error) {
		c.callDuration.Record(ctx, time.Since(began).Seconds(), l.atEnd(err)...)
	})
	return open(context.WithValue(ctx, c.recorder, l), desc, conn, method, append([]grpc.CallOption{finish}, options...)...)
}

func (c *clientObserver) labelsOfCall(conn *grpc.ClientConn, method string, options []grpc.CallOption) *labels {
	named := c.latest.Load()
	if named == nil || named.conn != conn {
		named = &namedConn{conn, conn.CanonicalTarget()}
		c.latest.Store(named)
	}
	key := labelKey{method: otherMethod, target: named.target}
	for _, option := range options {
		if _, static := option.(grpc.StaticMethodCallOption); static {
			key.method = method
		}
	}
	return c.labelsOf(key)
}

// Begin implements observe.Observer.
func (c *clientObserver) Begin(ctx context.Context, _ observe.Call) (context.Context, observe.Observation) {
	// A call that another client's interceptor handed on has passed none of ours.
	l, ok := ctx.Value(c.recorder).(*labels)
	if !ok {
		return ctx, nil
	}
	l.begin(ctx)
	return ctx, l
}
