package otelrpc_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/examples/hello/hellopb"
	"github.com/godwit/godwit/otelrpc"
)

func Example() {
	spans := tracetest.NewSpanRecorder() // A program would have an exporter.
	options := []otelrpc.Option{
		otelrpc.WithTracerProvider(sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))),
		otelrpc.WithPropagators(propagation.TraceContext{}),
	}

	server := godwit.NewServer(godwit.StatsHandler(otelrpc.NewServerHandler(options...)))
	hellopb.RegisterGreeterServer(server, hellopb.UnimplementedGreeterServer{})
	conn, err := godwit.NewClient("greeter", godwit.WithStatsHandler(otelrpc.NewClientHandler(options...)), godwit.WithInProcess(server))
	if err != nil {
		log.Fatal(err)
	}
	_, _ = hellopb.NewGreeterClient(conn).Greet(context.Background(), &hellopb.GreetRequest{})
	_ = conn.Close()
	server.GracefulStop()

	for _, span := range spans.Started() {
		fmt.Println(span.SpanKind(), span.Status().Code, "has a parent:", span.Parent().IsValid())
	}
	// Output:
	// client Error has a parent: false
	// server Error has a parent: true
}
