package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/testcert"
)

const rawCall = rawUnary + "\r\n" + `{"text":"hi"}`

func rawPost(method, contentType, body string) string {
	return fmt.Sprintf("POST %s%s HTTP/1.1\r\nHost: a\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s", fixture.EchoPath, method, contentType, len(body), body)
}

// Plain calls are read by one parser and all else by net/http. Wherever the
// connection changes hands, and however its bytes arrive, no request is lost.
func TestHTTP1ConnectionCarriesAnyMixOfRequests(t *testing.T) {
	const hi, framed = `{"text":"hi"}`, "\x00\x00\x00\x00\x02\x18\x02"
	large := `{"text":"` + strings.Repeat("a", 100_000) + `"}`
	smuggler := rawPost("Unary", "text/plain", rawCall)
	exchanges := []struct{ request, want string }{
		{rawCall, hi},
		{rawCall + "\r\n", hi},
		{rawPost("Unary", "application/json", large), large},
		{rawPost("ServerStream", "application/connect+proto", framed), framed + framed + "\x02\x00\x00\x00\x02{}"},
		{smuggler, "unsupportedcontenttype"},
		{rawUnary + "Cookie: " + strings.Repeat("c", 6000) + "\r\n\r\n" + hi, hi},
		{rawUnary + "Cookie: " + strings.Repeat("c", 60_000) + "\r\n\r\n" + hi, hi},
		{"POST /page HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nBody", "page:Body"},
		{strings.Replace(rawUnary, "Content-Length: 13", "Transfer-Encoding: chunked", 1) + "\r\nd\r\n" + hi + "\r\n0\r\n\r\n", hi},
		{strings.ReplaceAll(rawCall, "\r\n", "\n"), hi},
	}
	address := fixture.ServeDemo(t, fixture.WebProtocols, godwit.HTTPHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(w, io.MultiReader(strings.NewReader("page:"), r.Body))
	})))
	for i, middle := range exchanges {
		text := rawCall + middle.request + rawCall
		for _, piece := range []int{len(text), 37 + len(text)/100} {
			conn, r := raw(t, address, "")
			go func() {
				for rest := text; rest != ""; rest = rest[min(piece, len(rest)):] {
					_, _ = io.WriteString(conn, rest[:min(piece, len(rest))])
				}
			}()
			for _, want := range []string{hi, middle.want, hi} {
				if response, body := readRaw(t, r); !strings.HasPrefix(body, want) || response.Close || response.Header.Get("Date") == "" {
					t.Fatalf("exchange %d in pieces of %d: got %v, %.100q; want %.100q", i, piece, response, body, want)
				}
			}
		}
	}
}

func TestHTTP1ConnectionMayStartWithAnEmptyLine(t *testing.T) {
	_, r := raw(t, fixture.ServeDemo(t, fixture.WebProtocols), "\r\n"+rawCall)
	if response, body := readRaw(t, r); response.StatusCode != http.StatusOK {
		t.Errorf("got %s, %q", response.Status, body)
	}
}

// A proxy may have found another end for such a request, so what follows it is
// not served (RFC 9112, sections 6.1 and 6.3).
func TestHTTP1ConnectionClosesAfterDoubtfulFraming(t *testing.T) {
	const (
		page    = "POST /page HTTP/1.1\r\nHost: a\r\n"
		both    = "Content-Length: 5\r\nTRANSFER-ENCODING: chunked\r\n\r\n0\r\n\r\n"
		old     = "POST /page HTTP/1.0\r\nConnection: keep-alive\r\n"
		chunked = "Transfer-Encoding: chunked\r\n\r\n"
		last    = "GET /page HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"
	)
	address := fixture.ServeDemo(t, fixture.WebProtocols, godwit.HTTPHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/clear" {
			clear(w.Header())
		}
	})))
	for request, want := range map[string]string{
		rawUnary + chunked + "2\r\n{}\r\n0\r\n\r\n": "200",
		page + both:                                             "200",
		page + "\r\n" + page + both:                             "200 200",
		"POST /clear HTTP/1.1\nHost: a\n" + both:                "200",
		"OPTIONS * HTTP/1.1\r\nHost: a\r\n" + both:              "200",
		old + chunked:                                           "200",
		page + "Content-Length: 0\r\nContent-Length: 1\r\n\r\n": "400",
		page + "Content-Length: -1\r\n\r\n":                     "400",
		page + "Content-Length : 0\r\n\r\n":                     "400",
		page + "Transfer-Encoding: gzip\r\n\r\n":                "501",

		// These leave no doubt, so the last request is answered too.
		page + "Content-Length: 0\r\n\r\n" + page + chunked + "0\r\n\r\n":    "200 200 200",
		fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", page, len(both), both): "200 200",
		"OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n":                              "200 200",
		old + "\r\n":                                                         "200 200",
	} {
		_, r := raw(t, address, request+last)
		var got []string
		for _, err := r.Peek(1); err == nil; _, err = r.Peek(1) {
			response, _ := readRaw(t, r)
			got = append(got, strconv.Itoa(response.StatusCode))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %v, want %s", request, got, want)
		}
	}
}

func TestHTTP1RequestThatArrivesDuringACallIsKept(t *testing.T) {
	started, proceed := make(chan struct{}, 2), make(chan struct{})
	conn, r := raw(t, fixture.ServeDemo(t, append(gated(func(ctx context.Context) error {
		left := ctx.Done() // from here on the server reads ahead, to see the client leave
		started <- struct{}{}
		select {
		case <-left:
		case <-proceed:
		}
		return ctx.Err()
	}), fixture.WebProtocols)...), rawCall)
	fixture.Await(t, started, "the first call")
	_, _ = io.WriteString(conn, rawCall)
	close(proceed)
	for range 2 {
		if response, body := readRaw(t, r); response.StatusCode != http.StatusOK {
			t.Errorf("got %s, %q", response.Status, body)
		}
	}
}

func TestHTTP1MetadataCannotForgeAResponse(t *testing.T) {
	_, r := raw(t, fixture.ServeDemo(t, append(gated(func(ctx context.Context) error {
		return grpc.SetHeader(ctx, metadata.MD{
			"x-name": {"a\r\nSet-Cookie: forged"}, "content-length": {"1"}, "Transfer-Encoding": {"chunked"}, "X-Fine": {"yes"},
		})
	}), fixture.WebProtocols)...), rawCall)
	if response, body := readRaw(t, r); response.Header.Get("Set-Cookie") != "" || response.Header.Get("X-Fine") != "yes" || body != `{"text":"hi"}` {
		t.Errorf("got %v, %q", response.Header, body)
	}
}

func TestHTTP1RefusalOfALargeBodyArrivesAndCloses(t *testing.T) {
	text := rawPost("Unary", "application/json", strings.Repeat(" ", 5<<20))
	conn, r := raw(t, fixture.ServeDemo(t, fixture.WebProtocols), "")
	go func() { _, _ = io.WriteString(conn, text) }()
	if response, body := readRaw(t, r); response.StatusCode != http.StatusTooManyRequests || !response.Close {
		t.Errorf("got %s, %q, close %v", response.Status, body, response.Close)
	}
}

func TestHTTP1RestOfARefusedRequestIsDrainedUpToALimit(t *testing.T) {
	address := fixture.ServeDemo(t, fixture.WebProtocols)
	for _, parser := range parsers {
		for size, kept := range map[int]bool{64 << 10: true, 1 << 20: false} {
			text := rawPost("Unary", "text/plain", strings.Repeat("a", size))
			conn, r := raw(t, address, "")
			go func() { _, _ = io.WriteString(conn, strings.Replace(text, "\r\n", "\r\n"+parser, 1)+rawCall) }()
			if response, _ := readRaw(t, r); response.StatusCode != http.StatusUnsupportedMediaType || response.Close == kept {
				t.Fatalf("%q, %d bytes: got %s, close %v", parser, size, response.Status, response.Close)
			}
			if _, err := http.ReadResponse(r, nil); (err == nil) != kept {
				t.Errorf("%q, %d bytes: the next request gave %v", parser, size, err)
			}
		}
	}
}

func TestIdleHTTP1ConnectionsAreClosed(t *testing.T) {
	for name, c := range map[string]struct {
		parameters keepalive.ServerParameters
		then       func(*godwit.Server)
	}{
		"idle":          {keepalive.ServerParameters{MaxConnectionIdle: 50 * time.Millisecond}, func(*godwit.Server) {}},
		"old":           {keepalive.ServerParameters{MaxConnectionAge: 50 * time.Millisecond}, func(*godwit.Server) {}},
		"graceful stop": {then: (*godwit.Server).GracefulStop},
		"stop":          {then: (*godwit.Server).Stop},
	} {
		for _, request := range []string{rawCall, "HEAD / HTTP/1.1\r\nHost: a\r\n\r\n"} {
			server := godwit.NewServer(fixture.WebProtocols, godwit.KeepaliveParams(c.parameters))
			_, r := raw(t, fixture.Serve(t, server), request)
			if _, err := r.Peek(1); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			go c.then(server)
			if _, err := io.ReadAll(r); err != nil {
				t.Errorf("%s: the server did not close the connection: %v", name, err)
			}
		}
	}
}

// parsers are header lines that choose who reads a request.
var parsers = []string{"", "Pragma: for net/http\r\n"}

func TestHTTP1CallOutlivesMaxConnectionAge(t *testing.T) {
	address := fixture.ServeDemo(t, append(gated(func(ctx context.Context) error {
		select {
		case <-godwit.Draining(ctx):
		case <-ctx.Done():
		}
		return ctx.Err()
	}), fixture.WebProtocols, godwit.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 50 * time.Millisecond}))...)
	for _, parser := range parsers {
		_, r := raw(t, address, rawUnary+parser+"\r\n"+`{"text":"hi"}`)
		if response, body := readRaw(t, r); body != `{"text":"hi"}` || !response.Close {
			t.Errorf("%q: got %s, %q, close %v", parser, response.Status, body, response.Close)
		}
		if _, err := io.ReadAll(r); err != nil {
			t.Errorf("%q: the server did not close the connection: %v", parser, err)
		}
	}
}

func TestHTTP1CallEndsWithMaxConnectionAgeGrace(t *testing.T) {
	for _, parser := range parsers {
		// On a busy machine the grace can pass before the handler starts.
		for grace, ran := 50*time.Millisecond, false; !ran; grace *= 4 {
			if grace > fixture.Patience {
				t.Fatalf("%q: the handler never ran", parser)
			}
			started := make(chan context.Context, 1)
			_, r := raw(t, fixture.ServeDemo(t, append(gated(func(ctx context.Context) error {
				started <- ctx
				<-ctx.Done()
				return ctx.Err()
			}), fixture.WebProtocols, godwit.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: time.Millisecond, MaxConnectionAgeGrace: grace}))...),
				rawUnary+parser+"\r\n"+`{"text":"hi"}`)
			if _, err := io.ReadAll(r); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatalf("%q: the server did not close the connection", parser)
			}
			if ran = len(started) > 0; ran {
				fixture.Await(t, (<-started).Done(), "the handler's context to end")
			}
		}
	}
}

// A client that kept the connection would queue its next call behind the handler.
func TestHTTP1ConnectionIsNotKeptBehindAHandlerPastItsDeadline(t *testing.T) {
	for _, parser := range parsers {
		address := fixture.ServeDemo(t, append(gated(func(ctx context.Context) error {
			<-ctx.Done()
			<-t.Context().Done()
			return nil
		}), fixture.WebProtocols)...)
		// On a busy machine a call can expire before its handler starts, and is then not at issue.
		for timeout := 20; ; timeout *= 4 {
			_, r := raw(t, address, fmt.Sprintf("%s%sConnect-Timeout-Ms: %d\r\n\r\n%s", rawUnary, parser, timeout, `{"text":"hi"}`))
			response, body := readRaw(t, r)
			if response.StatusCode == http.StatusGatewayTimeout && response.Close {
				break
			} else if timeout > 5000 {
				t.Fatalf("%q: got %s, %q, close %v", parser, response.Status, body, response.Close)
			}
		}
	}
}

func TestPlainHTTPToATLSPortIsToldSo(t *testing.T) {
	_, r := raw(t, fixture.ServeDemo(t, fixture.WebProtocols, godwit.TLSConfig(testcert.New(t).Server())), rawCall)
	if response, body := readRaw(t, r); response.StatusCode != http.StatusBadRequest || !strings.Contains(body, "https://") {
		t.Errorf("got %s, %q", response.Status, body)
	}
}
