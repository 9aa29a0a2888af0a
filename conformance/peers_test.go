package conformance_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/h2test"
	"github.com/godwit/godwit/internal/test/testcert"
)

const failureText = "100% gone ☃"

// obey lets a peer's metadata steer a unary call: x-fail fails it, and
// x-mirror-bin comes back as a header and a trailer.
func obey(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	if metadata.ValueFromIncomingContext(ctx, "x-fail") != nil {
		return nil, status.Error(codes.NotFound, failureText)
	}
	if values := metadata.ValueFromIncomingContext(ctx, "x-mirror-bin"); values != nil {
		md := metadata.MD{"x-mirror-bin": values}
		if err := errors.Join(grpc.SetHeader(ctx, md), grpc.SetTrailer(ctx, md)); err != nil {
			return nil, err
		}
	}
	return next(ctx, request)
}

// serveEverything serves Echo and reflection in every protocol.
func serveEverything(t *testing.T, options ...godwit.ServerOption) string {
	t.Helper()
	s := godwit.NewServer(append(options, godwit.UnaryInterceptor(obey), godwit.Protocols(godwit.GRPCWeb, godwit.Connect, godwit.Twirp, godwit.Lean))...)
	demo.Register(s)
	reflection.Register(s)
	return serve(t, s)
}

func TestCommandLineClients(t *testing.T) {
	id := testcert.New(t)
	plain, secure := serveEverything(t), serveEverything(t, godwit.TLSConfig(id.Server()))
	const (
		request = `{"text":"hi","count":2}`
		unary   = "godwit.echo.v1.Echo/Unary"
		stream  = "godwit.echo.v1.Echo/ServerStream"
	)
	framed := string(h2test.Envelope(0, []byte("\x12\x02hi")))
	curl := func(contentType string, args ...string) []string {
		return append([]string{"curl", "-sS", "-i", "--cacert", id.CertFile, "-H", "content-type: " + contentType, "--data-binary", "@-"}, args...)
	}
	buf := func(protocol string) []string {
		return []string{"buf", "curl", "--cacert", id.CertFile, "--protocol", protocol, "-d", request, "https://" + secure + "/" + stream}
	}
	twice := `{"text":"hi","count":2}{"text":"hi","count":2}`
	for name, c := range map[string]struct {
		command []string
		stdin   string
		want    []string // with spaces removed
		fails   bool
	}{
		"curl HTTP/1.1":        {curl("application/json", "http://"+plain+"/"+unary), request, []string{"HTTP/1.1200", request}, false},
		"curl offering h2c":    {curl("application/json", "--http2", "http://"+plain+"/"+unary), request, []string{"HTTP/1.1200", request}, false},
		"curl prior knowledge": {curl("application/json", "--http2-prior-knowledge", "http://"+plain+"/"+unary), request, []string{"HTTP/2200", request}, false},
		"curl TLS":             {curl("application/json", "https://"+secure+"/"+unary), request, []string{"HTTP/2200", request}, false},
		"curl TLS HTTP/1.1":    {curl("application/json", "--http1.1", "https://"+secure+"/"+unary), request, []string{"HTTP/1.1200", request}, false},
		"curl error":           {curl("application/json", "-H", "x-fail: 1", "http://"+plain+"/"+unary), request, []string{"HTTP/1.1404", `"not_found"`}, false},
		"curl Twirp":           {curl("application/json", "http://"+plain+"/twirp/"+unary), request, []string{"HTTP/1.1200", `"text":"hi"`}, false},
		"curl gRPC":            {curl("application/grpc", "https://"+secure+"/"+unary), framed, []string{framed, "grpc-status:0"}, false},
		"curl gRPC-Web":        {curl("application/grpc-web", "http://"+plain+"/"+unary), framed, []string{framed, "grpc-status:0"}, false},
		"nghttp": {
			[]string{"nghttp", "-v", "--header-table-size=0", "--padding=200", "--continuation", "-w2", "-H", "content-type: application/grpc", "-d", "-", "http://" + plain + "/" + unary},
			framed, []string{":status:200", "grpc-status:0"}, false,
		},
		"grpcurl list":      {[]string{"grpcurl", "-plaintext", plain, "list"}, "", []string{"godwit.echo.v1.Echo"}, false},
		"grpcurl stream":    {[]string{"grpcurl", "-cacert", id.CertFile, "-d", request, secure, stream}, "", []string{twice}, false},
		"grpcurl error":     {[]string{"grpcurl", "-plaintext", "-H", "x-fail: 1", plain, unary}, "", []string{"NotFound", "100%gone☃"}, true},
		"buf curl gRPC":     {buf("grpc"), "", []string{twice}, false},
		"buf curl gRPC-Web": {buf("grpcweb"), "", []string{twice}, false},
		"buf curl Connect":  {buf("connect"), "", []string{twice}, false},
	} {
		t.Run(name, func(t *testing.T) {
			printed, code := output(t, c.stdin, c.command[0], c.command[1:]...)
			squeezed := strings.NewReplacer(" ", "", "\n", "").Replace(printed)
			if (code != 0) != c.fails || slices.ContainsFunc(c.want, func(want string) bool { return !strings.Contains(squeezed, want) }) {
				t.Errorf("exit code %d; want %q in:\n%s", code, c.want, printed)
			}
		})
	}
}

func TestOtherLanguagesAsClients(t *testing.T) {
	address := serveEverything(t)
	for name, c := range map[string]struct{ needs, interpreter, script string }{
		"grpcio":  {"python/grpc", "python3", "echo.py"},
		"grpc-js": {"node_modules/@grpc/grpc-js", "node", "echo.cjs"},
	} {
		t.Run(name, func(t *testing.T) {
			installed(t, c.needs)
			if printed, code := output(t, "", c.interpreter, "testdata/peers/"+c.script, address); code != 0 || !strings.Contains(printed, "passed") {
				t.Errorf("exit code %d:\n%s", code, printed)
			}
		})
	}
}

func TestPythonServer(t *testing.T) {
	installed(t, "python/grpc")
	cmd := program(t.Context(), t, "python3", "testdata/peers/echo.py", "serve")
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	background(t, cmd)
	address, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	t.Run("HTTP/2", func(t *testing.T) { checkEcho(t, dialGodwit()(t, strings.TrimSpace(address), plaintext)) })
	t.Run("falling back from lean", func(t *testing.T) {
		checkEcho(t, dialGodwit(godwit.WithLean())(t, strings.TrimSpace(address), plaintext))
	})
}

// The client meets the settings that break HTTP/2 stacks, from a server that enforces them.
func TestFrugalServer(t *testing.T) {
	s := grpc.NewServer(grpc.UnaryInterceptor(obey), grpc.HeaderTableSize(0), grpc.MaxConcurrentStreams(1),
		grpc.StaticStreamWindowSize(1<<16), grpc.MaxHeaderListSize(1024))
	demo.Register(s)
	checkEcho(t, dialGodwit()(t, serve(t, s), plaintext))
}

// Each configuration takes a directory for its socket and files, and the backend's address.
const (
	nginxConfig = `daemon off; master_process off; user root; pid %[1]s/pid; error_log stderr;
events {}
http {
	access_log off; client_max_body_size 0;
	client_body_temp_path %[1]s; proxy_temp_path %[1]s; fastcgi_temp_path %[1]s; uwsgi_temp_path %[1]s; scgi_temp_path %[1]s;
	keepalive_requests 50; # so that clients meet GOAWAY
	upstream backend { server %[2]s; keepalive 4; }
	server { listen unix:%[1]s/s http2; location / { grpc_pass grpc://backend; } }
}
`
	haproxyConfig = `global
	maxconn 100
defaults
	mode http
	timeout connect 30s
	timeout client 30s
	timeout server 30s
listen proxy
	bind unix@%[1]s/s proto h2
	server backend %[2]s proto h2
`
)

func TestThroughProxies(t *testing.T) {
	for name, c := range map[string]struct {
		config string
		flags  []string
	}{
		"nginx":   {nginxConfig, []string{"-e", "stderr", "-c"}},
		"haproxy": {haproxyConfig, []string{"-db", "-f"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			config, socket := filepath.Join(dir, "config"), filepath.Join(dir, "s")
			if err := os.WriteFile(config, fmt.Appendf(nil, c.config, dir, serveEverything(t)), 0o600); err != nil {
				t.Fatal(err)
			}
			background(t, program(t.Context(), t, name, append(c.flags, config)...))
			eventually(t, name+" to listen", func() bool {
				conn, err := new(net.Dialer).DialContext(t.Context(), "unix", socket)
				return err == nil && conn.Close() == nil
			})
			for who, dial := range map[string]dialer{"grpc-go": dialStock, "Godwit": dialGodwit(), "falling back from lean": dialGodwit(godwit.WithLean())} {
				t.Run(who, func(t *testing.T) { checkEcho(t, dial(t, "unix://"+socket, plaintext)) })
			}
		})
	}
}

// checkEcho tries each kind of call against an Echo that obeys metadata.
func checkEcho(t *testing.T, conn grpc.ClientConnInterface) {
	client, ctx, large := echopb.NewEchoClient(conn), testContext(t), sized(1<<20)
	expect := func(what string, want *message) func(*message, error) {
		return func(got *message, err error) {
			t.Helper()
			if err != nil || !proto.Equal(got, want) {
				t.Errorf("%s: got %s, %v; want %s", what, show(got), err, show(want))
			}
		}
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	expectEnd := func(_ *message, err error) {
		t.Helper()
		if !errors.Is(err, io.EOF) {
			t.Errorf("got %v, want the end of the stream", err)
		}
	}

	var header, trailer metadata.MD
	mirror := []string{"\x00\xff"}
	expect("unary", hello)(client.Unary(metadata.AppendToOutgoingContext(ctx, "x-mirror-bin", mirror[0]), hello, grpc.Header(&header), grpc.Trailer(&trailer)))
	if !slices.Equal(header["x-mirror-bin"], mirror) || !slices.Equal(trailer["x-mirror-bin"], mirror) {
		t.Errorf("got header %q and trailer %q, want x-mirror-bin in both", header, trailer)
	}
	expect("large", large)(client.Unary(ctx, large))
	expect("gzip", large)(client.Unary(ctx, large, useGzip))
	for _, request := range []*message{hello, large} { // the second is answered while it uploads
		_, err := client.Unary(metadata.AppendToOutgoingContext(ctx, "x-fail", "1"), request)
		if st := status.Convert(err); st.Code() != codes.NotFound || st.Message() != failureText {
			t.Errorf("got %v, want NotFound: %s", err, failureText)
		}
	}

	repeated := &message{Text: "again", Count: 3}
	download, err := client.ServerStream(ctx, repeated)
	must(err)
	for range repeated.GetCount() {
		expect("server stream", repeated)(download.Recv())
	}
	expectEnd(download.Recv())

	upload, err := client.ClientStream(ctx)
	must(err)
	must(errors.Join(upload.Send(large), upload.Send(hello)))
	expect("client stream", &message{Text: hello.GetText(), Count: 2})(upload.CloseAndRecv())

	bidi, err := client.Bidi(ctx)
	must(err)
	for _, request := range []*message{hello, large, {}} {
		must(bidi.Send(request))
		expect("ping-pong", request)(bidi.Recv())
	}
	must(bidi.CloseSend())
	expectEnd(bidi.Recv())

	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 40 {
				expect("concurrent", hello)(client.Unary(ctx, hello))
			}
		})
	}
	callers.Wait()
}
