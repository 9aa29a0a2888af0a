package main

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/godwit/godwit/examples/hello/hellopb"
	"github.com/godwit/godwit/internal/test/browsertest"
)

func start(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := newServer()
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func TestCallsUploadsAndMetricsShareThePort(t *testing.T) {
	address := start(t)
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if reply, err := hellopb.NewGreeterClient(conn).Greet(t.Context(), &hellopb.GreetRequest{Name: "gRPC"}); reply.GetGreeting() != "Hello, gRPC" {
		t.Errorf("got %v, %v", reply, err)
	}

	const form = "--b\r\nContent-Disposition: form-data; name=file; filename=a.txt\r\n\r\nabc\r\n--b--\r\n"
	for _, c := range []struct{ method, path, contentType, body, want string }{
		{"POST", "/hello.Greeter/Greet", "application/json", `{"name":"Connect"}`, "Hello, Connect"},
		{"POST", "/twirp/hello.Greeter/Greet", "application/json", `{"name":"Twirp"}`, "Hello, Twirp"},
		{"POST", "/upload", "multipart/form-data; boundary=b", form, "a.txt: 3 bytes, SHA-256 ba7816bf"},
		{"POST", "/upload", "multipart/form-data; boundary=b", form[:len(form)-10], "unexpected EOF"},
		{"GET", "/metrics", "", "", `calls_total{code="OK",method="/hello.Greeter/Greet"} 3`},
	} {
		r, _ := http.NewRequestWithContext(t.Context(), c.method, "http://"+address+c.path, strings.NewReader(c.body))
		r.Header.Set("Content-Type", c.contentType)
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		if _ = response.Body.Close(); err != nil || !strings.Contains(string(body), c.want) {
			t.Errorf("%s: got %q, %v; want %q", c.path, body, err, c.want)
		}
	}
}

func TestPageCallsTheService(t *testing.T) {
	page := browsertest.DOM(t, "http://"+start(t)+"/")
	for _, want := range []string{"Greet: Hello, world", "GreetOften: Kia ora, world", "GreetOften: Hej, world"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q:\n%s", want, page)
		}
	}
}
