package godwitdiff

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/rest"
)

const (
	abe  = "/v1/example/a_bit_of_everything"
	form = "Content-Type: application/x-www-form-urlencoded"
)

func TestOddQueriesAgree(t *testing.T) {
	p := startPair(t, everything)
	for query := range strings.FieldsSeq(`
		& = int32_value int32_value= int32_value=+1 int32_value=%2B1 int32_value=1.0 int32_value=0x10 int32_value=2147483648
		int32_value=1&int32_value=1 int32_value=1&int32Value=1 uint64_value=-1 uint64_value=18446744073709551615
		bool_value=T bool_value=yes bool_value= double_value=1e400 double_value=.5 double_value=Inf double_value=NaN
		double_value=-Infinity double_value=1_0 double_value=0x1p2 float_value=1e39 string_value string_value=a+b%20c
		string_value=a=b string_value=a;b string_value=%zz %zz=1 unknown=1 unknown.a[b]=1 uuid=other
		enum_value=ONE enum_value=1 enum_value=one enum_value=7 enum_value= repeated_string_value=a,b&repeated_string_value=
		bytes_value=YQ bytes_value=YQ== bytes_value=YQ= bytes_value=-_8 bytes_value=%2B/8= bytes_value=*
		timestamp_value=2020-01-02T03:04:05Z timestamp_value=2020-01-02T03:04:05.123%2B01:00 timestamp_value=2020-01-02
		timestamp_value=0000-01-01T00:00:00Z timestamp_value.seconds=5 single_nested=x single_nested.name=a&singleNested.amount=1
		nested.name=a nested=x string_value.x=1 string_value[a]=1 map_value[a]=ONE&map_value[b]=0 map_value[a]=ONE&map_value[a]=ONE
		map_value[a]=7 map_value=ONE mapped_string_value[]=a mapped_string_value[a.b]=c mapped_nested_value[a]=x
		oneof_string=a oneof_empty= oneof_empty={} oneof_empty=x oneof_string=a&oneof_empty= optional_string_value=`) {
		p.agree(t, request{line: "GET " + abe + "/query/id?" + query})
	}
	for query := range strings.FieldsSeq(`update_mask=a,b_c update_mask=aB update_mask= updateMask.paths=a abe.uuid=x abe.int32_value=1`) {
		p.agree(t, request{line: "PATCH /v2/example/a_bit_of_everything/id?" + query, body: `{"stringValue":"a"}`})
	}
}

func TestOddPathsAgree(t *testing.T) {
	p := startPair(t, everything)
	for _, line := range []string{
		"GET /", "GET /absent", "GET " + abe + "/a/b/c/d", "GET " + abe + "/", "GET " + abe + "/a/", "GET " + abe + "/a:b",
		"GET " + abe + "/a%20b+c%25", "GET /v1/%65xample/a_bit_of_everything/a", "GET " + abe + "/echo/a", "GET " + abe + "/custom/a",
		"POST " + abe + "/a:custom", "POST " + abe + "/a%3Acustom", "POST " + abe + "/a:b:custom", "POST " + abe + "/a:custom:custom",
		"GET /v2/a:check", "GET /v2/:check", "GET /v2/a:other", "GET " + abe + "/params/get/nested_enum/TRUE",
		"GET " + abe + "/params/get/nested_enum/MAYBE", "GET /v3/7:check", "GET /v3/x:check", "OPTIONS " + abe + "/a", "HEAD " + abe + "/a",
	} {
		p.agree(t, request{line: line})
	}
}

func TestOddBodiesAgree(t *testing.T) {
	p := startPair(t, everything)
	bodies := []string{
		"", " \n", "{}", "null", "[]", "{", `"a"`, `{"newer":1}`, `{"uuid":"other"}`, `{"stringValue":1}`,
		`{"stringValue":null}`, `{"enumValue":"NEWER"}`, `{"int64Value":1}`, `{"stringValue":"a","string_value":"b"}`,
		`{"singleNested":{}}`, `{"singleNested":null}`, `{"singleNested":{"name":"a","newer":1}}`, `{"nested":[{"name":"a"}]}`,
		`{"mapValue":{"a":"ONE"}}`, `{"timestampValue":"2020-01-01T00:00:00Z"}`, `{"oneofEmpty":{}}`, `{"anytype":{"@type":"x/absent"}}`,
	}
	for _, line := range []string{"PUT " + abe + "/id", "PUT /v2/example/a_bit_of_everything/id", "PATCH /v2/example/a_bit_of_everything/id"} {
		for _, body := range bodies {
			p.agree(t, request{line: line, body: body})
		}
	}
	for _, body := range []string{"", `"a"`, `""`, "1", "a"} {
		p.agree(t, request{line: "POST /v2/example/echo", body: body})
	}
	p.agree(t, request{line: "DELETE " + abe + "/id", body: "a body that no rule reads"})
}

func TestFormsAgree(t *testing.T) {
	p := startPair(t, everything)
	for _, r := range []request{
		{line: "POST " + abe + "/query/id?repeated_string_value=b", body: "repeated_string_value=a&int32_value=1", headers: []string{form}},
		{line: "POST " + abe + "/query/id", body: "int32_value=x", headers: []string{form + "; charset=utf-8"}},
		{line: "POST " + abe + "/query/id", body: "int32_value=1", headers: []string{form, "X-HTTP-Method-Override: get"}},
		{line: "POST " + abe + "/id", headers: []string{form, "X-HTTP-Method-Override: DELETE"}},
		{line: "POST " + abe + "/id", body: "int32_value=1", headers: []string{form, "X-HTTP-Method-Override: PUT"}},
		{line: "POST " + abe + "/id:custom", body: "int32_value=1", headers: []string{form}},
		{line: "POST " + abe, body: `{"uuid":"from curl"}`, headers: []string{form}},
		{line: "POST " + abe, body: `{"uuid":"a"}`, headers: []string{"Content-Encoding: UTF-8"}},
		{line: "POST " + abe, body: `{}`, headers: []string{"Content-Type: text/plain", "X-HTTP-Method-Override: DELETE"}},
	} {
		p.agree(t, r)
	}
}

var manyHeaders = []string{
	"Authorization: Bearer a", "Cookie: a=1; b=2", "Accept: */*", "Accept-Language: en", "If-Match: \"a\"", "Origin: https://a.test",
	"Referer: é", "X-Other: 1", "X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 192.0.2.2", "X-Forwarded-Host: outer.test",
	"Grpc-Metadata-Role: a", "Grpc-Metadata-Role: b", "Grpc-Metadata-Key-Bin: AP8=", "Grpc-Metadata-Grpcgateway-Cookie: forged",
	"Grpc-Metadata-X-Forwarded-For: forged", "Grpc-Metadata-Bad!: 1", "Grpc-Timeout: 1M",
}

func TestHeadersAgree(t *testing.T) {
	only := func(key string) (string, bool) { return "X-" + key, key == "one" }
	last := func(key string) (string, bool) { return "Last-" + key, key == "two" }
	pairs := map[string]pair{
		"default": startPair(t, echo),
		"legacy":  {startGateway(t, echo, runtime.WithLegacyHeaderMatching()), startGodwit(t, echo, []rest.Option{rest.IncomingHeaderMatcher(rest.LegacyHeaderMatcher)})},
		"the gateway's matcher": {
			startGateway(t, echo, runtime.WithLegacyHeaderMatching(), runtime.WithOutgoingHeaderMatcher(only), runtime.WithOutgoingTrailerMatcher(last)),
			startGodwit(t, echo, []rest.Option{rest.IncomingHeaderMatcher(runtime.LegacyHeaderMatcher), rest.OutgoingHeaderMatcher(only), rest.OutgoingTrailerMatcher(last)}),
		},
	}
	md := metadata.Pairs("one", "a", "one", "b", "two", "c", "three-bin", "YQ==")
	for name, p := range pairs {
		t.Run(name, func(t *testing.T) {
			for _, headers := range [][]string{
				nil, manyHeaders, {"TE: trailers"}, {"Grpc-Timeout: 0S"}, {"Grpc-Timeout: soon"},
				{"Grpc-Timeout: 600000000000n"}, {"Content-Encoding: UTF-8"}, {"Content-Encoding: gzip"}, {"Grpc-Metadata-Key-Bin: *"},
			} {
				for _, err := range []error{nil, status.Error(codes.Aborted, "no")} {
					p.agree(t, request{line: "POST /v1/example/echo/a", headers: headers, script: script{header: md, trailer: md, err: err}})
				}
			}
		})
	}
}

func TestErrorsAgree(t *testing.T) {
	detailed, err := status.New(codes.FailedPrecondition, "é \"quoted\"").WithDetails(&errdetails.ErrorInfo{Reason: "R"}, &errdetails.RetryInfo{})
	must(t, err)
	failures := []error{detailed.Err(), http.ErrNoCookie}
	for code := range codes.Code(18) {
		failures = append(failures, status.Error(code, "Bearer realm=a"))
	}
	single, streaming := startPair(t, books), startPair(t, streams)
	for _, failure := range failures {
		single.agree(t, request{line: "GET /v1/shelves/a", script: script{err: failure}})
		streaming.agree(t, request{line: "POST " + abe + "/bulk", body: "{}{}", script: script{err: failure}})
		for replies := range 2 {
			plan := script{replies: replies, err: failure, header: metadata.Pairs("one", "a"), trailer: metadata.Pairs("two", "b")}
			streaming.agree(t, request{line: "GET " + abe, headers: []string{"TE: trailers"}, script: plan})
			streaming.agree(t, request{line: "POST " + abe + "/echo", body: `{"value":"a"}`, script: plan})
			streaming.agree(t, request{line: "GET /v1/example/download", script: plan})
		}
	}
	streaming.agree(t, request{line: "GET " + abe + "?error=maybe"})
	streaming.agree(t, request{line: "POST " + abe + "/bulk", body: "{}{"})
}

func TestErrorHandlersAgree(t *testing.T) {
	write := func(w http.ResponseWriter, _ *http.Request, _ int, st *status.Status) {
		w.Header().Set("Content-Type", "text/plain")
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprint(w, st.Code())
	}
	handle := func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, err error) {
		write(w, r, 0, status.Convert(err))
	}
	p := pair{startGateway(t, streams, runtime.WithErrorHandler(handle)), startGodwit(t, streams, []rest.Option{rest.ErrorWriter(write)})}
	for _, line := range []string{"GET /absent", "GET " + abe, "GET " + abe + "?error=maybe", "POST " + abe + "/bulk"} {
		p.agree(t, request{line: line, script: script{err: status.Error(codes.Aborted, "no")}})
	}
}

// TestDepartures pins each case in which docs/rest.md says that the status differs.
func TestDepartures(t *testing.T) {
	library, examples := startPair(t, books), startPair(t, everything)
	for _, c := range []struct {
		pair            pair
		line, body      string
		gateway, godwit int
	}{
		{library, "PUT /v1/shelves/a", "", http.StatusNotImplemented, http.StatusMethodNotAllowed},
		{library, "GET /v1/shelves%2Fa", "", http.StatusOK, http.StatusNotFound},
		{library, "GET /v1/shelves/../books/b", "", http.StatusOK, http.StatusBadRequest},
		{library, "GET /v1/shelves//books/b", "", http.StatusOK, http.StatusBadRequest},
		{library, "GET /v1/shelves/%FF", "", http.StatusInternalServerError, http.StatusBadRequest},
		{examples, "GET /v2/example/echo", "", http.StatusInternalServerError, http.StatusBadRequest}, // A required field is missing.
		{library, "POST /v1/shelves", "{} {}", http.StatusOK, http.StatusBadRequest},                  // From 2.34 the gateway refuses it too.
	} {
		r := request{line: c.line, body: c.body}
		gateway, godwit := c.pair.gateway.play(t, r).Status, c.pair.godwit.play(t, r).Status
		if gateway != c.gateway || godwit != c.godwit {
			t.Errorf("%s: the gateway answers %d and Godwit %d", c.line, gateway, godwit)
		}
	}
}
