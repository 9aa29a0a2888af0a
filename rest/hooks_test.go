package rest_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/rest"
)

// reflectMetadata sends a call's metadata back as its header.
var reflectMetadata = before(func(ctx context.Context) error {
	md, _ := metadata.FromIncomingContext(ctx)
	return grpc.SetHeader(ctx, md)
})

func TestHeadersBecomeMetadata(t *testing.T) {
	headers := []string{
		"Authorization: Bearer a", "Cookie: a=1; b=2", "X-Other: 1", "Grpc-Metadata-Role: admin", "Grpc-Metadata-Key-Bin: YWI=",
		"Grpc-Metadata-Grpcgateway-Cookie: forged", "Grpc-Metadata-X-Forwarded-For: forged", "X-Forwarded-For: 192.0.2.1", "X-Forwarded-Host: a.test",
	}
	eachWay(t, func(t *testing.T, start way) {
		start(t, terse(), reflectMetadata).call("GET /v1/titles/t", "", headers...).
			has("Grpc-Metadata-Authorization", "Bearer a").has("Grpc-Metadata-Grpcgateway-Cookie", "a=1; b=2").
			has("Grpc-Metadata-X-Forwarded-For", "192.0.2.1, 127.0.0.1").has("Grpc-Metadata-X-Forwarded-Host", "a.test").
			has("Grpc-Metadata-X-Other", "").has("Grpc-Metadata-Role", "")
	})
	legacy := overHTTP1(t, terse(rest.IncomingHeaderMatcher(rest.LegacyHeaderMatcher)), reflectMetadata)
	legacy.call("GET /v1/titles/t", "", headers...).
		has("Grpc-Metadata-Role", "admin").has("Grpc-Metadata-Key-Bin", "ab").
		has("Grpc-Metadata-Grpcgateway-Cookie", "a=1; b=2").has("Grpc-Metadata-X-Forwarded-For", "192.0.2.1, 127.0.0.1")
	// No header can hold the bytes 0 and 255.
	legacy.call("GET /v1/titles/t", "", "Grpc-Metadata-Key-Bin: AP8=").is(http.StatusOK, `{"title":"t"}`).has("Grpc-Metadata-Key-Bin", "")
	legacy.call("GET /v1/titles/t", "", "Grpc-Metadata-Key-Bin: *").mentions(http.StatusBadRequest, "key-bin")
}

func TestMetadataBecomesHeadersAndTrailers(t *testing.T) {
	send := before(func(ctx context.Context) error {
		md := metadata.Pairs("location", "/there", "private", "1", "framing", "1")
		if err := grpc.SetHeader(ctx, md); err != nil {
			return err
		}
		return grpc.SetTrailer(ctx, metadata.Pairs("cost", "3"))
	})
	eachWay(t, func(t *testing.T, start way) {
		s := start(t, terse(), send)
		s.call("GET /v1/titles/t", "").has("Grpc-Metadata-Location", "/there").has("Grpc-Trailer-Cost", "")
		a := s.call("GET /v1/titles/t", "", "TE: trailers").is(http.StatusOK, `{"title":"t"}`)
		if got := a.trailer.Get("Grpc-Trailer-Cost"); got != "3" {
			t.Errorf("the trailers are %v", a.trailer)
		}
	})
	match := func(key string) (string, bool) {
		return strings.Replace(key, "framing", "Content-Length", 1), key != "private"
	}
	a := overHTTP1(t, terse(rest.OutgoingHeaderMatcher(match), rest.OutgoingTrailerMatcher(match)), send).
		call("GET /v1/titles/t", "", "TE: trailers").is(http.StatusOK, `{"title":"t"}`).has("Location", "/there").has("Private", "")
	if got := a.trailer.Get("Cost"); got != "3" {
		t.Errorf("the trailers are %v", a.trailer)
	}
}

func TestHandlerSetsTheStatus(t *testing.T) {
	eachWay(t, func(t *testing.T, start way) {
		for _, c := range []struct {
			chosen, want int
			err          error
			body         string
		}{
			{201, 201, nil, `{"title":"t"}`},
			{204, 204, nil, ""},
			{304, 304, nil, ""},
			{201, 409, status.Error(codes.Aborted, "no"), `{"code":10,"message":"no"}`},
			{412, 412, status.Error(codes.Aborted, "no"), `{"code":10,"message":"no"}`},
		} {
			s := start(t, terse(), godwit.Protocols(godwit.Connect), before(func(ctx context.Context) error {
				rest.SetStatus(ctx, c.chosen)
				return c.err
			}))
			s.call("GET /v1/titles/t", "").is(c.want, c.body)
			if c.err == nil {
				s.call("POST /godwit.shelf.v1.Shelves/Get", "{}", "Content-Type: application/json").is(http.StatusOK, "{}")
			}
		}
	})
}

func TestErrorsAreStatuses(t *testing.T) {
	known, err := anypb.New(&errdetails.ErrorInfo{Reason: "R"})
	if err != nil {
		t.Fatal(err)
	}
	failure := status.ErrorProto(&spb.Status{
		Code: int32(codes.Unauthenticated), Message: "a\nBearer\xff", Details: []*anypb.Any{{TypeUrl: "x/not.Linked"}, known},
	})
	overHTTP1(t, terse(), before(func(context.Context) error { return failure })).call("GET /v1/titles/t", "").
		is(http.StatusUnauthorized, `{"code":16,"message":"a\nBearer`+"\uFFFD"+`","details":[{"@type":"type.googleapis.com/google.rpc.ErrorInfo","reason":"R"}]}`).
		has("WWW-Authenticate", "a Bearer\xff")
}

func TestErrorWriterAnswersEveryEarlyFailure(t *testing.T) {
	write := rest.ErrorWriter(func(w http.ResponseWriter, r *http.Request, httpStatus int, st *status.Status) {
		w.Header().Set("Content-Type", "text/plain")
		if st.Code() == codes.InvalidArgument {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
		fmt.Fprintf(w, "%d %v %s %s", httpStatus, st.Code(), r.URL.Path, r.Header.Get("X-Id"))
	})
	s := overHTTP1(t, terse(write))
	s.call("GET /absent", "", "X-Id: 7").is(http.StatusNotFound, "404 NotFound /absent 7").has("Content-Type", "text/plain")
	s.call("PUT /v1/watch", "").is(http.StatusMethodNotAllowed, "405 Unimplemented /v1/watch ").has("Allow", "GET")
	s.call("GET /v1/titles/t?pages=x", "").is(http.StatusUnprocessableEntity, "400 InvalidArgument /v1/titles/t ")
	s.call("GET /v1/watch?pages=x", "").is(http.StatusUnprocessableEntity, "400 InvalidArgument /v1/watch ")
	s.call("GET /v1/watch?title=gone", "").is(http.StatusNotFound, `{"error":{"code":5,"message":"gone"}}`+"\n")
}

func TestErrorWriterMayLeaveTheUsualError(t *testing.T) {
	write := rest.ErrorWriter(func(w http.ResponseWriter, _ *http.Request, httpStatus int, _ *status.Status) {
		w.Header().Set("Cache-Control", "no-store")
		if httpStatus == http.StatusNotFound {
			w.WriteHeader(http.StatusGone)
		}
	})
	s := overHTTP1(t, terse(write))
	s.call("GET /absent", "").is(http.StatusGone, "")
	s.call("PUT /v1/watch", "").is(http.StatusMethodNotAllowed, `{"code":12,"message":"Method Not Allowed"}`).
		has("Cache-Control", "no-store").has("Allow", "GET").has("Content-Type", "application/json")
}

func TestAnInterceptorSeesTheHTTPRequest(t *testing.T) {
	report := before(func(ctx context.Context) error {
		r, ok := rest.HTTPRequest(ctx)
		if !ok {
			return nil
		}
		seen := fmt.Sprint(r.Method, " ", r.URL.EscapedPath(), " ", r.Pattern, " ", r.FormValue("key"), " ", r.Header["Cookie"], " ", r.ProtoAtLeast(1, 1))
		return grpc.SetHeader(ctx, metadata.Pairs("seen", seen))
	})
	eachWay(t, func(t *testing.T, start way) {
		s := start(t, terse(), godwit.Protocols(godwit.Connect), report)
		s.call("GET /v1/titles/a%2Fb?key=k", "", "Cookie: a=1; b=2").has("Grpc-Metadata-Seen", "GET /v1/titles/a%2Fb /v1/titles/{title} k [a=1; b=2] true")
		s.call("POST /godwit.shelf.v1.Shelves/Get", "{}", asJSON).is(http.StatusOK, "{}").has("Seen", "")
	})
	if _, ok := rest.HTTPRequest(t.Context()); ok {
		t.Error("a context of no call has a request")
	}
}

func TestAHookThatPanicsCostsOneRequest(t *testing.T) {
	match := func(string) (string, bool) { panic("match") }
	write := rest.ErrorWriter(func(http.ResponseWriter, *http.Request, int, *status.Status) { panic("write") })
	// Under Serve a panic ends the process, as it does in grpc-go.
	for _, name := range []string{"HTTP1", "HTTP2", "HTTP3"} {
		s := ways[name](t, quiet, terse(write, rest.OutgoingHeaderMatcher(match)), reflectMetadata)
		s.call("GET /absent", "").mentions(http.StatusInternalServerError, "panicked")
		s.call("GET /v1/titles/t", "").mentions(http.StatusInternalServerError, "panicked")
		s.call("GET /v1/watch", "").is(http.StatusOK, "")
	}
	s := overHTTP1(t, quiet, terse(rest.IncomingHeaderMatcher(match)), reflectMetadata)
	s.call("GET /v1/titles/t", "").mentions(http.StatusInternalServerError, "panicked")
	s.call("GET /v1/titles/t", "", "A-Bin: AA").mentions(http.StatusInternalServerError, "panicked")
}
