package http3_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	quichttp "github.com/quic-go/quic-go/http3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/http3"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/testcert"
)

// describe reports the peer in a trailer, and refuses the text "refuse".
func describe(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	p, _ := peer.FromContext(ctx)
	info, _ := p.AuthInfo.(credentials.TLSInfo)
	_ = grpc.SetTrailer(ctx, metadata.Pairs("via", p.Addr.Network()+" "+info.State.NegotiatedProtocol))
	if request.(*echopb.Message).GetText() == "refuse" {
		return nil, status.Error(codes.PermissionDenied, "refused")
	}
	return next(ctx, request)
}

func TestEveryProtocol(t *testing.T) {
	f := start(t, godwit.UnaryInterceptor(describe))
	for _, protocol := range []godwit.Protocol{godwit.GRPC, godwit.GRPCWeb, godwit.Connect, godwit.Twirp} {
		client := f.dial(t, godwit.WithProtocol(protocol))
		for text, want := range map[string]codes.Code{"hi": codes.OK, strings.Repeat("a", 1<<20): codes.OK, "refuse": codes.PermissionDenied} {
			var trailer metadata.MD
			got, err := client.Unary(t.Context(), &echopb.Message{Text: text}, grpc.Trailer(&trailer))
			if status.Code(err) != want || err == nil && got.GetText() != text || fmt.Sprint(trailer["via"]) != "[udp h3]" {
				t.Errorf("%v %.10s: got %v with %v, want %v", protocol, text, err, trailer, want)
			}
		}
	}
}

func TestShutdownLetsStreamsFinish(t *testing.T) {
	f := start(t)
	client := f.dial(t)
	bidi, err := client.Bidi(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	roundTrip(t, bidi)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	stopped := make(chan error, 1)
	go func() { stopped <- f.server.Shutdown(ctx) }()
	for err == nil {
		_, err = client.Unary(ctx, &echopb.Message{})
	}
	if status.Code(err) != codes.Unavailable {
		t.Errorf("a call after Shutdown got %v", err)
	}
	roundTrip(t, bidi)
	_ = bidi.CloseSend()
	if _, err := bidi.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v", err)
	}
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}

func TestCloseEndsStreams(t *testing.T) {
	f := start(t)
	bidi, err := f.dial(t).Bidi(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	roundTrip(t, bidi)
	_ = f.server.Close()
	if _, err := bidi.Recv(); status.Code(err) != codes.Unavailable {
		t.Errorf("got %v, want Unavailable", err)
	}
}

func TestRoutesAndAltSvc(t *testing.T) {
	f := start(t)
	overQUIC := &quichttp.Transport{TLSClientConfig: f.id.Client()}
	defer overQUIC.Close()
	get := func(transport http.RoundTripper, url string) (string, string) {
		response, err := (&http.Client{Transport: transport}).Get(url)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body), response.Header.Get("Alt-Svc")
	}
	if body, _ := get(overQUIC, "https://"+f.address); body != "HTTP/3.0" {
		t.Errorf("the route saw %q", body)
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = f.services.Serve(listener) }()
	_, port, _ := net.SplitHostPort(f.address)
	for _, h2 := range []bool{false, true} {
		overTCP := &http.Transport{TLSClientConfig: f.id.Client(), ForceAttemptHTTP2: h2}
		for _, path := range []string{"/", "/godwit.echo.v1.Echo/Get?encoding=json&message=%7B%7D"} {
			if _, got := get(overTCP, "https://"+listener.Addr().String()+path); !strings.HasPrefix(got, `h3=":`+port+`"`) {
				t.Errorf("HTTP/2 %v, %s: Alt-Svc is %q", h2, path, got)
			}
		}
		overTCP.CloseIdleConnections()
	}
}

func TestServeKeepsTheUsersAltSvc(t *testing.T) {
	const mapped = `h3=":443"`
	services := godwit.NewServer()
	defer services.Stop()
	services.SetAltSvc(mapped)
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	server := http3.NewServer(services, testcert.New(t).Server())
	if err := errors.Join(server.Close(), server.Serve(socket)); err != nil || services.AltSvc() != mapped {
		t.Errorf("got %q, %v", services.AltSvc(), err)
	}
}
