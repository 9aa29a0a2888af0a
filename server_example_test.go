package godwit_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/examples/hello/hellopb"
)

type greeter struct {
	hellopb.UnimplementedGreeterServer
}

func (greeter) Greet(_ context.Context, request *hellopb.GreetRequest) (*hellopb.GreetReply, error) {
	return &hellopb.GreetReply{Greeting: "Hello, " + request.GetName()}, nil
}

// serveGreeter serves a greeter on a free port of loopback.
func serveGreeter(server *godwit.Server) (address string) {
	hellopb.RegisterGreeterServer(server, greeter{})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	return listener.Addr().String()
}

// A program written for grpc-go changes two lines.
func ExampleServe() {
	server := grpc.NewServer()
	hellopb.RegisterGreeterServer(server, greeter{})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = godwit.Serve(server, listener) }() // This was server.Serve(listener).
	defer server.GracefulStop()

	// This was grpc.NewClient.
	conn, err := godwit.NewClientConn(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	reply, err := hellopb.NewGreeterClient(conn).Greet(context.Background(), &hellopb.GreetRequest{Name: "world"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply.GetGreeting(), conn.GetState())
	// Output: Hello, world READY
}

func dialPlaintext(address string) *godwit.ClientConn {
	conn, err := godwit.NewClient(address, godwit.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	return conn
}

// greetWithJSON does what curl would.
func greetWithJSON(url string) string {
	defer http.DefaultClient.CloseIdleConnections()
	response, err := http.Post(url, "application/json", strings.NewReader(`{"name": "Ada"}`))
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	var reply struct{ Greeting string }
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		log.Fatal(err)
	}
	return reply.Greeting
}

// Generated code registers its services as it does with grpc-go, and any gRPC
// client can call them.
func ExampleNewServer() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server := godwit.NewServer()
	hellopb.RegisterGreeterServer(server, greeter{})
	go func() {
		if err := server.Serve(listener); err != nil {
			log.Fatal(err)
		}
	}()
	defer server.GracefulStop()

	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	reply, err := hellopb.NewGreeterClient(conn).Greet(context.Background(), &hellopb.GreetRequest{Name: "Ada"})
	fmt.Println(reply.GetGreeting(), err)
	// Output: Hello, Ada <nil>
}

func ExampleProtocols() {
	server := godwit.NewServer(godwit.Protocols(godwit.GRPCWeb, godwit.Connect, godwit.Twirp))
	address := serveGreeter(server)
	defer server.Stop()

	fmt.Println("Connect:", greetWithJSON("http://"+address+hellopb.Greeter_Greet_FullMethodName))
	fmt.Println("Twirp:", greetWithJSON("http://"+address+"/twirp"+hellopb.Greeter_Greet_FullMethodName))
	// Output:
	// Connect: Hello, Ada
	// Twirp: Hello, Ada
}

func ExampleHTTPHandler() {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })
	server := godwit.NewServer(godwit.HTTPHandler(routes))
	address := serveGreeter(server)
	defer server.Stop()

	response, err := http.Get("http://" + address + "/healthz")
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	fmt.Println(string(body), err)
	// Output: ok <nil>
}

func ExampleServer_ServeHTTP() {
	server := godwit.NewServer(godwit.Protocols(godwit.Connect))
	hellopb.RegisterGreeterServer(server, greeter{})
	defer server.Stop()

	routes := http.NewServeMux()
	routes.Handle("/api/", http.StripPrefix("/api", server))
	site := httptest.NewServer(routes) // the program's own http.Server
	defer site.Close()

	fmt.Println(greetWithJSON(site.URL + "/api" + hellopb.Greeter_Greet_FullMethodName))
	// Output: Hello, Ada
}

func ExampleChainUnaryInterceptor() {
	authenticate := func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if len(metadata.ValueFromIncomingContext(ctx, "authorization")) == 0 {
			return nil, status.Error(codes.Unauthenticated, "no token")
		}
		return next(ctx, request)
	}
	server := godwit.NewServer(godwit.ChainUnaryInterceptor(authenticate))
	conn := dialPlaintext(serveGreeter(server))
	defer server.Stop()
	defer conn.Close()

	_, err := hellopb.NewGreeterClient(conn).Greet(context.Background(), &hellopb.GreetRequest{})
	fmt.Println(err)
	// Output: rpc error: code = Unauthenticated desc = no token
}

func ExampleMaxActiveCalls() {
	busy := make(chan struct{})
	slow := func(ctx context.Context, _ any, _ *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
		close(busy)
		<-ctx.Done()
		return nil, ctx.Err()
	}
	server := godwit.NewServer(godwit.MaxActiveCalls(1), godwit.UnaryInterceptor(slow))
	conn := dialPlaintext(serveGreeter(server))
	defer server.Stop()
	defer conn.Close()

	client := hellopb.NewGreeterClient(conn)
	go func() { _, _ = client.Greet(context.Background(), &hellopb.GreetRequest{}) }()
	<-busy
	_, err := client.Greet(context.Background(), &hellopb.GreetRequest{})
	fmt.Println(status.Code(err), server.Snapshot().ShedCalls)
	// Output: Unavailable 1
}

// A handler that would run for ever watches Draining, so that Shutdown need not
// cancel it.
func ExampleServer_Shutdown() {
	watching := make(chan struct{})
	watch := func(_ any, stream grpc.ServerStream) error {
		close(watching)
		select {
		case <-godwit.Draining(stream.Context()):
			return status.Error(codes.Unavailable, "watch another server")
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
	server := godwit.NewServer(godwit.UnknownServiceHandler(watch))
	conn := dialPlaintext(serveGreeter(server))
	defer conn.Close()
	stream, err := conn.NewStream(context.Background(), &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, "/news.Feed/Watch")
	if err != nil {
		log.Fatal(err)
	}
	<-watching

	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	fmt.Println("server:", server.Shutdown(ctx))
	fmt.Println("client:", status.Convert(stream.RecvMsg(new(hellopb.GreetReply))).Message())
	// Output:
	// server: <nil>
	// client: watch another server
}

func ExampleServer_Snapshot() {
	server := godwit.NewServer()
	conn := dialPlaintext(serveGreeter(server))
	defer server.Stop()
	defer conn.Close()
	if _, err := hellopb.NewGreeterClient(conn).Greet(context.Background(), &hellopb.GreetRequest{}); err != nil {
		log.Fatal(err)
	}

	for _, c := range server.Snapshot().Connections {
		fmt.Println(c.Transport, c.TotalStreams)
	}
	// Output: h2 1
}
