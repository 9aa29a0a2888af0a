package godwitdiff

import (
	"net/http"
	"testing"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/godwit/godwit"
)

const requestsPerRule = 8

func TestEveryRuleAgrees(t *testing.T) {
	for _, s := range services {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			playEveryRule(t, s, startPair(t, s), requestsPerRule)
		})
	}
}

func TestJSONOptionsAgree(t *testing.T) {
	marshaler := &runtime.JSONPb{MarshalOptions: protojson.MarshalOptions{UseProtoNames: true, UseEnumNumbers: true}}
	for _, s := range []service{everything, books} {
		p := pair{
			startGateway(t, s, runtime.WithMarshalerOption(runtime.MIMEWildcard, &runtime.HTTPBodyMarshaler{Marshaler: marshaler})),
			startGodwit(t, s, nil, godwit.JSONDefaults(false), godwit.JSONProtoNames(true), godwit.JSONEnumNumbers(true), godwit.JSONRejectUnknown(true)),
		}
		playEveryRule(t, s, p, 2)
		p.agree(t, request{line: "POST /v1/shelves", body: `{"newer":1}`})
	}
}

// playEveryRule plays each rule until that many requests have reached its method. It
// also holds their replies against Godwit's OpenAPI document.
func playEveryRule(t *testing.T, s service, p pair, count int) {
	d, document, rules := newDice(1), loadDocument(t, p.godwit), rulesOf(s.descriptor(t))
	if len(rules) == 0 {
		t.Fatal("the service has no rules")
	}
	for _, r := range rules {
		served := 0
		for tries := 0; served < count && tries < 20*count && !t.Failed(); tries++ {
			made := d.request(t, r)
			got := p.agree(t, made)
			document.check(t, r, made, got)
			if got.Status == http.StatusOK && got.Visit.Method == string(r.method.Name()) {
				served++
			}
		}
		if served < count && !t.Failed() {
			t.Errorf("only %d requests for %s %s reached %s", served, r.httpMethod, r.template, r.method.Name())
		}
	}
	t.Logf("%d rules", len(rules))
}

func TestServiceConfigAgrees(t *testing.T) {
	p := startPair(t, unannotated)
	for _, r := range []request{
		{line: "POST /v1/example/echo/a?num=1"},
		{line: "GET /v1/example/echo/a/2?duration=1.5s"},
		{line: "POST /v1/example/echo_body", body: `{"id":"a"}`},
		{line: "DELETE /v1/example/echo_delete?id=a"},
		{line: "PUT /v1/example/echo_nested", body: `{"nId":{"nId":"a"}}`},
	} {
		if got := p.agree(t, r); got.Status != http.StatusOK {
			t.Errorf("%s: status %d", r.line, got.Status)
		}
	}
}
