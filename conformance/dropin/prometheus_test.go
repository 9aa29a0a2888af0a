package dropin_test

import (
	"testing"

	grpcprometheus "github.com/grpc-ecosystem/go-grpc-prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
)

// Register uses metrics that are a variable of the library, so each run starts
// those afresh.
func TestPrometheus(t *testing.T) {
	compare(t, func(r *run) {
		grpcprometheus.DefaultServerMetrics = grpcprometheus.NewServerMetrics() //nolint:reassign // Register uses it.
		serverMetrics, clientMetrics := grpcprometheus.DefaultServerMetrics, grpcprometheus.NewClientMetrics()
		registry := prometheus.NewPedanticRegistry()
		registry.MustRegister(serverMetrics, clientMetrics)

		s := grpc.NewServer(
			grpc.UnaryInterceptor(serverMetrics.UnaryServerInterceptor()),
			grpc.StreamInterceptor(serverMetrics.StreamServerInterceptor()))
		echopb.RegisterEchoServer(s, demo.Echo{})
		grpcprometheus.Register(s)
		r.exerciseEcho(r.ctx, r.dial(r.start(s),
			grpc.WithUnaryInterceptor(clientMetrics.UnaryClientInterceptor()),
			grpc.WithStreamInterceptor(clientMetrics.StreamClientInterceptor())))

		families, err := registry.Gather()
		r.must(err)
		for _, family := range families {
			for _, metric := range family.GetMetric() {
				var labels []string
				for _, label := range metric.GetLabel() {
					labels = append(labels, label.GetValue())
				}
				r.note(family.GetName(), labels, metric.GetCounter().GetValue())
			}
		}
		r.expectNotes(
			"grpc_server_handled_total [OK Unary godwit.echo.v1.Echo unary] 1",
			"grpc_server_msg_sent_total [ServerStream godwit.echo.v1.Echo server_stream] 3",
			"grpc_server_started_total [Bidi godwit.echo.v1.Echo bidi_stream] 0", // Only Register makes this one.
			"grpc_client_msg_received_total [ServerStream godwit.echo.v1.Echo server_stream] 3",
			"grpc_client_handled_total [Unimplemented Method no.Such client_stream] 1",
		)
	})
}
