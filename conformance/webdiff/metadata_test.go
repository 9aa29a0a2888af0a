package webdiff_test

import (
	"context"
	"net"
	"net/http"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
)

// sendAwkwardHeader posts all that a browser or a proxy may add to a request.
func sendAwkwardHeader(t *testing.T, s *site, post posting) sighting {
	t.Helper()
	request := newRequest(t, s, http.MethodPost, post.path, post.body)
	request.Header = http.Header{
		"Content-Type": {post.contentType}, "User-Agent": {"Navigateur à la mode"}, "Accept": {"application/grpc-web-text"},
		"Content-Encoding": {"identity"}, "Accept-Encoding": {"br"}, "Grpc-Accept-Encoding": {"br"}, "Expect": {"100-continue"},
		"Connect-Protocol-Version": {"1"}, "Connect-Timeout-Ms": {"60000"}, "Te": {"trailers"}, "Proxy-Authorization": {"Basic x"},
		"Cookie": {"theme=dark; name=Zoë; session=abc"}, "Authorization": {"Bearer x"}, "X-Key-Bin": {"AP8"},
		"X-It's": {"a token"}, "X-Names": {"José", "Ann", "tab\tbed"},
	}
	if s.httpMajor == 1 {
		request.Header["Connection"] = []string{"keep-alive, X-Hop", "upgrade,HTTP2-Settings"}
		for _, key := range []string{"X-Hop", "Keep-Alive", "Proxy-Connection", "Upgrade", "Http2-Settings"} {
			request.Header.Set(key, "1")
		}
	}
	if response, body := do(t, s, request); response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s: %s", post.name, response.Status, body)
	}
	return s.echo.take()
}

func TestWebMetadataCanBeForwardedUnchanged(t *testing.T) {
	backend := newGodwitSite(t, way{httpMajor: 2})
	stock, err := grpc.NewClient("passthrough:///localhost", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return backend.dial(ctx) }))
	if err != nil {
		t.Fatal(err)
	}
	defer stock.Close()
	clients := map[string]grpc.ClientConnInterface{"grpc-go": stock}
	for _, protocol := range []godwit.Protocol{godwit.GRPC, godwit.GRPCWeb, godwit.Connect, godwit.Twirp} {
		clients[protocol.String()] = dialGodwit(t, backend, "localhost", protocol)
	}
	onEveryWay(t, func(t *testing.T, p pair) {
		for _, post := range []posting{postings[0], postings[1], postings[2], twirpPosting} {
			incoming := sendAwkwardHeader(t, p.godwit, post).incoming
			wantSame(t, metadata.MD{
				":authority": {"localhost"}, "content-type": {post.contentType}, "accept": {"application/grpc-web-text"},
				"cookie": {"theme=dark; session=abc"}, "authorization": {"Bearer x"}, "x-key-bin": {"\x00\xff"}, "x-names": {"Ann"},
			}, incoming)
			for name, conn := range clients {
				_, err := echopb.NewEchoClient(conn).Unary(metadata.NewOutgoingContext(t.Context(), incoming), &echopb.Message{Text: "onward"})
				if got := backend.echo.take().view.Header.Get("Authorization"); err != nil || got != "Bearer x" {
					t.Errorf("from %s to a client of %s: the backend saw %q, and the call got %v", post.name, name, got, err)
				}
			}
		}
	})
}

func TestAdaptedHandlersSeeWhatMetadataLeavesOut(t *testing.T) {
	onEveryWay(t, func(t *testing.T, p pair) {
		for _, post := range postings[:3] {
			header := compare(t, p, func(s *site) http.Header { return sendAwkwardHeader(t, s, post).view.Header })
			wantSame(t, []string{"José", "Ann", "tab\tbed"}, header["X-Names"])
		}
	})
}

// A client must not get a header past such an interceptor by hiding it from metadata.
func TestAnInterceptorsMetadataIsWhatAnAdaptedHandlerSees(t *testing.T) {
	s := newGodwitSite(t, way{httpMajor: 1}, godwit.UnaryInterceptor(
		func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			md, _ := metadata.FromIncomingContext(ctx)
			for _, name := range []string{"authorization", "x-hop", "x-names"} {
				md.Delete(name)
			}
			md.Set("x-user", "ann")
			return next(metadata.NewIncomingContext(ctx, md), request)
		}))
	header := sendAwkwardHeader(t, s, postings[0]).view.Header
	for key, want := range map[string]string{
		"Authorization": "", "X-Hop": "", "X-Names": "",
		"X-User": "ann", "X-Key-Bin": "AP8", "Host": "localhost", "Content-Length": "2", "Connect-Timeout-Ms": "60000",
	} {
		if got := header.Get(key); got != want {
			t.Errorf("%s is %q, want %q", key, got, want)
		}
	}
}
