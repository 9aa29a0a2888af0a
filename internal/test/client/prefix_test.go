package client

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"testing"

	"google.golang.org/grpc/credentials/insecure"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
)

func TestPathPrefixReachesAServerBehindAProxy(t *testing.T) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: fixture.ServeDemo(t, fixture.WebProtocols)})
	proxy.Transport = fixture.HTTPClient(t, 2, nil).Transport
	requests := make(chan string, 1)
	front := fixture.ServeNetHTTP(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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
		_, echo := fixture.Dial(t, front, append(tt.options, godwit.WithPathPrefix(tt.prefix))...)
		reply, err := echo.Get(fixture.Context(t), &echopb.Message{Text: "hi"})
		fixture.OK(t, err)
		fixture.Equal(t, "reply", reply.GetText(), "hi")
		fixture.Equal(t, "request", fixture.Await(t, requests, "a request"), tt.want+fixture.EchoPath+"Get")
	}
	for _, prefix := range []string{"/a b", "/a?b", "/a\r\n", "/é"} {
		if _, err := godwit.NewClient(front, godwit.WithTransportCredentials(insecure.NewCredentials()), godwit.WithPathPrefix(prefix)); err == nil {
			t.Errorf("the prefix %q was accepted", prefix)
		}
	}
}
