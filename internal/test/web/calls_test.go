package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
)

// A callWay is one protocol over one HTTP version, to the engine or to ServeHTTP.
type callWay struct {
	protocol       godwit.Protocol
	http1, mounted bool
}

// eachWay runs test once for every way to make a call.
func eachWay(t *testing.T, test func(*testing.T, callWay)) {
	for _, protocol := range []godwit.Protocol{godwit.GRPC, godwit.GRPCWeb, godwit.Connect, godwit.Twirp} {
		for name, way := range map[string]callWay{
			"2": {protocol, false, false}, "1": {protocol, true, false},
			"2 mounted": {protocol, false, true}, "1 mounted": {protocol, true, true},
		} {
			if protocol != godwit.GRPC || !way.http1 {
				t.Run(protocol.String()+"/"+name, func(t *testing.T) { test(t, way) })
			}
		}
	}
}

func (w callWay) start(t *testing.T, opts ...godwit.ServerOption) (*godwit.Server, echopb.EchoClient) {
	server := godwit.NewServer(append(opts, fixture.WebProtocols)...)
	demo.Register(server)
	if w.mounted {
		t.Cleanup(server.Stop)
		return server, w.dial(t, fixture.ServeNetHTTP(t, &http.Server{Handler: server}))
	}
	return server, w.dial(t, fixture.Serve(t, server))
}

func (w callWay) dial(t *testing.T, address string, opts ...godwit.DialOption) echopb.EchoClient {
	opts = append(opts, godwit.WithTransportCredentials(insecure.NewCredentials()), godwit.WithProtocol(w.protocol))
	if w.http1 {
		opts = append(opts, godwit.WithHTTP1())
	}
	conn, err := godwit.NewClient(address, opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return echopb.NewEchoClient(conn)
}

// gated has gate run before every handler.
func gated(gate func(context.Context) error) []godwit.ServerOption {
	return []godwit.ServerOption{
		godwit.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if err := gate(ctx); err != nil {
				return nil, err
			}
			return next(ctx, request)
		}),
		godwit.StreamInterceptor(func(service any, s grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			if err := gate(s.Context()); err != nil {
				return err
			}
			return next(service, s)
		}),
	}
}

func TestEveryProtocolCarriesMessages(t *testing.T) {
	eachWay(t, func(t *testing.T, way callWay) {
		_, client := way.start(t)
		for _, opt := range []grpc.CallOption{grpc.EmptyCallOption{}, grpc.CallContentSubtype("json"), grpc.UseCompressor("gzip")} {
			for _, sent := range []*echopb.Message{{}, {Text: "é"}, {Payload: make([]byte, 100<<10)}} {
				if got, err := client.Unary(t.Context(), sent, opt); err != nil || !proto.Equal(got, sent) {
					t.Fatalf("%T with %d bytes: %v", opt, proto.Size(sent), err)
				}
			}
			bidi, err := client.Bidi(t.Context(), opt)
			if way.protocol == godwit.Twirp {
				if status.Code(err) != codes.Unimplemented {
					t.Errorf("a stream over Twirp: %v", err)
				}
				continue
			}
			if err != nil {
				t.Fatal(err)
			}
			for _, text := range []string{"a", "", "b"} {
				sendErr := bidi.Send(&echopb.Message{Text: text})
				if got, err := bidi.Recv(); err != nil || got.GetText() != text {
					t.Fatalf("%T: got %v, %v, %v; want %q", opt, got, sendErr, err, text)
				}
			}
			_ = bidi.CloseSend()
			if _, err := bidi.Recv(); !errors.Is(err, io.EOF) {
				t.Errorf("%T: the stream ended with %v", opt, err)
			}
		}
	})
}

func TestEveryProtocolPassesThroughInterceptors(t *testing.T) {
	refusal, _ := status.New(codes.Unauthenticated, "who goes there? 100% é").WithDetails(&errdetails.ErrorInfo{Reason: "NO_TOKEN"})
	auth := gated(func(ctx context.Context) error {
		p, _ := peer.FromContext(ctx)
		_ = grpc.SetHeader(ctx, metadata.Pairs("x-peer", p.Addr.String()))
		_ = grpc.SetTrailer(ctx, metadata.Pairs("x-end-bin", "\x00\xff"))
		if !slices.Equal(metadata.ValueFromIncomingContext(ctx, "token-bin"), []string{"\x01", "\xfe"}) {
			return refusal.Err()
		}
		return nil
	})
	eachWay(t, func(t *testing.T, way callWay) {
		_, client := way.start(t, auth...)
		signed := metadata.AppendToOutgoingContext(t.Context(), "token-bin", "\x01", "token-bin", "\xfe")
		for ctx, want := range map[context.Context]*status.Status{t.Context(): refusal, signed: nil} {
			check := func(kind string, err error, header, trailer metadata.MD) {
				if !proto.Equal(status.Convert(err).Proto(), want.Proto()) {
					t.Errorf("%s: got %v, want %v", kind, err, want)
				}
				if !strings.HasPrefix(strings.Join(header["x-peer"], ""), "127.0.0.1:") || !slices.Equal(trailer["x-end-bin"], []string{"\x00\xff"}) {
					t.Errorf("%s: got header %q and trailer %q", kind, header, trailer)
				}
			}
			var header, trailer metadata.MD
			_, err := client.Unary(ctx, &echopb.Message{}, grpc.Header(&header), grpc.Trailer(&trailer))
			check("unary", err, header, trailer)
			if way.protocol == godwit.Twirp {
				continue
			}
			upload, err := client.ClientStream(ctx)
			if err != nil {
				t.Fatal(err)
			}
			_, err = upload.CloseAndRecv()
			header, _ = upload.Header()
			check("stream", err, header, upload.Trailer())
		}
	})
}

// statsRecorder records the events of a call, and delivers them at its end.
type statsRecorder struct {
	mu     sync.Mutex
	events []string
	calls  chan string
}

func (*statsRecorder) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*statsRecorder) HandleConn(context.Context, stats.ConnStats)                       {}

func (s *statsRecorder) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = []string{info.FullMethodName}
	return ctx
}

func (s *statsRecorder) HandleRPC(_ context.Context, event stats.RPCStats) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch event.(type) {
	case *stats.Begin:
		s.events = append(s.events, "begin")
	case *stats.InPayload:
		s.events = append(s.events, "in")
	case *stats.OutPayload:
		s.events = append(s.events, "out")
	case *stats.End:
		s.calls <- strings.Join(s.events, " ")
	}
}

func TestEveryProtocolReportsStats(t *testing.T) {
	eachWay(t, func(t *testing.T, way callWay) {
		recorder := &statsRecorder{calls: make(chan string, 1)}
		_, client := way.start(t, godwit.StatsHandler(recorder))
		if _, err := client.Unary(t.Context(), &echopb.Message{Text: "hi"}); err != nil {
			t.Fatal(err)
		}
		if got, want := fixture.Await(t, recorder.calls, "the call's end"), fixture.EchoPath+"Unary begin in out"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestEveryProtocolKeepsSizeLimits(t *testing.T) {
	eachWay(t, func(t *testing.T, way callWay) {
		_, client := way.start(t, godwit.MaxRecvMsgSize(1000), godwit.MaxSendMsgSize(500))
		for _, c := range []struct {
			name string
			size int
			opt  grpc.CallOption
			want codes.Code
		}{
			{"at the limit", 497, grpc.EmptyCallOption{}, codes.OK},
			{"reply", 498, grpc.EmptyCallOption{}, codes.ResourceExhausted},
			{"request", 2000, grpc.EmptyCallOption{}, codes.ResourceExhausted},
			{"after decompression", 2000, grpc.UseCompressor("gzip"), codes.ResourceExhausted},
			{"the client's", 100, grpc.MaxCallRecvMsgSize(50), codes.ResourceExhausted},
			{"the client's, below the trailers", 0, grpc.MaxCallRecvMsgSize(1), codes.OK},
		} {
			if _, err := client.Unary(t.Context(), &echopb.Message{Payload: make([]byte, c.size)}, c.opt); status.Code(err) != c.want {
				t.Errorf("%s: got %v, want %v", c.name, err, c.want)
			}
		}
	})
}

func TestEveryProtocolCarriesDeadlineAndCancellation(t *testing.T) {
	eachWay(t, func(t *testing.T, way callWay) {
		started := make(chan context.Context, 1)
		_, client := way.start(t, append(gated(func(ctx context.Context) error {
			started <- ctx
			<-ctx.Done()
			return ctx.Err()
		}), godwit.MaxActiveCalls(1))...)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		ended := make(chan error, 1)
		go func() {
			_, err := client.Unary(ctx, &echopb.Message{})
			ended <- err
		}()
		handler := fixture.Await(t, started, "the handler")
		if deadline, _ := handler.Deadline(); time.Until(deadline).Round(10*time.Minute) != time.Hour {
			t.Errorf("the handler's deadline is %v", deadline)
		}
		if _, err := client.Unary(ctx, &echopb.Message{}); status.Code(err) != codes.ResourceExhausted && status.Code(err) != codes.Unavailable {
			t.Errorf("a call above MaxActiveCalls: %v", err)
		}
		cancel()
		fixture.Await(t, handler.Done(), "the handler's context to end")
		if err := fixture.Await(t, ended, "the call"); status.Code(err) != codes.Canceled {
			t.Errorf("got %v, want Canceled", err)
		}
	})
}

func TestEveryProtocolStops(t *testing.T) {
	eachWay(t, func(t *testing.T, way callWay) {
		for _, graceful := range []bool{true, false} {
			started, stopped := make(chan struct{}), make(chan struct{})
			server, client := way.start(t, gated(func(ctx context.Context) error {
				close(started)
				if graceful {
					<-godwit.Draining(ctx)
				} else {
					<-ctx.Done()
				}
				return ctx.Err()
			})...)
			go func() {
				defer close(stopped)
				if <-started; graceful {
					server.GracefulStop()
				} else {
					server.Stop()
				}
			}()
			ctx, cancel := context.WithTimeout(t.Context(), fixture.Patience)
			if _, err := client.Unary(ctx, &echopb.Message{}); (err == nil) != graceful || ctx.Err() != nil {
				t.Errorf("graceful %v: the call in flight got %v", graceful, err)
			}
			fixture.Await(t, stopped, "the server to stop")
			if _, err := client.Unary(ctx, &echopb.Message{}); status.Code(err) != codes.Unavailable {
				t.Errorf("graceful %v: a later call got %v", graceful, err)
			}
			cancel()
		}
	})
}

func TestEveryProtocolReportsAProxysErrorPage(t *testing.T) {
	address := fixture.ServeNetHTTP(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "no upstream", http.StatusBadGateway)
	})})
	eachWay(t, func(t *testing.T, way callWay) {
		_, err := way.dial(t, address).Unary(t.Context(), &echopb.Message{})
		if status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "no upstream") {
			t.Errorf("got %v", err)
		}
	})
}

func TestNothingMayFollowAStreamsStatus(t *testing.T) {
	for protocol, status0 := range map[godwit.Protocol]string{
		godwit.GRPCWeb: "\x80\x00\x00\x00\x10grpc-status: 0\r\n",
		godwit.Connect: "\x02\x00\x00\x00\x02{}",
	} {
		for _, extra := range []string{"", "\x00", "\x00\x00\x00\x00\x00", status0} {
			address := fixture.ServeNetHTTP(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
				_, _ = io.Copy(io.Discard, r.Body)
				_, _ = io.WriteString(w, status0+extra)
			})})
			for _, http1 := range []bool{false, true} {
				replies, err := callWay{protocol: protocol, http1: http1}.dial(t, address).ServerStream(t.Context(), &echopb.Message{})
				if err == nil {
					_, err = replies.Recv()
				}
				if extra == "" && !errors.Is(err, io.EOF) || extra != "" && status.Code(err) != codes.Internal {
					t.Errorf("%v with %q after the status: %v", protocol, extra, err)
				}
			}
		}
	}
}

func TestEmptyErrorBodyIsNotDecompressed(t *testing.T) {
	address := fixture.ServeNetHTTP(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Encoding", "gzip")
		w.WriteHeader(http.StatusForbidden)
	})})
	_, err := callWay{protocol: godwit.Connect}.dial(t, address).Unary(t.Context(), &echopb.Message{})
	if status.Code(err) != codes.PermissionDenied || !strings.HasSuffix(err.Error(), "403 (Forbidden)") {
		t.Errorf("got %v", err)
	}
}

func TestHTTP1StreamEndsWhenTheServerHangsUp(t *testing.T) {
	address := fixture.ServeNetHTTP(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_ = conn.Close()
		}
	})})
	ctx, cancel := context.WithTimeout(t.Context(), fixture.Patience)
	defer cancel()
	bidi, err := callWay{protocol: godwit.Connect, http1: true}.dial(t, address).Bidi(ctx)
	if err == nil {
		_, err = bidi.Recv()
	}
	if status.Code(err) != codes.Unavailable {
		t.Errorf("got %v, want Unavailable", err)
	}
}

func TestConnectClientUsesGetWhereItCan(t *testing.T) {
	server := godwit.NewServer(fixture.WebProtocols)
	demo.Register(server)
	t.Cleanup(server.Stop)
	methods := make(chan string, 1)
	client := callWay{protocol: godwit.Connect}.dial(t, fixture.ServeNetHTTP(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		methods <- r.Method
		server.ServeHTTP(w, r)
	})}), godwit.WithHTTPGet())
	for _, c := range []struct {
		call func(context.Context, *echopb.Message, ...grpc.CallOption) (*echopb.Message, error)
		size int
		opt  grpc.CallOption
		want string
	}{
		{client.Get, 10, grpc.EmptyCallOption{}, "GET"},
		{client.Get, 10, grpc.CallContentSubtype("json"), "GET"},
		{client.Get, 7000, grpc.UseCompressor("gzip"), "GET"},
		{client.Get, 7000, grpc.EmptyCallOption{}, "POST"},
		{client.Unary, 10, grpc.EmptyCallOption{}, "POST"},
	} {
		got, err := c.call(t.Context(), &echopb.Message{Payload: make([]byte, c.size)}, c.opt)
		if method := fixture.Await(t, methods, "the request"); err != nil || len(got.GetPayload()) != c.size || method != c.want {
			t.Errorf("%d bytes with %T: %s, %v; want %s", c.size, c.opt, method, err, c.want)
		}
	}
}

func TestEveryProtocolCancelsAHandlerThatOnlyPolls(t *testing.T) {
	eachWay(t, func(t *testing.T, way callWay) {
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		noticed := make(chan error, 1)
		_, client := way.start(t, gated(func(ctx context.Context) error {
			leave()
			for limit := time.Now().Add(fixture.Patience); ctx.Err() == nil && time.Now().Before(limit); {
				time.Sleep(time.Millisecond)
			}
			noticed <- ctx.Err()
			return nil
		})...)
		_, _ = client.Unary(ctx, &echopb.Message{})
		if err := fixture.Await(t, noticed, "the handler"); !errors.Is(err, context.Canceled) {
			t.Errorf("the handler's context has %v", err)
		}
	})
}

// A proxy passes on the metadata that it got, which describes another request.
func TestEveryProtocolIgnoresMetadataThatWouldChangeItsFraming(t *testing.T) {
	stale := metadata.Pairs("content-encoding", "br", "connect-content-encoding", "br", "connect-timeout-ms", "0", "x-kept", "yes")
	eachWay(t, func(t *testing.T, way callWay) {
		_, client := way.start(t, gated(func(ctx context.Context) error { return grpc.SetHeader(ctx, stale) })...)
		ctx := metadata.NewOutgoingContext(t.Context(), stale)
		var header metadata.MD
		if reply, err := client.Unary(ctx, &echopb.Message{Text: "hi"}, grpc.Header(&header)); reply.GetText() != "hi" || header["x-kept"] == nil {
			t.Errorf("got %v, %v, %v", reply, header, err)
		}
		if way.protocol != godwit.GRPC && header["content-encoding"] != nil {
			t.Errorf("a browser would try to decompress a reply with %v", header)
		}
		if way.protocol == godwit.Twirp {
			return
		}
		stream, err := client.ServerStream(ctx, &echopb.Message{Text: "hi"})
		if err != nil {
			t.Fatal(err)
		}
		if reply, err := stream.Recv(); reply.GetText() != "hi" {
			t.Errorf("the stream gave %v, %v", reply, err)
		}
	})
}

func TestServeHTTPBehindMiddleware(t *testing.T) {
	server := godwit.NewServer(append(gated(func(ctx context.Context) error {
		if _, ok := ctx.Deadline(); !ok {
			return errors.New("the handler has no deadline")
		}
		<-ctx.Done()
		return ctx.Err()
	}), fixture.WebProtocols)...)
	demo.Register(server)
	t.Cleanup(server.Stop)
	address := fixture.ServeNetHTTP(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 10*time.Millisecond)
		defer cancel()
		w.Header().Set("Content-Type", "text/html")
		server.ServeHTTP(w, r.WithContext(ctx))
	})})
	eachWay(t, func(t *testing.T, way callWay) {
		if _, err := way.dial(t, address).Unary(t.Context(), &echopb.Message{}); status.Code(err) != codes.DeadlineExceeded {
			t.Errorf("got %v, want DeadlineExceeded", err)
		}
	})
}

func TestHTTP1ClientNeverRepeatsACallThatMayHaveRun(t *testing.T) {
	for _, request := range []*echopb.Message{{}, {Text: "hi"}} {
		keys := make(chan string, 10)
		client := callWay{protocol: godwit.Connect, http1: true}.dial(t, fixture.ServeNetHTTP(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if key := r.Header.Get("Idempotency-Key"); key != "" {
				keys <- key
				panic(http.ErrAbortHandler)
			}
			w.Header().Set("Content-Type", "application/proto")
		})}))
		// net/http repeats requests only on a socket that has been used before.
		if _, err := client.Unary(t.Context(), request); err != nil {
			t.Fatal(err)
		}
		_, err := client.Unary(metadata.AppendToOutgoingContext(t.Context(), "idempotency-key", "1"), request)
		if status.Code(err) != codes.Unavailable || len(keys) != 1 {
			t.Errorf("{%v} arrived %d times, and ended with %v", request, len(keys), err)
		}
	}
}

func TestGRPCTakesJSONOnlyBesideAWebProtocol(t *testing.T) {
	call := func(opts ...godwit.ServerOption) error {
		_, echo := fixture.Dial(t, fixture.ServeDemo(t, opts...))
		return fixture.Echo(fixture.Context(t), echo, grpc.CallContentSubtype("json"))
	}
	fixture.OK(t, call(godwit.Protocols(godwit.Connect)))
	fixture.WantStatus(t, call(), codes.Internal, "unmarshal")
}
