package load_test

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/cmd/internal/load/loadtest"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/test/testcert"
)

// withoutReflection keeps a run from opening the HTTP/2 connection that reflection needs.
const withoutReflection = "-n 3 -c 1 --proto ../../../internal/demo/echopb/echo.proto "

// serveHTTP1 runs a net/http server without HTTP/2, in plaintext if tlsConfig is nil.
func serveHTTP1(t *testing.T, tlsConfig *tls.Config, handler http.Handler) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.DisableGeneralOptionsHandler = true
	server.TLS = tlsConfig
	if tlsConfig == nil {
		server.Start()
	} else {
		server.StartTLS()
	}
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestPortThatSpeaksSomethingElseStopsTheRun(t *testing.T) {
	t.Parallel()
	id := testcert.New(t)
	strict := id.Server()
	strict.ClientAuth, strict.ClientCAs = tls.RequireAndVerifyClientCert, id.Pool
	plainGRPC := loadtest.Start(t, loadtest.Options{}).Address
	secureGRPC := loadtest.Start(t, loadtest.Options{Server: []grpc.ServerOption{grpc.Creds(credentials.NewTLS(id.Server()))}}).Address
	secureGodwit := serveEveryProtocol(t, id).tcp
	plainWeb := serveHTTP1(t, nil, http.NotFoundHandler())
	secureWeb := serveHTTP1(t, id.Server(), http.NotFoundHandler())
	mutualWeb := serveHTTP1(t, strict, http.NotFoundHandler())
	mute, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer mute.Close()

	const http1, trusting = "--protocol connect --http 1.1", " --no-insecure --skipTLS"
	const wantsTLS = "the server expects TLS; leave out --insecure"
	for _, tt := range []struct{ name, host, flags, want string }{
		{"Connect to Godwit's TLS", secureGodwit, http1, wantsTLS},
		{"Twirp to grpc-go's TLS", secureGRPC, "--protocol twirp --http 1.1", wantsTLS},
		{"gRPC-Web to net/http's TLS", secureWeb, "--protocol grpc-web --http 1.1", wantsTLS},
		{"plaintext to mutual TLS", mutualWeb, http1, wantsTLS},
		{"no client certificate", mutualWeb, http1 + trusting, "--cert and --key"},
		{"untrusted certificate", secureWeb, http1 + " --no-insecure", "--cacert"},
		{"TLS to plaintext", plainWeb, http1 + trusting, "add --insecure"},
		{"HTTP/1.1 to HTTP/2", plainGRPC, http1, "speaks only HTTP/2"},
		{"HTTP/1.1 to HTTP/2 with TLS", secureGRPC, http1 + trusting, "speaks only HTTP/2"},
		{"HTTP/2 to HTTP/1.1", plainWeb, "", "speaks only HTTP/1.1"},
		{"HTTP/2 to HTTP/1.1 with TLS", secureWeb, trusting, "speaks only HTTP/1.1"},
		{"http URL", "http://" + secureGRPC, "", "use https://"},
		{"http URL on HTTP/1.1", "http://" + secureWeb, http1, "use https://"},
		{"https URL", "https://" + plainGRPC, trusting, "use http:// for plaintext"},
		{"no HTTP/3", mute.LocalAddr().String(), "--http 3 --connect-timeout 200ms" + trusting, "HTTP/3 on that UDP port"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			_, err := tryRun(t.Context(), configure(t, tt.host, withoutReflection+tt.flags), nil)
			loadtest.WantError(t, err, "cannot connect to "+tt.host, tt.want)
		})
	}
}

func TestServerThatDislikesThePingStillGetsItsCalls(t *testing.T) {
	t.Parallel()
	for name, dislike := range map[string]http.HandlerFunc{
		"refuses":  func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadRequest) },
		"hangs up": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"is mute":  func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var calls atomic.Int64
			host := serveHTTP1(t, nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method != http.MethodPost {
					dislike(w, r)
					return
				}
				calls.Add(1)
				w.Header().Set("Content-Type", "application/proto")
			}))
			res := run(t, host, withoutReflection+"--protocol connect --http 1.1 --connect-timeout 5s")
			if res.StatusCodeDistribution["OK"] != 3 || calls.Load() != 3 {
				t.Errorf("the server got %d calls; errors %v", calls.Load(), res.ErrorDistribution)
			}
		})
	}
}

func TestPingFollowsTheTargetToAUnixSocket(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	server := godwit.NewServer(godwit.TLSConfig(testcert.New(t).Server()), godwit.Protocols(godwit.Connect))
	demo.Register(server)
	go func() { _ = server.Serve(listener) }() // returns when stopped
	defer server.Stop()
	_, err = tryRun(t.Context(), configure(t, "unix:"+path, withoutReflection+"--protocol connect --http 1.1"), nil)
	loadtest.WantError(t, err, "the server expects TLS")
}
