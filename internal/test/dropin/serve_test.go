package dropin

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/testcert"
)

// A trail records the order in which interceptors ran.
type trail chan string

func (tr trail) unary(name string) grpc.UnaryServerInterceptor {
	return before(func(context.Context) error {
		tr <- name
		return nil
	})
}

func (tr trail) stream(name string) grpc.StreamServerInterceptor {
	return func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		tr <- name
		return handler(service, stream)
	}
}

func (tr trail) take() string {
	var names []string
	for len(tr) > 0 {
		names = append(names, <-tr)
	}
	return strings.Join(names, " ")
}

func TestGodwitsInterceptorsRunInsideTheServers(t *testing.T) {
	tr := make(trail, 16)
	s := newStock(
		grpc.ChainUnaryInterceptor(tr.unary("u2"), tr.unary("u3")), grpc.UnaryInterceptor(tr.unary("u1")),
		grpc.ChainStreamInterceptor(tr.stream("s2")), grpc.StreamInterceptor(tr.stream("s1")),
	)
	added := stockClient(t, start(t, onGodwit(
		godwit.ChainUnaryInterceptor(tr.unary("u5")), godwit.UnaryInterceptor(tr.unary("u4")), godwit.StreamInterceptor(tr.stream("s3")),
	), s))
	plain := stockClient(t, start(t, onGodwit(), s))

	fixture.OK(t, echo(fixture.Context(t), added))
	equal(t, "unary", tr.take(), "u1 u2 u3 u4 u5")
	fixture.OK(t, echoStream(fixture.Context(t), added))
	equal(t, "stream", tr.take(), "s1 s2 s3")
	fixture.OK(t, echo(fixture.Context(t), plain))
	equal(t, "unary on the other listener", tr.take(), "u1 u2 u3")
}

// Versions of grpc-go differ on whether such a stream meets the stream interceptors.
func TestAStreamOfOneMessageEachWayIsInterceptedAsGRPCGoDoes(t *testing.T) {
	var trails []string
	for _, serve := range []serveFunc{(*grpc.Server).Serve, onGodwit()} {
		tr := make(trail, 4)
		s := grpc.NewServer(grpc.UnaryInterceptor(tr.unary("unary")), grpc.StreamInterceptor(tr.stream("stream")))
		s.RegisterService(&grpc.ServiceDesc{ServiceName: "godwit.echo.v1.Echo", Streams: []grpc.StreamDesc{{
			StreamName: "Unary",
			Handler:    func(any, grpc.ServerStream) error { return status.Error(codes.Aborted, "reached") },
		}}}, nil)
		wantCode(t, echo(fixture.Context(t), stockClient(t, start(t, serve, s))), codes.Aborted)
		trails = append(trails, tr.take())
	}
	equal(t, "interceptors", trails[1], trails[0])
}

func post(t *testing.T, url, token string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(fixture.Context(t), http.MethodPost, url, strings.NewReader(`{"text":"hi"}`))
	fixture.OK(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Token", token)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	fixture.OK(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	fixture.OK(t, err)
	return response.StatusCode, strings.ReplaceAll(string(body), " ", "")
}

func checkToken(ctx context.Context) error {
	if tokens := metadata.ValueFromIncomingContext(ctx, "token"); len(tokens) != 1 || tokens[0] != "good" {
		return status.Error(codes.Unauthenticated, "bad token")
	}
	return nil
}

func TestWebCallsPassTheServersGuards(t *testing.T) {
	for name, guard := range map[string]grpc.ServerOption{
		"interceptor": grpc.UnaryInterceptor(before(checkToken)),
		"tap":         grpc.InTapHandle(func(ctx context.Context, _ *tap.Info) (context.Context, error) { return ctx, checkToken(ctx) }),
	} {
		t.Run(name, func(t *testing.T) {
			routes := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
			base := "http://" + start(t, onGodwit(godwit.Protocols(godwit.Connect, godwit.Twirp), godwit.HTTPHandler(routes)), newStock(guard))
			for _, path := range []string{unaryMethod, "/twirp" + unaryMethod} {
				code, body := post(t, base+path, "good")
				equal(t, "status", code, http.StatusOK)
				equal(t, "the reply has the text", strings.Contains(body, `"text":"hi"`), true)
				code, _ = post(t, base+path, "bad")
				equal(t, "status with a bad token", code, http.StatusUnauthorized)
			}
			code, _ := post(t, base+"/page", "")
			equal(t, "status of a route", code, http.StatusTeapot)
		})
	}
}

func TestContradictionsNameBothOptions(t *testing.T) {
	id := testcert.New(t)
	creds := credentials.NewTLS(id.Server())
	unknown := func(any, grpc.ServerStream) error { return nil }
	codec := encoding.GetCodecV2("proto")
	for _, c := range []struct {
		stock           grpc.ServerOption
		ours            godwit.ServerOption
		theirName, name string
	}{
		{grpc.Creds(creds), godwit.TLSConfig(id.Server()), "Creds", "TLSConfig"},
		{grpc.Creds(creds), godwit.Creds(creds), "Creds", "Creds"},
		{grpc.Creds(creds), godwit.Creds(nil), "Creds", "Creds"},
		{grpc.UnknownServiceHandler(unknown), godwit.UnknownServiceHandler(unknown), "UnknownServiceHandler", "UnknownServiceHandler"},
		{grpc.ForceServerCodecV2(codec), godwit.ForceServerCodecV2(codec), "ForceServerCodec", "ForceServerCodec"},
		{grpc.MaxRecvMsgSize(1), godwit.MaxRecvMsgSize(4 << 20), "MaxRecvMsgSize", "MaxRecvMsgSize"},
		{grpc.MaxSendMsgSize(1), godwit.MaxSendMsgSize(2), "MaxSendMsgSize", "MaxSendMsgSize"},
		{grpc.MaxConcurrentStreams(1), godwit.MaxConcurrentStreams(0), "MaxConcurrentStreams", "MaxConcurrentStreams"},
		{grpc.MaxHeaderListSize(100), godwit.MaxHeaderListSize(200), "MaxHeaderListSize", "MaxHeaderListSize"},
		{grpc.HeaderTableSize(0), godwit.HeaderTableSize(200), "HeaderTableSize", "HeaderTableSize"},
		{grpc.StaticStreamWindowSize(1 << 20), godwit.InitialWindowSize(2 << 20), "InitialWindowSize", "InitialWindowSize"},
		{grpc.StaticConnWindowSize(1 << 20), godwit.InitialConnWindowSize(2 << 20), "InitialConnWindowSize", "InitialConnWindowSize"},
		{grpc.ConnectionTimeout(time.Second), godwit.ConnectionTimeout(0), "ConnectionTimeout", "ConnectionTimeout"},
		{grpc.WaitForHandlers(true), godwit.WaitForHandlers(false), "WaitForHandlers", "WaitForHandlers"},
		{
			grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: time.Hour}),
			godwit.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}), "KeepaliveParams", "KeepaliveParams",
		},
		{
			grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{PermitWithoutStream: true}),
			godwit.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{}), "KeepaliveEnforcementPolicy", "KeepaliveEnforcementPolicy",
		},
	} {
		s, l := newStock(c.stock), fixture.Listen(t)
		wantError(t, godwit.Serve(s, l, c.ours), "godwit."+c.name, "grpc."+c.theirName)
		equal(t, "the listener is closed", errors.Is(l.Close(), net.ErrClosed), true)
		s.Stop()
	}
}

func TestOptionsThatAgreeOrAddAreTaken(t *testing.T) {
	s := newStock(grpc.MaxRecvMsgSize(1000))
	conn := stockClient(t, start(t, onGodwit(godwit.MaxRecvMsgSize(1000), godwit.MaxSendMsgSize(100), nil), s))
	fixture.OK(t, echoBytes(fixture.Context(t), conn, 50))
	wantError(t, echoBytes(fixture.Context(t), conn, 500), "trying to send message larger than max")
	wantError(t, echoBytes(fixture.Context(t), conn, 5000), "received message larger than max")
}

func TestFaultsAmongGodwitsOptionsAreErrors(t *testing.T) {
	s := newStock()
	defer s.Stop()
	_, err := godwit.Adopt(s, godwit.CORS("https://app.example"))
	wantError(t, err, "CORS needs")
}

func TestAdoptGivesTheServerThatServeUses(t *testing.T) {
	s := grpc.NewServer(grpc.UnaryInterceptor(before(checkToken)))
	adopted, err := godwit.Adopt(s, godwit.Protocols(godwit.Connect))
	fixture.OK(t, err)
	// Services may still be registered, with either server.
	demo.Register(s)
	reflection.Register(adopted)
	equal(t, "services", len(adopted.GetServiceInfo()), 4)
	equal(t, "the stock server's services", len(s.GetServiceInfo()), 4)

	again, err := godwit.Adopt(s)
	fixture.OK(t, err)
	equal(t, "Adopt without options", again, adopted)
	code, _ := post(t, "http://"+start(t, onGodwit(), s)+unaryMethod, "good")
	equal(t, "status through Serve", code, http.StatusOK)

	mounted := httptest.NewServer(adopted)
	defer mounted.Close()
	code, _ = post(t, mounted.URL+unaryMethod, "bad")
	equal(t, "status through ServeHTTP", code, http.StatusUnauthorized)

	inProcess, err := godwit.NewClient("echo", godwit.WithInProcess(adopted))
	fixture.OK(t, err)
	defer inProcess.Close()
	wantCode(t, echo(fixture.Context(t), inProcess), codes.Unauthenticated)

	wantCode(t, echo(fixture.Context(t), stockClient(t, start(t, onGodwit(godwit.MaxActiveCalls(9)), s))), codes.Unauthenticated)
	equal(t, "connections on every listener", adopted.Snapshot().TotalConnections, 3)

	s.Stop()
	code, _ = post(t, mounted.URL+unaryMethod, "good")
	equal(t, "status after the stock server's Stop", code, http.StatusServiceUnavailable)
}
