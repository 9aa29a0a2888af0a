package rest_test

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/shelfpb"
	"github.com/godwit/godwit/rest"
)

// This file tests package godwit's options for every web protocol, of which REST is one.

var everyProtocol = godwit.JoinServerOptions(rest.ServerOption(), godwit.Protocols(godwit.GRPCWeb, godwit.Connect, godwit.Twirp, godwit.Lean))

// create calls one method with JSON in a protocol.
func (s *site) create(p godwit.Protocol, book string, headers ...string) answer {
	s.t.Helper()
	line, contentType := "POST /godwit.shelf.v1.Shelves/Create", "application/json"
	switch p {
	case godwit.REST:
		line = "POST /v1/shelves/a/books"
	case godwit.Twirp:
		line = strings.Replace(line, "/", "/twirp/", 1)
	case godwit.GRPCWeb:
		contentType = "application/grpc-web+json"
		book = string([]byte{0, 0, 0, byte(len(book) >> 8), byte(len(book))}) + book
	}
	a := s.call(line, book, append(headers, "Content-Type: "+contentType)...)
	a.line = p.String()
	return a
}

var webProtocols = []godwit.Protocol{godwit.GRPCWeb, godwit.Connect, godwit.Twirp, godwit.REST}

func TestJSONOptions(t *testing.T) {
	const book = `{"genre":"POETRY","createTime":"2020-01-01T00:00:00Z"}`
	// style says whether a reply has default values, the schema's names and enum numbers.
	style := func(s *site, p godwit.Protocol) string {
		body := strings.ReplaceAll(s.create(p, book).body, " ", "")
		return fmt.Sprint(strings.Contains(body, `"pages":0`), strings.Contains(body, "create_time"), strings.Contains(body, `"genre":1`))
	}
	for name, c := range map[string]struct {
		options []godwit.ServerOption
		want    [4]string // by webProtocols
	}{
		"none": {nil, [4]string{"false false false", "false false false", "true true false", "true false false"}},
		"all": {
			[]godwit.ServerOption{godwit.JSONDefaults(true), godwit.JSONProtoNames(true), godwit.JSONEnumNumbers(true)},
			[4]string{"true true true", "true true true", "true true true", "true true true"},
		},
		"some": {
			[]godwit.ServerOption{godwit.JSONDefaults(false), godwit.JSONDefaults(true, godwit.Connect), godwit.JSONEnumNumbers(true, godwit.REST), godwit.BatchAllocation()},
			[4]string{"false false false", "true false false", "false true false", "false false true"},
		},
	} {
		s := overHTTP1(t, append(c.options, everyProtocol)...)
		for i, p := range webProtocols {
			if got := style(s, p); got != c.want[i] {
				t.Errorf("%s, %v: got %s, want %s", name, p, got, c.want[i])
			}
		}
	}

	lenient, strict := overHTTP1(t, everyProtocol), overHTTP1(t, everyProtocol, godwit.JSONRejectUnknown(true))
	for _, p := range webProtocols {
		lenient.create(p, `{"title":"kept","newer":1}`).mentions(http.StatusOK, "kept")
		if a := strict.create(p, `{"newer":1}`); !strings.Contains(a.body+a.header.Get("Grpc-Message"), "newer") {
			t.Errorf("%v took an unknown field: %d %s", p, a.status, a.body)
		}
	}
}

func TestLargeRepliesAreCompressedOnRequest(t *testing.T) {
	const gzipped = "Accept-Encoding: deflate, gzip"
	large := `{"title":"` + strings.Repeat("a", 2000) + `"}`
	eachWay(t, func(t *testing.T, start way) {
		s := start(t, everyProtocol, godwit.CompressReplies(1000))
		for _, p := range webProtocols {
			plain := s.create(p, large).has("Content-Encoding", "").has("Vary", "Accept-Encoding")
			packed := s.create(p, large, gzipped).has("Content-Encoding", "gzip").has("Vary", "Accept-Encoding")
			reader, err := gzip.NewReader(strings.NewReader(packed.body))
			if err != nil {
				t.Fatal(err)
			}
			if got, err := io.ReadAll(reader); err != nil || string(got) != plain.body {
				t.Errorf("%v: got %.100q, %v", p, got, err)
			}
			s.create(p, "{}", gzipped).has("Content-Encoding", "")
			s.create(p, large, "Accept-Encoding: gzip;q=0").has("Content-Encoding", "")
		}
	})
	for _, refuse := range []func(context.Context, string) error{godwit.SetSendCompressor, grpc.SetSendCompressor} {
		s := overHTTP1(t, everyProtocol, godwit.CompressReplies(1000), before(func(ctx context.Context) error { return refuse(ctx, "identity") }))
		for _, p := range webProtocols {
			s.create(p, large, gzipped).mentions(http.StatusOK, "aaa").has("Content-Encoding", "")
		}
	}
	overHTTP1(t, everyProtocol).create(godwit.REST, large, gzipped).has("Content-Encoding", "")
}

func TestCompressedRequestIsRead(t *testing.T) {
	var body strings.Builder
	w := gzip.NewWriter(&body)
	if _, err := io.WriteString(w, `{"title":"packed"}`); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	s := overHTTP1(t, everyProtocol)
	s.create(godwit.REST, body.String(), "Content-Encoding: gzip", "Accept-Encoding: identity").mentions(http.StatusOK, "packed")
	s.create(godwit.REST, body.String(), "Content-Encoding: gzip").has("Content-Encoding", "gzip")
	s.call("POST /v1/count", body.String(), "Content-Encoding: gzip").mentions(http.StatusUnsupportedMediaType, "Content-Encoding")
}

func TestCORS(t *testing.T) {
	const (
		named, other       = "Origin: https://app.example", "Origin: https://other.example"
		allow, withCookies = "Access-Control-Allow-Origin", "Access-Control-Allow-Credentials"
		preflight, patch   = "OPTIONS /v1/shelves/a/books/b", "Access-Control-Request-Method: PATCH"
	)
	listed := overHTTP1(t, everyProtocol, godwit.CORS("https://app.example"), godwit.HTTPHandler(http.NotFoundHandler()))
	listed.call(preflight, "", named, patch).is(http.StatusNoContent, "").has("Access-Control-Allow-Methods", "GET, POST, PATCH")
	listed.call(preflight, "", other, patch).mentions(http.StatusForbidden, "CORS")
	listed.call("GET /v1/titles/t?pages=x", "", named).has(allow, "https://app.example")

	open := overHTTP1(t, everyProtocol, godwit.CORS("https://app.example"), godwit.CORSAnyOrigin())
	open.call(preflight, "", other, patch).is(http.StatusNoContent, "").has(allow, "*").has(withCookies, "")
	for _, p := range webProtocols {
		open.create(p, "{}", other).has(allow, "*").has(withCookies, "").has("Vary", "Origin")
		open.create(p, "{}", named).has(allow, "https://app.example").has(withCookies, "true")
	}
}

func TestHandlerLearnsItsProtocol(t *testing.T) {
	address := serve(t, newServer(t, []godwit.ServerOption{everyProtocol, before(func(ctx context.Context) error {
		p, ok := godwit.ProtocolOf(ctx)
		return grpc.SetHeader(ctx, metadata.Pairs("protocol", fmt.Sprint(p, ok)))
	})}).Serve)
	for _, p := range []godwit.Protocol{godwit.GRPC, godwit.GRPCWeb, godwit.Connect, godwit.Twirp, godwit.Lean} {
		option := godwit.WithLean()
		if p != godwit.Lean {
			option = godwit.WithProtocol(p)
		}
		conn, err := godwit.NewClient(address, godwit.JoinDialOptions(godwit.WithTransportCredentials(insecure.NewCredentials()), nil, option))
		if err != nil {
			t.Fatal(err)
		}
		var header metadata.MD
		_, err = shelfpb.NewShelvesClient(conn).Get(t.Context(), new(shelfpb.Book), grpc.Header(&header))
		if got := strings.Join(header["protocol"], ""); err != nil || got != fmt.Sprint(p, true) {
			t.Errorf("%v: got %q, %v", p, got, err)
		}
		if err := conn.Close(); err != nil {
			t.Error(err)
		}
	}
	if _, ok := godwit.ProtocolOf(t.Context()); ok {
		t.Error("a context with no call has a protocol")
	}
}

func TestOptionsWithNoEffectAreRefused(t *testing.T) {
	for want, options := range map[string]func() []godwit.ServerOption{
		"JSONDefaults needs":    func() []godwit.ServerOption { return []godwit.ServerOption{godwit.JSONDefaults(true)} },
		"CompressReplies needs": func() []godwit.ServerOption { return []godwit.ServerOption{godwit.CompressReplies(1)} },
		"CORS needs":            func() []godwit.ServerOption { return []godwit.ServerOption{godwit.CORSAnyOrigin()} },
		"names Twirp": func() []godwit.ServerOption {
			return []godwit.ServerOption{terse(), godwit.JSONDefaults(true, godwit.Twirp)}
		},
		"given twice":       func() []godwit.ServerOption { return []godwit.ServerOption{terse(), terse()} },
		"rest.ServerOption": func() []godwit.ServerOption { return []godwit.ServerOption{godwit.Protocols(godwit.REST)} },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got %s, want %q", got, want)
				}
			}()
			godwit.NewServer(options()...).Stop()
		}()
	}
}

func TestOpenAPIDocumentIsCompressedOnRequest(t *testing.T) {
	eachWay(t, func(t *testing.T, start way) {
		s := start(t, rest.ServerOption(rest.OpenAPI("/openapi.json", "Shelves", "2")), godwit.CompressReplies(1000))
		plain := s.call("GET /openapi.json", "").has("Content-Encoding", "").has("Vary", "Accept-Encoding")
		packed := s.call("GET /openapi.json", "", "Accept-Encoding: gzip").has("Content-Encoding", "gzip").has("Vary", "Accept-Encoding")
		reader, err := gzip.NewReader(strings.NewReader(packed.body))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(reader); err != nil || string(got) != plain.body {
			t.Errorf("got %.100q, %v", got, err)
		}
		s.call("HEAD /openapi.json", "", "Accept-Encoding: gzip").is(http.StatusOK, "").
			has("Content-Encoding", "gzip").has("Vary", "Accept-Encoding").has("Content-Length", fmt.Sprint(len(packed.body)))
	})
}
