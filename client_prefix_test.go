package godwit_test

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"testing"

	"google.golang.org/grpc/credentials/insecure"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
)

func TestPathPrefixReachesAServerBehindAProxy(t *testing.T) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: portServeDemo(t, portProtocols)})
	proxy.Transport = portHTTPClient(t, 2, nil).Transport
	requests := make(chan string, 1)
	front := portServeNetHTTP(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- r.Method + " " + r.URL.Path
		http.StripPrefix("/api/v1", proxy).ServeHTTP(w, r)
	})})
	for _, tt := range []struct {
		prefix, want string
		options      []godwit.DialOption
	}{
		{"/api/v1", "POST /api/v1", nil},
		{"api/v1/", "POST /api/v1", []godwit.DialOption{godwit.WithProtocol(godwit.GRPCWeb)}},
		{"/api/v1/", "POST /api/v1", []godwit.DialOption{godwit.WithProtocol(godwit.Connect), godwit.WithHTTP1()}},
		{"/api/v1", "GET /api/v1", []godwit.DialOption{godwit.WithProtocol(godwit.Connect), godwit.WithHTTPGet()}},
		{"/api/v1", "POST /api/v1/twirp", []godwit.DialOption{godwit.WithProtocol(godwit.Twirp)}},
	} {
		_, echo := clientDial(t, front, append(tt.options, godwit.WithPathPrefix(tt.prefix))...)
		reply, err := echo.Get(clientContext(t), &echopb.Message{Text: "hi"})
		clientOK(t, err)
		clientEqual(t, "reply", reply.GetText(), "hi")
		clientEqual(t, "request", portAwait(t, requests, "a request"), tt.want+portEcho+"Get")
	}
	for _, prefix := range []string{"/a b", "/a?b", "/a\r\n", "/é"} {
		if _, err := godwit.NewClient(front, godwit.WithTransportCredentials(insecure.NewCredentials()), godwit.WithPathPrefix(prefix)); err == nil {
			t.Errorf("the prefix %q was accepted", prefix)
		}
	}
}
