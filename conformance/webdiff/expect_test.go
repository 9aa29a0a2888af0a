package webdiff_test

import (
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	"github.com/godwit/godwit/internal/test/h2test"
)

// A posting is a web request that is written out by hand.
type posting struct{ name, path, contentType, body string }

var postings = []posting{
	{"Connect", unarySpec.Procedure, "application/json", "{}"},
	{"Connect stream", serverSpec.Procedure, "application/connect+json", string(h2test.Envelope(0, []byte("{}")))},
	{"gRPC-Web", unarySpec.Procedure, "application/grpc-web+json", string(h2test.Envelope(0, []byte("{}")))},
	{"route", "/trailers", "text/plain", "upload"},
}

// connect-go does not speak these.
var (
	twirpPosting = posting{"Twirp", "/twirp" + unarySpec.Procedure, "application/json", "{}"}
	textPosting  = posting{"gRPC-Web text", unarySpec.Procedure, "application/grpc-web-text", "AAAAAAA="}
)

type continuation struct {
	Continues, Status int
	Expect            []string // as the handler saw it
}

// postExpecting holds a request's body back until the server asks for it.
func postExpecting(t *testing.T, s *site, p posting, header ...string) continuation {
	t.Helper()
	var continues atomic.Int32
	request := newRequest(t, s, http.MethodPost, p.path, p.body)
	request.Header.Set("Content-Type", p.contentType)
	request.Header.Set("Expect", "100-Continue")
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	trace := &httptrace.ClientTrace{Got1xxResponse: func(int, textproto.MIMEHeader) error {
		continues.Add(1)
		return nil
	}}
	response, _ := do(t, s, request.WithContext(httptrace.WithClientTrace(t.Context(), trace)))
	return continuation{int(continues.Load()), response.StatusCode, s.echo.take().view.Header["Expect"]}
}

func TestAWaitingClientIsAskedOnceForItsBody(t *testing.T) {
	onEveryWay(t, func(t *testing.T, p pair) {
		wantOne := func(name string, got continuation) {
			if got.Continues != 1 || got.Status != http.StatusOK {
				t.Errorf("%s: got %+v, want one 100 and then 200", name, got)
			}
		}
		for _, post := range postings {
			wantOne(post.name, compare(t, p, func(s *site) continuation { return postExpecting(t, s, post) }))
		}
		for _, post := range []posting{twirpPosting, textPosting} {
			wantOne(post.name, postExpecting(t, p.godwit, post))
		}
	})
}

func TestARefusedClientIsNotAskedForItsBody(t *testing.T) {
	wrongType := posting{"wrong type", unarySpec.Procedure, "text/plain", "{}"}
	route := posting{"route", "/trailers?refuse", "text/plain", "upload"}
	tooLarge := posting{"too large", unarySpec.Procedure, "application/json", strings.Repeat(" ", 2*maxMessage)}
	onEveryWay(t, func(t *testing.T, p pair) {
		wantNone := func(name string, got continuation) {
			if got.Continues != 0 {
				t.Errorf("%s: got %+v, want no 100", name, got)
			}
		}
		for _, post := range []posting{postings[0], postings[1], postings[2], wrongType, route} {
			got := postExpecting(t, p.godwit, post, "X-Act", "refuse")
			wantNone(post.name, got)
			// Over HTTP/1.1, connect-go holds its refusal back until the unwanted body has come.
			if p.stock.httpMajor == 2 {
				wantSame(t, postExpecting(t, p.stock, post, "X-Act", "refuse"), got)
			}
		}
		wantNone("Twirp", postExpecting(t, p.godwit, twirpPosting, "X-Act", "refuse"))
		wantNone(tooLarge.name, postExpecting(t, p.godwit, tooLarge)) // connect-go reads before it counts.
	})
}

func TestAStreamThatAnswersFirstStillAsksForItsBody(t *testing.T) {
	got := postExpecting(t, newGodwitSite(t, way{httpMajor: 2}), postings[1], "X-Act", "greet")
	wantSame(t, continuation{Continues: 1, Status: http.StatusOK}, got)
}

// A gateway may copy Expect into a call's metadata, and grpc-go sends no 100 for it.
func TestGRPCTakesExpectForMetadata(t *testing.T) {
	s := newGodwitSite(t, way{httpMajor: 2})
	peer := h2test.Dial(t, s.address)
	peer.Open(1, unarySpec.Procedure, "expect", "100-continue", "cookie", "a=1", "cookie", "b=2")
	peer.ExpectSilence()
	peer.Data(1, true, h2test.Envelope(0, nil))
	if first := peer.Next(1); first.Type != http2.FrameHeaders || first.Get(":status") != "200" {
		t.Errorf("the first frame is %v", first)
	}
	incoming := s.echo.take().incoming
	wantSame(t, [][]string{{"100-continue"}, {"a=1", "b=2"}}, [][]string{incoming["expect"], incoming["cookie"]})
}
