package webdiff_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/h2test"
)

// These are only names in requests: every connection goes to the test's own site.
var authorities = []string{
	"a.test", "A.Test.:8080", "a.test:", ":80", "under_score.test", "[::1]", "[::1]:443", "[fe80::1%25eth0]:80", "[fe80::1%eth0]",
	"%2Ftmp%2Fa.sock", "100%", "/tmp/a.sock", "two words", "bücher.test", "user@a.test", "user:secret@a.test", "",
}

// A rawAnswer is the start of a response, and what its handler saw.
type rawAnswer struct {
	Status  string // or "reset"
	Route   string
	Handler handlerView
}

func (s *site) newRawAnswer(status, route string) rawAnswer {
	view := s.echo.take().view
	view.AtStart, view.AtEnd = infoView{}, infoView{} // The test of servers compares these.
	return rawAnswer{status, route, view}
}

var hostRoute = posting{"route", "/host", "text/plain", ""}

func sendHTTP1(t *testing.T, s *site, request string) rawAnswer {
	t.Helper()
	conn, err := s.dial(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	conn.SetDeadline(time.Now().Add(patience))
	if _, err := io.WriteString(conn, request); err != nil {
		t.Fatal(err)
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		t.Fatal(err)
	}
	return s.newRawAnswer(response.Status[:3], response.Header.Get("X-Seen"))
}

// http1 returns a request whose target starts with origin, and that has lines in its header.
func (p posting) http1(origin, version, lines string) string {
	return fmt.Sprintf("POST %s%s %s\r\n%sContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s", origin, p.path, version, lines, p.contentType, len(p.body), p.body)
}

// sendHTTP2 sends a request that has fields after its other pseudo-headers.
func sendHTTP2(t *testing.T, s *site, p posting, fields ...string) rawAnswer {
	t.Helper()
	peer := h2test.Dial(t, s.address)
	head := append([]string{":method", "POST", ":scheme", "http", ":path", p.path}, fields...)
	peer.Headers(1, false, append(head, "content-type", p.contentType)...)
	peer.Data(1, true, []byte(p.body))
	first := peer.Next(1)
	if first.Type == http2.FrameRSTStream {
		return s.newRawAnswer("reset", "")
	}
	for frame := first; !frame.End && frame.Type != http2.FrameRSTStream; {
		frame = peer.Next(1)
	}
	return s.newRawAnswer(first.Get(":status"), first.Get("x-seen"))
}

var rawPostings = []posting{postings[0], postings[1], postings[2], hostRoute}

func TestHTTP1HostsAndHeadersMeanTheSame(t *testing.T) {
	onEveryPlainWay(t, 1, func(t *testing.T, p pair) {
		for _, post := range rawPostings {
			served := []string{
				post.http1("http://absolute.test:81", "HTTP/1.1", "Host: ignored.test\r\n"),
				post.http1("http://user@[::1]", "HTTP/1.1", "Host: ignored.test\r\n"),
				post.http1("", "HTTP/1.0", ""),
				post.http1("", "HTTP/1.1", "Host: a.test\r\nConnection: keep-alive\r\nCookie: a=1\r\nCookie: b=2\r\nX-Key-Bin: AA==, AP8\r\n"),
				post.http1("", "HTTP/1.1", "Host: a.test\r\nConnection: close, X-Hop\r\nX-Hop: 1\r\nKeep-Alive: timeout=5\r\nTE: trailers\r\n"),
			}
			for _, request := range served {
				if got := compare(t, p, func(s *site) rawAnswer { return sendHTTP1(t, s, request) }); got.Status != "200" {
					t.Errorf("%q got status %s", request, got.Status)
				}
			}
			for _, authority := range authorities {
				request := post.http1("", "HTTP/1.1", "Host: "+authority+"\r\n")
				compare(t, p, func(s *site) rawAnswer { return sendHTTP1(t, s, request) })
			}
		}
	})
}

func TestHTTP2AuthoritiesAndHeadersMeanTheSame(t *testing.T) {
	heads := [][]string{
		{},
		{"host", "only.test"},
		{"host", "first.test", "host", "second.test"},
		{"host", "user@a.test"},
		{":authority", "a.test", "host", "b.test"},
		{":authority", "a.test", "cookie", "a=1", "x-between", "1", "cookie", "b=2", "trailer", "X-Sum", "expect", "nothing"},
	}
	for _, authority := range authorities {
		heads = append(heads, []string{":authority", authority})
	}
	onEveryPlainWay(t, 2, func(t *testing.T, p pair) {
		for _, post := range rawPostings {
			for _, fields := range heads {
				got := compare(t, p, func(s *site) rawAnswer { return sendHTTP2(t, s, post, fields...) })
				hasUserinfo := strings.Contains(strings.Join(fields, ""), "@")
				if served := got.Status == "200"; served == hasUserinfo {
					t.Errorf("%s with %q got status %s", post.name, fields, got.Status)
				}
			}
		}
	})
}

// Clients probe for services such as health, with whatever their target was.
func TestAnUnknownGRPCMethodIsUnimplementedAtAnyAuthority(t *testing.T) {
	peer := h2test.Dial(t, newGodwitSite(t, way{httpMajor: 2}).address)
	stream := uint32(1)
	for _, authority := range []string{"/tmp/a.sock", "tmp/a.sock", "unix:///tmp/a.sock", "@abstract", "bücher.test"} {
		peer.Headers(stream, true, ":method", "POST", ":scheme", "http", ":path", "/no.Such/Method", ":authority", authority, "content-type", "application/grpc")
		peer.ExpectStatus(stream, codes.Unimplemented)
		stream += 2
	}
}

func TestWebClientsSendAnAuthorityThatNetHTTPTakes(t *testing.T) {
	for _, w := range ways[:2] {
		s := newStockSite(t, w)
		zoned := map[int]string{1: "[fe80::1]:80", 2: "[fe80::1%25eth0]:80"}[w.httpMajor]
		for target, want := range map[string]string{
			"[::1]:80": "[::1]:80", "[fe80::1%25eth0]:80": zoned, "under_score.test": "under_score.test",
			"user@a.test:80": "a.test:80", "tmp/a.sock": "tmp%2Fa.sock", ":80": "localhost:80",
		} {
			for _, protocol := range []godwit.Protocol{godwit.Connect, godwit.GRPCWeb} {
				play(t, adaptedTransport(dialGodwit(t, s, target, protocol), scenes[0]), unarySpec, scenes[0])
				if got := s.echo.take().view.Header.Get("Host"); got != want {
					t.Errorf("%v over %s sent the target %q as %q, want %q", protocol, w.name, target, got, want)
				}
			}
		}
	}
}
