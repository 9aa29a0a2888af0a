package connectadapter_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"connectrpc.com/connect/v2"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/connectadapter"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/rest"
)

func TestHandlersAnswerREST(t *testing.T) {
	spec := connect.Spec{
		Procedure: echopb.Echo_Unary_FullMethodName, StreamType: connect.StreamTypeUnary,
		Schema: echopb.File_echopb_echo_proto.Services().ByName("Echo").Methods().ByName("Unary"),
	}
	services := connect.NewServer()
	services.Register(connect.Method{Spec: spec, Handler: func(ctx context.Context, _ connect.Spec, stream connect.ServerStream) error {
		message := new(echopb.Message)
		if err := stream.Receive(message); err != nil {
			return err
		}
		info, _ := connect.CallInfoForServerContext(ctx)
		message.Text += " by " + info.Protocol
		return stream.Send(message)
	}})
	rules := `http: {rules: [{selector: godwit.echo.v1.Echo.Unary, get: "/echo/{text}", response_body: text}]}`
	server := godwit.NewServer(rest.ServerOption(rest.ServiceConfig([]byte(rules))))
	defer server.Stop()
	if err := connectadapter.Register(server, services); err != nil {
		t.Fatal(err)
	}
	w := httptest.NewRecorder()
	server.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/echo/hello", nil))
	if got := w.Body.String(); got != `"hello by rest"` {
		t.Errorf("got %d %s", w.Code, got)
	}
}
