package dropin_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"go.etcd.io/etcd/api/v3/etcdserverpb/gw"
	"google.golang.org/grpc"
)

func TestGateway(t *testing.T) {
	compare(t, func(r *run) { r.exerciseGateway(r.dial(r.startEtcd())) })
}

func TestGatewayOnANativeClient(t *testing.T) {
	r := newRun(t, form{serve: true})
	r.exerciseGateway(r.dialNative(r.startEtcd()))
}

// exerciseGateway puts the gateway that etcd publishes in front of conn.
func (r *run) exerciseGateway(conn *grpc.ClientConn) {
	mux := runtime.NewServeMux(runtime.WithLegacyHeaderMatching())
	r.must(gw.RegisterKVHandler(r.ctx, mux, conn))
	r.must(gw.RegisterWatchHandler(r.ctx, mux, conn))
	front := httptest.NewServer(mux)
	defer front.Close()

	post := func(path, body string) {
		request, err := http.NewRequestWithContext(r.ctx, http.MethodPost, front.URL+path, strings.NewReader(body))
		r.must(err)
		request.Header.Set("Grpc-Metadata-Caller", "curl")
		response, err := front.Client().Do(request)
		r.must(err)
		defer response.Body.Close()
		reply, err := io.ReadAll(response.Body)
		r.must(err)
		response.Header.Del("Date")
		// The protobuf module varies its spaces between binaries on purpose.
		r.note(path, response.StatusCode, response.Header, strings.ReplaceAll(string(reply), " ", ""))
	}
	// JSON carries bytes in base64: "a2V5" is "key", and "S0VZ" is "KEY".
	post("/v3/kv/range", `{"key":"a2V5"}`)
	post("/v3/kv/range", `{}`)
	post("/v3/kv/put", `{}`)
	post("/v3/watch", `{"create_request":{"key":"a2V5"}}`)
	r.expectNotes("range 200", "Grpc-Metadata-Greeted:[curl]", `"value":"S0VZ"`, "range 400", "put 501", "watch 200", `"events":[{`)
}
