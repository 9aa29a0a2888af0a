package rest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/http3"
	"github.com/godwit/godwit/internal/test/shelfpb"
	"github.com/godwit/godwit/rest"
)

// eventLog is a stats handler that reports each call's events when it ends.
type eventLog struct{ calls chan string }

type eventsKey struct{}

func (eventLog) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (eventLog) HandleConn(context.Context, stats.ConnStats)                       {}

func (eventLog) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	return context.WithValue(ctx, eventsKey{}, &[]string{info.FullMethodName})
}

func (l eventLog) HandleRPC(ctx context.Context, event stats.RPCStats) {
	seen := ctx.Value(eventsKey{}).(*[]string)
	*seen = append(*seen, strings.TrimPrefix(fmt.Sprintf("%T", event), "*stats."))
	if _, ended := event.(*stats.End); ended {
		l.calls <- strings.Join(*seen, " ")
	}
}

func TestCallsAreObservedLikeAnyOther(t *testing.T) {
	eachWay(t, func(t *testing.T, start way) {
		log := eventLog{make(chan string, 1)}
		s := start(t, terse(), godwit.StatsHandler(log), before(func(ctx context.Context) error {
			if p, ok := godwit.ProtocolOf(ctx); p != godwit.REST || !ok {
				t.Errorf("the protocol is %v, %t", p, ok)
			}
			return nil
		}))
		s.call("GET /v1/titles/t", "").is(http.StatusOK, `{"title":"t"}`)
		const want = "/godwit.shelf.v1.Shelves/Get InHeader Begin InPayload OutHeader OutPayload OutTrailer End"
		if got := <-log.calls; got != want {
			t.Errorf("got %s", got)
		}
	})
}

func TestDeadlineEndsACallWhoseHandlerRunsOn(t *testing.T) {
	eachWay(t, func(t *testing.T, start way) {
		release := make(chan struct{})
		defer close(release)
		s := start(t, terse(), before(func(context.Context) error {
			<-release
			return nil
		}))
		s.call("GET /v1/titles/t", "", "Grpc-Timeout: 20m").mentions(http.StatusGatewayTimeout, "deadline")
	})
}

func TestCallsCountAgainstTheServersLimit(t *testing.T) {
	eachWay(t, func(t *testing.T, start way) {
		s := start(t, terse(), godwit.MaxActiveCalls(1))
		held, err := s.open("GET /v1/watch?pages=1&name=wait", nil)
		if err != nil {
			t.Fatal(err)
		}
		defer held.Body.Close()
		s.call("GET /v1/titles/t", "").mentions(http.StatusServiceUnavailable, "overloaded")
	})
}

func TestRESTSharesItsPort(t *testing.T) {
	wide := rest.ServiceConfig([]byte(`http: {rules: [{selector: godwit.shelf.v1.Shelves.Unannotated, post: "/{name=*/*}", additional_bindings: [{get: /twirp/rule}]}]}`))
	others := godwit.Protocols(godwit.Connect, godwit.Twirp)
	s := overHTTP1(t, terse(wide), others)
	s.call("POST /a/b", "").is(http.StatusOK, `{"name":"a/b"}`)
	s.call("GET /twirp/rule", "").is(http.StatusOK, `{}`)
	s.call("POST /godwit.shelf.v1.Shelves/Get", `{"pages":1}`, asJSON).is(http.StatusOK, `{"pages":1}`)
	s.call("POST /twirp/godwit.shelf.v1.Shelves/Get", `{}`, asJSON).mentions(http.StatusOK, "create_time")
	s.call("POST /twirp/absent.Service/Get", `{}`, asJSON).mentions(http.StatusNotFound, "bad_route")
	s.call("POST /absent", `{}`, asJSON, "Connect-Protocol-Version: 1").mentions(http.StatusNotFound, "unimplemented")

	s = overHTTP1(t, terse(), godwit.HTTPHandler(http.RedirectHandler("", http.StatusTeapot)))
	s.call("GET /absent", "").mentions(http.StatusTeapot, "")
	s.call("GET /v1/titles/t", "").is(http.StatusOK, `{"title":"t"}`)
}

func TestServiceConfigAddsAndReplacesRules(t *testing.T) {
	s := overHTTP1(t, terse(rest.ServiceConfig([]byte(`
type: google.api.Service
config_version: 3
http:
  rules:
    - selector: godwit.shelf.v1.Shelves.Unannotated
      get: /v2/{title}
      additional_bindings:
        - post: /v2/books
          body: sequel
    - selector: godwit.shelf.v1.Shelves.Get
      get: /v1/titles/{title}
      response_body: title
`))))
	s.call("GET /v2/t", "").is(http.StatusOK, `{"title":"t"}`)
	s.call("POST /v2/books", "{}").is(http.StatusOK, `{"sequel":{}}`)
	s.call("GET /v1/titles/t", "").is(http.StatusOK, `"t"`)
	s.call("GET /v1/tags/a", "").is(http.StatusOK, `{"tags":["a"]}`)
}

func TestFaultyRulesStopTheServer(t *testing.T) {
	const method = "godwit.shelf.v1.Shelves.Unannotated"
	config := func(rule string) godwit.ServerOption {
		return rest.ServerOption(rest.ServiceConfig([]byte("http: {rules: [{selector: " + method + ", " + rule + "}]}")))
	}
	for rule, want := range map[string]string{
		`get: "/v1/titles/{name}"`:        "conflicts with rule GET /v1/titles/{title} of godwit.shelf.v1.Shelves.Get",
		`get: "/a/{absent}"`:              `has no field "absent"`,
		`get: "/a/{tags.x}"`:              "field tags is not a single message",
		`get: "/a/{sequel}"`:              "field sequel cannot be written in a path",
		`get: "/a/{labels}"`:              "field labels cannot be written in a path",
		`get: "/a/{name"`:                 "no closing brace",
		`post: /a, body: absent`:          `body: godwit.shelf.v1.Book has no field "absent"`,
		`get: /a, response_body: absent`:  "response_body",
		`gett: /a`:                        `unknown field "gett"`,
		`body: "*"`:                       "none of get",
		`custom: {kind: "A B", path: /a}`: "not an HTTP method",
		`get: /a, additional_bindings: [{get: /b, additional_bindings: [{get: /c}]}]`: "of their own",
	} {
		err := newServer(t, []godwit.ServerOption{quiet, config(rule)}).Serve(listen(t))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), method) {
			t.Errorf("%s: got %v, want %q and the method", rule, err, want)
		}
	}
	for yaml, want := range map[string]string{
		"http: [": "yaml", "name: a": `no section "http"`, "http: {rules: [{gte: /a}]}": "gte",
		"http: {rules: [{selector: a.B.C, get: /a}]}": "a.B.C",
	} {
		err := newServer(t, []godwit.ServerOption{quiet, rest.ServerOption(rest.ServiceConfig([]byte(yaml)))}).Serve(listen(t))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", yaml, err, want)
		}
	}

	faulty := []godwit.ServerOption{quiet, config(`get: "/{absent}"`)}
	stock := grpc.NewServer()
	defer stock.Stop()
	shelfpb.RegisterShelvesServer(stock, shelves{})
	for name, err := range map[string]error{
		"Serve":  godwit.Serve(stock, listen(t), faulty...),
		"HTTP/3": http3.NewServer(newServer(t, faulty), nil).Serve(nil),
	} {
		if err == nil || !strings.Contains(err.Error(), method) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	w := httptest.NewRecorder()
	newServer(t, faulty).ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/v1/titles/t", nil))
	if w.Code != http.StatusInternalServerError {
		t.Errorf("ServeHTTP answered %d", w.Code)
	}
}

func TestServerServesItsDocument(t *testing.T) {
	s := overHTTP1(t, rest.ServerOption(rest.OpenAPI("/openapi.json", "Shelves", "2")), godwit.JSONProtoNames(true))
	a := s.call("GET /openapi.json", "").mentions(http.StatusOK, `"create_time"`).has("Content-Type", "application/json")
	var document struct {
		Info  struct{ Title, Version string }
		Paths map[string]map[string]struct{ OperationID string }
	}
	if err := json.Unmarshal([]byte(a.body), &document); err != nil {
		t.Fatal(err)
	}
	update := document.Paths["/v1/shelves/{shelvesId}/books/{booksId}"]["patch"]
	if document.Info.Title != "Shelves" || document.Info.Version != "2" || update.OperationID != "Shelves_Update" {
		t.Errorf("got %+v", document)
	}
	s.call("HEAD /openapi.json", "").is(http.StatusOK, "")
	s.call("POST /openapi.json", "").mentions(http.StatusMethodNotAllowed, "").has("Allow", "GET, HEAD")
}
