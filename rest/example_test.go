package rest_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/test/shelfpb"
	"github.com/godwit/godwit/rest"
)

// show serves one request, and prints the response.
func show(server *godwit.Server, method, path, body string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }() // It returns when the server stops.
	defer server.Stop()

	request, err := http.NewRequest(method, "http://"+listener.Addr().String()+path, strings.NewReader(body))
	if err != nil {
		log.Panic(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		log.Panic(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(response.StatusCode, compact(string(text)))
}

// The method has the annotation get: "/v1/{name=shelves/*/books/*}".
func ExampleServerOption() {
	server := godwit.NewServer(rest.ServerOption(), godwit.JSONDefaults(false))
	shelfpb.RegisterShelvesServer(server, shelves{})

	show(server, "GET", "/v1/shelves/7/books/42?tags=sea&tags=birds", "")
	// Output: 200 {"name":"shelves/7/books/42","tags":["sea","birds"]}
}

// A schema without annotations gets its rules from YAML, which a program would embed.
func ExampleServiceConfig() {
	rules := []byte(`
http:
  rules:
    - selector: godwit.echo.v1.Echo.Get
      get: /v1/echo/{text}
`)
	server := godwit.NewServer(rest.ServerOption(rest.ServiceConfig(rules), rest.OpenAPI("/openapi.json", "Echo", "1.0")))
	demo.Register(server)

	show(server, "GET", "/v1/echo/hello?count=2", "")
	// Output: 200 {"payload":"","text":"hello","count":2}
}

// A handler or an interceptor may choose the status. Other protocols' calls are unchanged.
func ExampleSetStatus() {
	created := func(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if info.FullMethod == shelfpb.Shelves_Create_FullMethodName {
			rest.SetStatus(ctx, http.StatusCreated)
		}
		return next(ctx, request)
	}
	server := godwit.NewServer(rest.ServerOption(), godwit.JSONDefaults(false), godwit.UnaryInterceptor(created))
	shelfpb.RegisterShelvesServer(server, shelves{})

	show(server, "POST", "/v1/shelves/7/books", `{"title": "Waders"}`)
	// Output: 201 {"name":"shelves/7","title":"Waders"}
}

func ExampleErrorWriter() {
	write := func(w http.ResponseWriter, _ *http.Request, httpStatus int, st *status.Status) {
		http.Error(w, st.Message(), httpStatus)
	}
	server := godwit.NewServer(rest.ServerOption(rest.ErrorWriter(write)))
	shelfpb.RegisterShelvesServer(server, shelves{})

	show(server, "GET", "/v1/titles/Waders?pages=many", "")
	// Output: 400 query: parameter "pages": "many" is not a valid int32
}

func ExampleIncomingHeaderMatcher() {
	match := func(header string) (string, bool) {
		if header == "X-Request-Id" {
			return "request-id", true
		}
		return rest.DefaultHeaderMatcher(header)
	}
	server := godwit.NewServer(rest.ServerOption(rest.IncomingHeaderMatcher(match)))
	defer server.Stop()

	fmt.Println(match("X-Request-Id"))
	fmt.Println(match("Cookie"))
	// Output:
	// request-id true
	// grpcgateway-cookie true
}
