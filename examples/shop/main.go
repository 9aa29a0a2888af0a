// Command shop is a small service to try load scenarios on. In this directory:
//
//	go run . &
//	godwit load --config load.yaml
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"slices"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/examples/shop/shoppb"
)

var items = []*shoppb.Item{
	{Id: "tea", Name: "Green tea", Cents: 450},
	{Id: "pot", Name: "Teapot", Cents: 2900},
	{Id: "cup", Name: "Cup", Cents: 800},
	{Id: "tin", Name: "Tea tin", Cents: 650},
	{Id: "tray", Name: "Bamboo tray", Cents: 1900},
}

// A real shop would check the password and sign its tokens.
const tokenPrefix = "token-of-"

type shop struct {
	shoppb.UnimplementedAuthServer
	shoppb.UnimplementedCatalogServer
	shoppb.UnimplementedOrdersServer
	orders atomic.Int64
}

func (*shop) Login(_ context.Context, request *shoppb.LoginRequest) (*shoppb.Session, error) {
	if request.GetUser() == "" {
		return nil, status.Error(codes.InvalidArgument, "no user")
	}
	return &shoppb.Session{Token: tokenPrefix + request.GetUser()}, nil
}

func authorize(ctx context.Context) error {
	values := metadata.ValueFromIncomingContext(ctx, "authorization")
	if len(values) != 1 || !strings.HasPrefix(values[0], "Bearer "+tokenPrefix) {
		return status.Error(codes.Unauthenticated, "log in first")
	}
	return nil
}

func (*shop) List(ctx context.Context, _ *shoppb.ListRequest) (*shoppb.Items, error) {
	if err := authorize(ctx); err != nil {
		return nil, err
	}
	return &shoppb.Items{Items: items}, nil
}

// Get needs no token, so that anyone can follow a link to an item.
func (*shop) Get(_ context.Context, request *shoppb.GetRequest) (*shoppb.Item, error) {
	return find(request.GetId())
}

func find(id string) (*shoppb.Item, error) {
	i := slices.IndexFunc(items, func(item *shoppb.Item) bool { return item.GetId() == id })
	if i < 0 {
		return nil, status.Errorf(codes.NotFound, "no item %q", id)
	}
	return items[i], nil
}

func (s *shop) Place(ctx context.Context, request *shoppb.PlaceRequest) (*shoppb.Order, error) {
	if err := authorize(ctx); err != nil {
		return nil, err
	}
	item, err := find(request.GetItemId())
	if err != nil {
		return nil, err
	}
	return &shoppb.Order{Id: s.orders.Add(1), State: shoppb.Order_PLACED, Cents: item.GetCents() * int64(request.GetQuantity())}, nil
}

func (*shop) Track(request *shoppb.TrackRequest, stream grpc.ServerStreamingServer[shoppb.Order]) error {
	if err := authorize(stream.Context()); err != nil {
		return err
	}
	for state := shoppb.Order_PLACED; state <= shoppb.Order_SHIPPED; state++ {
		if err := stream.Send(&shoppb.Order{Id: request.GetOrderId(), State: state}); err != nil {
			return err
		}
	}
	return nil
}

func main() {
	address := flag.String("listen", "127.0.0.1:50051", "address to listen on")
	flag.Parse()

	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	server := godwit.NewServer(godwit.Protocols(godwit.GRPCWeb, godwit.Connect))
	services := new(shop)
	shoppb.RegisterAuthServer(server, services)
	shoppb.RegisterCatalogServer(server, services)
	shoppb.RegisterOrdersServer(server, services)
	reflection.Register(server)
	fmt.Println("listening on", listener.Addr())
	if err := server.Serve(listener); err != nil {
		log.Fatal(err)
	}
}
