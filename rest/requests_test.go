package rest_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/rest"
)

const (
	form   = "Content-Type: application/x-www-form-urlencoded"
	asJSON = "Content-Type: application/json"
)

func TestPathQueryAndBodyMakeTheRequest(t *testing.T) {
	cases := []struct{ line, body, want string }{
		{"GET /v1/shelves/a/books/b", "", `{"name":"shelves/a/books/b"}`},
		{"DELETE /v1/shelves/a/books/b?pages=3", "", `{"name":"shelves/a/books/b","pages":3}`},
		{"GET /v1/titles/a%20b+c%2Fd%25", "", `{"title":"a b+c/d%"}`},
		{"GET /v1/titles/a:b", "", `{"title":"a:b"}`},
		{"GET /v1/pages/7/POETRY/next", "", `{"pages":7,"genre":"POETRY","sequel":{"title":"next"}}`},
		{"GET /v1/tags/a,b", "", `{"tags":["a","b"]}`},
		{"GET /v1/paths", "", `{}`},
		{"GET /v1/paths/a/b%2Fc/%C3%A9", "", `{"name":"a/b%2Fc/é"}`},
		{"GET /v1/middle/a/b/end/c:peek", "", `{"name":"a/b","title":"c"}`},
		{"PURGE /v1/any/a", "", `{"title":"a"}`},

		{"GET /v1/titles/t?tags=a&tags=b+c&labels[x]=1&labels%5By%5D=2&genre=1&unknown=1", "", `{"title":"t","genre":"POETRY","tags":["a","b c"],"labels":{"x":"1","y":"2"}}`},
		{"GET /v1/titles/t?sequel.sequel.pages=2&createTime=2020-01-02T03:04:05Z&loan=1m30s&signed=false", "",
			`{"title":"t","sequel":{"sequel":{"pages":2}},"createTime":"2020-01-02T03:04:05Z","loan":"90s","signed":false}`},
		{"GET /v1/titles/t?notes=%7B%22a%22:1%7D&cover=-_8&price=-Infinity&branch=9", "", `{"title":"t","notes":{"a":1},"cover":"+/8=","price":"-Infinity","branch":"9"}`},

		{"POST /v1/shelves/a/books?pages=1", `{"title":"t","newer":1}`, `{"name":"shelves/a","title":"t"}`},
		{"POST /v1/shelves/a/books", "", `{"name":"shelves/a"}`},
		{"POST /v1/shelves/a/books/b:copy?pages=1&sequel.pages=2", `{"title":"t"}`, `{"name":"shelves/a/books/b","pages":1,"sequel":{"title":"t"}}`},
		{"PUT /v1/titles/t/tags", `["a"]`, `{"title":"t","tags":["a"]}`},

		// The path wins over the body and the query.
		{"POST /v1/shelves/a/books", `{"name":"shelves/secret"}`, `{"name":"shelves/a"}`},
		{"PUT /v1/tags/a", `{"tags":["secret"]}`, `{"tags":["a"]}`},
		{"GET /v1/titles/t?title=secret", "", `{"title":"t"}`},
		{"GET /v1/pages/1/0/t?sequel.title=secret&sequel=x&sequel.pages=2", "", `{"pages":1,"sequel":{"title":"t","pages":2}}`},

		{"PATCH /v1/shelves/a/books/b", `{"title":"","sequel":{"createTime":null},"labels":{"a":1},"notes":{"x":{"y":1}}}`,
			`{"book":{"name":"shelves/a/books/b","labels":{"a":"1"},"sequel":{},"notes":{"x":{"y":1}}},"updateMask":"labels,notes.x.y,sequel.createTime,title"}`},
		{"PATCH /v1/shelves/a/books/b?updateMask=pages", `{"title":"t"}`, `{"book":{"name":"shelves/a/books/b","title":"t"},"updateMask":"pages"}`},

		{"GET /v1/only/sequel?sequel.pages=1&pages=2", "", `{"pages":1}`},
		{"GET /v1/only/tags?tags=a&tags=b", "", `["a","b"]`},
		{"GET /v1/only/tags", "", `[]`},
		{"GET /v1/only/labels?labels[b]=2&labels[a]=1", "", `{"a":1,"b":2}`},
		{"GET /v1/only/genre?genre=1", "", `"POETRY"`},
	}
	eachWay(t, func(t *testing.T, start way) {
		s := start(t, terse())
		for _, c := range cases {
			s.call(c.line, c.body).is(http.StatusOK, c.want).has("Content-Type", "application/json")
		}
		s.call("HEAD /v1/titles/t", "").is(http.StatusOK, "").has("Content-Length", "13")
	})
}

func TestNullInABodyOfScalarsIsZero(t *testing.T) {
	config := rest.ServiceConfig([]byte(`http: {rules: [{selector: godwit.shelf.v1.Shelves.Unannotated, put: /labels, body: labels}]}`))
	s := overHTTP1(t, terse(config))
	s.call("PUT /v1/titles/t/tags", `["null", null ]`).is(http.StatusOK, `{"title":"t","tags":["null",""]}`)
	s.call("PUT /v1/titles/t/tags", `null`).is(http.StatusOK, `{"title":"t"}`)
	s.call("PUT /v1/titles/t/tags", `{"a":null}`).mentions(http.StatusBadRequest, "tags")
	s.call("PUT /labels", `{"a":null,"b":9007199254740993}`).is(http.StatusOK, `{"labels":{"a":"0","b":"9007199254740993"}}`)
}

func TestFormsStandForQueries(t *testing.T) {
	s := overHTTP1(t, terse())
	s.call("POST /v1/titles/t?tags=b", "tags=a&pages=1", form).is(http.StatusOK, `{"title":"t","pages":1,"tags":["a","b"]}`)
	s.call("POST /v1/shelves/a/books/b", "pages=1", form, "X-HTTP-Method-Override: delete").is(http.StatusOK, `{"name":"shelves/a/books/b","pages":1}`)
	s.call("POST /v1/shelves/a/books", `{"title":"from curl"}`, form).is(http.StatusOK, `{"name":"shelves/a","title":"from curl"}`)
	s.call("POST /v1/titles/t", "{}", "X-HTTP-Method-Override: GET").mentions(http.StatusMethodNotAllowed, "Method Not Allowed")
}

func TestBadRequestsNameTheirField(t *testing.T) {
	cases := []struct{ line, body, want string }{
		{"GET /v1/pages/many/0/t", "", "field pages"},
		{"GET /v1/pages/1/PROSE/t", "", "field genre"},
		{"GET /v1/titles/%FF", "", "field title"},
		{"GET /v1/titles/t?pages=3000000000", "", "pages"},
		{"GET /v1/titles/t?pages=1&pages=2", "", "given twice"},
		{"GET /v1/titles/t?create_time=2020-01-01T00:00:00Z&createTime=2020-01-01T00:00:00Z", "", "given twice"},
		{"GET /v1/titles/t?sequel.createTime=noon", "", "sequel.createTime"},
		{"GET /v1/titles/t?price=0x10", "", "price"},
		{"GET /v1/titles/t?person=a&branch=1", "", "oneof owner"},
		{"GET /v1/titles/t?pages.x=1", "", "field pages is not a single message"},
		{"GET /v1/titles/t?labels=1", "", "labels[key]=value"},
		{"GET /v1/titles/t?pages[a]=1", "", "not a map"},
		{"GET /v1/titles/t?name=%zz", "", "name"},
		{"GET /v1/titles/t?name=a;pages=1", "", "semicolon"},
		{"POST /v1/shelves/a/books", `{"sequel":{"pages":"x"}}`, "sequel.pages"},
		{"POST /v1/shelves/a/books", `{} {}`, "body"},
		{"PUT /v1/titles/t/tags", `[],"name":"secret"`, "field tags"},
		{"PATCH /v1/shelves/a/books/b", `{"tilte":"t"}`, "tilte"},
		{"GET /v1/watch?pages=x", "", "pages"},
	}
	s := overHTTP1(t, terse())
	for _, c := range cases {
		s.call(c.line, c.body).mentions(http.StatusBadRequest, c.want).mentions(http.StatusBadRequest, `{"code":3,`)
	}
	s.call("GET /v1/titles/t", "", "Grpc-Timeout: soon").mentions(http.StatusBadRequest, "soon")
	s.call("POST /v1/shelves/a/books", "{}", "Content-Encoding: br").mentions(http.StatusUnsupportedMediaType, "br")
	s.call("PUT /v1/files/a", "n", "Content-Type: text/csv", "Content-Encoding: rot13").mentions(http.StatusUnsupportedMediaType, "rot13")
}

func TestHeadersThatTheGatewayTolerates(t *testing.T) {
	s := overHTTP1(t, terse())
	s.call("POST /v1/shelves/a/books", "{}", "Content-Encoding: UTF-8").is(http.StatusOK, `{"name":"shelves/a"}`)
	s.call("GET /v1/titles/t", "", "Content-Encoding: gzip").is(http.StatusOK, `{"title":"t"}`)
	s.call("GET /v1/watch?pages=1", "", "Accept: application/json, text/event-stream").is(http.StatusOK, `{"result":{"pages":1}}`+"\n")
	for _, timeout := range []string{"", "600000000000n", "18446744073709551615H"} {
		s.call("GET /v1/titles/t", "", "Grpc-Timeout: "+timeout).is(http.StatusOK, `{"title":"t"}`)
	}
	s.call("GET /v1/watch?name=waits", "", "Grpc-Timeout: 0001000000n").mentions(http.StatusGatewayTimeout, `"code":4`)
}

// endNoter is a body that notes when it has been read to its end.
type endNoter struct {
	io.Reader
	ended atomic.Bool
}

func (n *endNoter) Read(p []byte) (int, error) {
	count, err := n.Reader.Read(p)
	if err != nil {
		n.ended.Store(true)
	}
	return count, err
}

func TestABodyThatNoRuleReadsIsAwaited(t *testing.T) {
	eachWay(t, func(t *testing.T, start way) {
		body := &endNoter{Reader: strings.NewReader(strings.Repeat(" ", 3<<20))}
		s := start(t, terse(), before(func(context.Context) error {
			if !body.ended.Load() {
				return errors.New("the handler ran before the request had ended")
			}
			return nil
		}))
		response, err := s.open("DELETE /v1/shelves/a/books/b", body)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != http.StatusOK {
			t.Errorf("got status %d", response.StatusCode)
		}
		start(t, terse(), godwit.MaxRecvMsgSize(100)).call("DELETE /v1/shelves/a/books/b", strings.Repeat(" ", 101)).
			is(http.StatusOK, `{"name":"shelves/a/books/b"}`)
	})
}

func TestEscapesReachNoOtherRoute(t *testing.T) {
	eachWay(t, func(t *testing.T, start way) {
		s := start(t, terse())
		const notFound = `{"code":5,"message":"Not Found"}`
		s.call("GET /v1/shelves%2Fa/books/b", "").is(http.StatusNotFound, notFound)
		s.call("GET /v1/shelves/a%2fbooks%2fb", "").is(http.StatusNotFound, notFound)
		// With a byte that should have been escaped, package url would escape the path afresh.
		s.call("GET /v1/shelves/a%2Fbooks%2Fb^", "").is(http.StatusNotFound, notFound)
		s.call("GET /v1/shelves/a%2Fbooks%2Fb/books/c", "").is(http.StatusOK, `{"name":"shelves/a%2Fbooks%2Fb/books/c"}`)
		s.call("GET /v1/x/../titles/t", "").is(http.StatusNotFound, notFound)
		s.call("GET /v1//titles/t", "").is(http.StatusNotFound, notFound)
		for _, path := range []string{"paths/a/../b", "paths/%2e%2E/b", "titles/.", "shelves/../books/b", "middle/end/..:peek"} {
			s.call("GET /v1/"+path, "").mentions(http.StatusBadRequest, "segment")
		}
		for _, path := range []string{"shelves//books/b", "pages/1//t"} {
			s.call("GET /v1/"+path, "").mentions(http.StatusBadRequest, "doubled slash")
		}
		s.call("PUT /v1/shelves/a/books/b", "").
			is(http.StatusMethodNotAllowed, `{"code":12,"message":"Method Not Allowed"}`).has("Allow", "DELETE, GET, PATCH")
	})
}

func TestADoubledSlashMayBePartOfAName(t *testing.T) {
	config := rest.ServiceConfig([]byte(`http: {rules: [
		{selector: godwit.shelf.v1.Shelves.Unannotated, get: /v1/paths/secret, additional_bindings: [{get: "/v2/{title}/{name=**}"}]}]}`))
	eachWay(t, func(t *testing.T, start way) {
		s := start(t, terse(config))
		s.call("GET /v1/paths/gs://bucket/a", "").is(http.StatusOK, `{"name":"gs://bucket/a"}`)
		s.call("GET /v1/paths///host/a/", "").is(http.StatusOK, `{"name":"//host/a/"}`)
		s.call("GET /v1/middle/a//b/end/c:peek", "").is(http.StatusOK, `{"name":"a//b","title":"c"}`)
		// Without the doubling, the first has another rule and the second another title.
		s.call("GET /v1/paths//secret", "").mentions(http.StatusBadRequest, "doubled slash")
		s.call("GET /v2//a/b", "").mentions(http.StatusBadRequest, "doubled slash")
	})
}

func TestLimits(t *testing.T) {
	s := overHTTP1(t, terse())
	parameters := func(n int) string { return "GET /v1/titles/t?" + strings.Repeat("x=1&", n) }
	s.call(parameters(10_000), "").is(http.StatusOK, `{"title":"t"}`)
	s.call(parameters(10_001), "").mentions(http.StatusBadRequest, "more than 10000 parameters")

	values := func(n int) string { return "GET /v1/tags/a" + strings.Repeat(",a", n-1) }
	s.call(values(10_000), "").mentions(http.StatusOK, "tags")
	s.call(values(10_001), "").mentions(http.StatusBadRequest, "more than 10000 values")

	deep := func(n int) string { return "GET /v1/titles/t?" + strings.Repeat("sequel.", n-1) + "pages=1" }
	s.call(deep(32), "").mentions(http.StatusOK, "pages")
	s.call(deep(33), "").mentions(http.StatusBadRequest, "more than 32 fields deep")

	notes := func(n int) string {
		return "GET /v1/titles/t?notes=" + strings.Repeat("%7B%22a%22:", n) + "1" + strings.Repeat("%7D", n)
	}
	s.call(notes(90), "").mentions(http.StatusOK, "notes")
	s.call(notes(101), "").mentions(http.StatusBadRequest, "notes")

	segments := func(n int) string { return "GET /v1/paths" + strings.Repeat("/a", n-2) }
	s.call(segments(1024), "").mentions(http.StatusOK, "a/a")
	s.call(segments(1025), "").mentions(http.StatusNotFound, "Not Found")

	nested := func(n int) string { return strings.Repeat(`{"sequel":`, n-1) + "{}" + strings.Repeat("}", n-1) }
	s.call("POST /v1/shelves/a/books", nested(1000)).mentions(http.StatusOK, "sequel")
	s.call("POST /v1/shelves/a/books", nested(1001)).mentions(http.StatusBadRequest, "depth")

	mask := func(key int) string {
		return `{"notes":{"` + strings.Repeat("k", key) + `":{"a":1,"b":1,"c":1,"d":1}}}`
	}
	s.call("PATCH /v1/shelves/a/books/b", mask(250_000)).mentions(http.StatusOK, "updateMask")
	s.call("PATCH /v1/shelves/a/books/b", mask(270_000)).mentions(http.StatusBadRequest, "longer than 1048576 bytes")
}

func TestLimitsOnMessagesHold(t *testing.T) {
	eachWay(t, func(t *testing.T, start way) {
		s := start(t, terse(), godwit.MaxRecvMsgSize(100), godwit.MaxSendMsgSize(200))
		book := func(size int) string { return `{"title":"` + strings.Repeat("a", size-12) + `"}` }
		s.call("POST /v1/shelves/a/books", book(100)).mentions(http.StatusOK, "aaa")
		s.call("POST /v1/shelves/a/books", book(101)).mentions(http.StatusTooManyRequests, "larger than max")
		s.call("POST /v1/count", book(100)+book(100)).mentions(http.StatusOK, "aaa")
		s.call("POST /v1/count", book(100)+book(101)).mentions(http.StatusTooManyRequests, "larger than max")
		s.call("GET /v1/titles/t?name="+strings.Repeat("a", 100), "").mentions(http.StatusTooManyRequests, "larger than max")
		s.call("GET /v1/titles/"+strings.Repeat("a", 200), "").mentions(http.StatusTooManyRequests, "larger than max")
	})
}

func TestHTTPBodyIsRaw(t *testing.T) {
	eachWay(t, func(t *testing.T, start way) {
		s := start(t, rest.ServerOption())
		s.call("PUT /v1/files/a", "\x00\xff,b", "Content-Type: text/csv").is(http.StatusOK, "\x00\xff,b").has("Content-Type", "text/csv")
		s.call("PUT /v1/files/a", "").is(http.StatusOK, "").has("Content-Type", "application/octet-stream")
	})
}

func TestHTTPBodyIsJSONForTheGatewaysClients(t *testing.T) {
	const message = `{"contentType":"text/csv","data":"YSxi"}`
	usual, raw := overHTTP1(t, terse()), overHTTP1(t, terse(rest.RawRequests()))
	for _, headers := range [][]string{nil, {asJSON}, {form}, {"Content-Type: text/plain;charset=UTF-8"}} {
		usual.call("PUT /v1/files/a", message, headers...).is(http.StatusOK, "a,b").has("Content-Type", "text/csv")
		usual.call("POST /v1/mirror", message+message, headers...).is(http.StatusOK, "a,b\na,b\n")
		usual.call("PUT /v1/files/a", "a,b", headers...).mentions(http.StatusBadRequest, "application/octet-stream")
		raw.call("PUT /v1/files/a", message, headers...).is(http.StatusOK, message)
	}
}
