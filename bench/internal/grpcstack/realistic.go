//go:build !minimal

package grpcstack

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/encoding/gzip" // what grpc-go ships for the gzip row
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/bench/internal/corpus"
	"github.com/godwit/godwit/cmd/bench/internal/gen/shoppb"
)

func registerRealistic(server grpc.ServiceRegistrar) {
	shoppb.RegisterOrdersServer(server, &orders{pages: sync.OnceValue(corpus.Pages)})
	collectorpb.RegisterTraceServiceServer(server, collector{})
}

type orders struct {
	// The pages are made at the first List, so that the collector has no corpus
	// to mark in other rows.
	pages  func() []*shoppb.Page
	listed atomic.Uint64
}

func (o *orders) List(context.Context, *shoppb.ListRequest) (*shoppb.Page, error) {
	pages := o.pages()
	turn := o.listed.Add(1)
	return pages[turn%uint64(len(pages))], nil
}

func (*orders) Echo(_ context.Context, page *shoppb.Page) (*shoppb.Page, error) {
	return page, nil
}

type collector struct {
	collectorpb.UnimplementedTraceServiceServer
}

// Export looks at every span, since its empty reply cannot show that the batch was decoded.
func (collector) Export(_ context.Context, batch *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	valid := 0
	for _, resource := range batch.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				if span.GetName() == "" || len(span.GetAttributes()) == 0 {
					return nil, status.Error(codes.InvalidArgument, "a span lacks its name or attributes")
				}
				valid++
			}
		}
	}
	if valid == 0 {
		return nil, status.Error(codes.InvalidArgument, "the batch has no spans")
	}
	return new(collectorpb.ExportTraceServiceResponse), nil
}

func lister(conn ClientConn) func(context.Context) error {
	client := shoppb.NewOrdersClient(conn)
	request := new(shoppb.ListRequest)
	return func(ctx context.Context) error {
		page, err := client.List(ctx, request)
		if err != nil {
			return err
		}
		if len(page.GetOrders()) == 0 || page.GetNextPageToken() == "" {
			return errors.New("the reply is not a page of the corpus")
		}
		return nil
	}
}
