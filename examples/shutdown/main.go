// Command shutdown stops a server that has a stream open. The handler learns
// that the server is draining and ends its call properly, so that the shutdown
// need not wait out its deadline.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"google.golang.org/grpc/credentials/insecure"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/examples/hello/hellopb"
)

type greeter struct {
	hellopb.UnimplementedGreeterServer
}

// GreetOften stands for a subscription, which would not end by itself.
func (greeter) GreetOften(request *hellopb.GreetRequest, stream hellopb.Greeter_GreetOftenServer) error {
	ctx := stream.Context()
	for {
		if err := stream.Send(&hellopb.GreetReply{Greeting: "Hello, " + request.GetName()}); err != nil {
			return err
		}
		select {
		case <-time.After(time.Minute):
		case <-ctx.Done():
			return ctx.Err()
		case <-godwit.Draining(ctx):
			return stream.Send(&hellopb.GreetReply{Greeting: "Goodbye, " + request.GetName()})
		}
	}
}

// serve runs a server until ctx is done, then gives its calls time to finish.
func serve(ctx context.Context, listener net.Listener) error {
	server := godwit.NewServer()
	hellopb.RegisterGreeterServer(server, greeter{})
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	return server.Shutdown(grace)
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	subscribed := make(chan error, 1)
	go func() {
		defer stop()
		// The first greeting stands in for the signal.
		subscribed <- subscribe(listener.Addr().String(), stop)
	}()
	if err := errors.Join(serve(ctx, listener), <-subscribed); err != nil {
		log.Fatal(err)
	}
	fmt.Println("stopped with no call cut off")
}

func subscribe(target string, greeted func()) error {
	conn, err := godwit.NewClient(target, godwit.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	stream, err := hellopb.NewGreeterClient(conn).GreetOften(context.Background(), &hellopb.GreetRequest{Name: "Ada"})
	for err == nil {
		var reply *hellopb.GreetReply
		reply, err = stream.Recv()
		if err == nil {
			fmt.Println(reply.GetGreeting())
			greeted()
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
