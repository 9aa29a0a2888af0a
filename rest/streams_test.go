package rest_test

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"google.golang.org/genproto/googleapis/api/httpbody"
	"google.golang.org/grpc"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/rest"
)

const events = "Accept: text/event-stream"

func TestRepliesStreamAsLinesOrEvents(t *testing.T) {
	eachWay(t, func(t *testing.T, start way) {
		s := start(t, terse())
		const first, failure = `{"result":{"pages":1}}` + "\n", `{"error":{"code":5,"message":"gone"}}` + "\n"
		s.call("GET /v1/watch?pages=2", "").is(http.StatusOK, first+`{"result":{"pages":2}}`+"\n").has("Content-Type", "application/json")
		s.call("GET /v1/watch", "").is(http.StatusOK, "")
		s.call("GET /v1/watch?pages=1&title=gone", "").is(http.StatusOK, first+failure)
		s.call("GET /v1/watch?title=gone", "").is(http.StatusNotFound, failure)

		const event = `data: {"pages":1}` + "\n\n"
		s.call("GET /v1/watch?pages=1", "", events).is(http.StatusOK, event+"event: end\ndata: {}\n\n").has("Content-Type", "text/event-stream")
		s.call("GET /v1/watch?pages=1&title=gone", "", events).is(http.StatusOK, event+"event: error\n"+`data: {"code":5,"message":"gone"}`+"\n\n")
		s.call("GET /v1/watch?title=gone", "", events).is(http.StatusNotFound, failure)
		s.call("GET /v1/titles/t", "", events).is(http.StatusOK, `{"title":"t"}`)
	})
}

func TestAReplyArrivesBeforeItsStreamEnds(t *testing.T) {
	eachWay(t, func(t *testing.T, start way) {
		// The leak check finds a handler that does not hear that its client has left.
		response, err := start(t, terse()).open("GET /v1/watch?pages=1&name=wait", nil)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		line, err := bufio.NewReader(response.Body).ReadString('\n')
		if err != nil || compact(line) != `{"result":{"pages":1}}`+"\n" {
			t.Errorf("got %q, %v", line, err)
		}
	})
}

func TestRequestsStreamAsJSONValues(t *testing.T) {
	const body = ` {"title":"a}\"\\"}{"title":"b","sequel":{"tags":["]"]}}` + "\r\n\n" + `{}` + "\n"
	eachWay(t, func(t *testing.T, start way) {
		s := start(t, terse())
		const want = `{"tags":["a}\"\\","b",""]}`
		s.call("POST /v1/count", body).is(http.StatusOK, want)
		large := strings.Repeat("a", 1<<20)
		s.call("POST /v1/count", `{"name":"`+large+`"}{"title":"b"}`).is(http.StatusOK, `{"tags":["","b"]}`)
		s.call("POST /v1/count", "").is(http.StatusOK, "{}")
		s.call("POST /v1/count", `{}{"title":`).mentions(http.StatusBadRequest, "body")
		s.call("POST /v1/count", `{}]`).mentions(http.StatusBadRequest, "body")

		response, err := s.open("POST /v1/count", iotest.OneByteReader(strings.NewReader(body)))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if got, err := io.ReadAll(response.Body); err != nil || compact(string(got)) != want {
			t.Errorf("a byte at a time: got %s, %v", got, err)
		}
	})
}

func TestHTTPBodyStreams(t *testing.T) {
	s := overHTTP1(t, terse())
	s.call("POST /v1/mirror", "a", "Content-Type: text/csv").is(http.StatusOK, "a\n").has("Content-Type", "text/csv")
	s.call("POST /v1/mirror", "!", "Content-Type: text/csv").is(http.StatusOK, "!\n"+`{"error":{"code":15,"message":"the disk failed"}}`+"\n")

	eachWay(t, func(t *testing.T, start way) {
		s := start(t, terse(rest.RawRequests(), rest.RawStreams()))
		large := strings.Repeat("0123456789", 20_000)
		s.call("POST /v1/mirror", large).is(http.StatusOK, large)

		response, err := s.open("POST /v1/mirror", strings.NewReader("!"))
		if err == nil {
			defer response.Body.Close()
			_, err = io.ReadAll(response.Body)
		}
		if err == nil {
			t.Error("a download that failed looks whole")
		}
	})
}

// Each piece is a message to the handler, and over HTTP/1.1 a system call too.
func TestAnUploadArrivesInLargePieces(t *testing.T) {
	const size, leastMeanPiece = 4 << 20, 1 << 10
	for _, name := range []string{"HTTP1", "HTTP1 through nethttp", "HTTP2", "mounted"} {
		var pieces atomic.Int64
		count := godwit.StreamInterceptor(func(_ any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, _ grpc.StreamHandler) error {
			for stream.RecvMsg(new(httpbody.HttpBody)) == nil {
				pieces.Add(1)
			}
			return nil
		})
		ways[name](t, terse(), count).call("POST /v1/mirror", strings.Repeat("a", size), "Content-Type: image/png").is(http.StatusOK, "")
		if got := pieces.Load(); got == 0 || got > size/leastMeanPiece {
			t.Errorf("%s: %d bytes came in %d pieces", name, size, got)
		}
	}
}

func TestAnUnfinishedRequestCountsAgainstBufferedBytes(t *testing.T) {
	for _, name := range []string{"HTTP1", "HTTP2"} {
		s := ways[name](t, terse(), godwit.MaxBufferedBytes(256<<10))
		small := `{"name":"` + strings.Repeat("a", 100<<10) + `"}`
		s.call("POST /v1/count", strings.Repeat(small, 2)).mentions(http.StatusOK, "tags")

		// The server may close the connection before the client has sent it all.
		large := `{"name":"` + strings.Repeat("a", 3<<20) + `"}`
		response, err := s.open("POST /v1/count", strings.NewReader(large))
		if err != nil {
			continue
		}
		response.Body.Close()
		if response.StatusCode != http.StatusServiceUnavailable {
			t.Errorf("%s: got status %d", name, response.StatusCode)
		}
	}
}
