package webdiff_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/encoding/gzip"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/connectadapter"
	"github.com/godwit/godwit/internal/demo/echopb"
)

// A scene is one call, in any protocol and of any kind.
type scene struct {
	name       string
	header     http.Header
	text       string
	json, gzip bool
	// takesGzip lets a server compress its replies although the request is plain.
	takesGzip bool
	// duplex says that a stream's handler writes before it reads, which net/http
	// does not allow over HTTP/1.1.
	duplex bool
	// cutShort says that the answer may come while the caller is in Send.
	cutShort bool
	// code is the outcome on every method, where that is one and the same.
	code string
}

const succeeds = "ok"

var scenes = []scene{
	{name: "plain", code: succeeds},
	{name: "JSON", json: true, code: succeeds},
	{name: "gzip", gzip: true, text: strings.Repeat("long ", 500), code: succeeds},
	{name: "cookies", header: http.Header{"Cookie": {"theme=dark; name=Zoë; session=abc"}}, code: succeeds},
	{name: "odd headers", code: succeeds, header: http.Header{
		"X-Name": {"José"}, "X-It's": {"a token"}, "X-Many": {"1", "2"}, "X-Empty": {""}, "X-Key-Bin": {"AP8"},
		"Host": {"under_score.test:0"}, "Grpc-Encoding": {"forged"},
	}},
	{name: "early header", header: http.Header{"X-Act": {"greet"}}, duplex: true, code: succeeds},
	{name: "refusal", header: http.Header{"X-Act": {"refuse"}}, cutShort: true, code: "unauthenticated"},
	{name: "error", header: http.Header{"X-Act": {"fail"}}, code: "not_found"},
	{name: "error without a header", header: http.Header{"X-Act": {"fail bare"}}, cutShort: true, code: "aborted"},
	{name: "error after a reply", header: http.Header{"X-Act": {"fail late"}}},
	{name: "request too large", text: strings.Repeat("x", maxMessage+1), cutShort: true, code: "failed_precondition"},
	{name: "reply too large", header: http.Header{"X-Act": {"overflow"}}, code: "resource_exhausted"},
	{name: "not modified", header: http.Header{"If-None-Match": {etag}}, code: "unknown"},
}

// A callerView is all that a caller could see of its call.
type callerView struct {
	Opened, AtEnd           infoView
	AfterSend               sizes
	Reply, Code, Message    string
	Details                 int
	NotModified             bool
	Header, Trailer         http.Header
	Method, URL, Proto, TLS string
	Status                  int
}

// stockTransport takes only the compression that the scene uses: connect-go's server
// compresses whenever it may, and Godwit's only when the request was compressed.
func stockTransport(s *site, w wire, sc scene) connect.Transport {
	options := append(slices.Clone(w.options), connecthttp.WithHTTPGet())
	if sc.json {
		options = append(options, connecthttp.WithProtoJSON())
	}
	if sc.gzip {
		// connect-go compresses a GET only to make it fit.
		options = append(options, connecthttp.WithSendGzip(), connecthttp.WithHTTPGetMaxURLSize(1024, false))
	} else if !sc.takesGzip {
		options = append(options, connecthttp.WithCompressors())
	}
	return connecthttp.NewTransport(s.http, s.url(), options...)
}

func dialGodwit(t *testing.T, s *site, target string, protocol godwit.Protocol) *godwit.ClientConn {
	opts := []godwit.DialOption{
		godwit.WithProtocol(protocol),
		godwit.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return s.dial(ctx) }),
	}
	if s.secure {
		opts = append(opts, godwit.WithTLSConfig(s.identity.Client()))
	} else {
		opts = append(opts, godwit.WithTransportCredentials(insecure.NewCredentials()))
	}
	if s.httpMajor == 1 {
		opts = append(opts, godwit.WithHTTP1())
	}
	if protocol == godwit.Connect {
		opts = append(opts, godwit.WithHTTPGet())
	}
	conn, err := godwit.NewClient("passthrough:///"+target, opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func adaptedTransport(conn *godwit.ClientConn, sc scene) connect.Transport {
	var opts []grpc.CallOption
	if sc.json {
		opts = append(opts, grpc.CallContentSubtype("json"))
	}
	if sc.gzip {
		opts = append(opts, grpc.UseCompressor("gzip"))
	}
	return connectadapter.NewTransport(conn, opts...)
}

// play makes a scene's call. It returns the CallInfo too, for exact sizes.
func play(t *testing.T, transport connect.Transport, spec connect.Spec, sc scene) (callerView, *connect.CallInfo) {
	t.Helper()
	ctx, info := connect.NewClientContext(t.Context())
	info.RequestHeader().Set("User-Agent", "webdiff")
	for key, values := range sc.header {
		info.RequestHeader().SetValues(key, values)
	}
	stream, err := connect.NewClient(transport).CallClientStream(ctx, spec)
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	view := callerView{Opened: viewOf(info), Code: succeeds}
	// The server may have answered already, and Receive has the outcome either way.
	_ = stream.Send(&echopb.Message{Text: "hello-" + sc.text})
	view.AfterSend = sizesOf(info.SendStats) // The response may be changing the other fields.
	_ = stream.CloseSend()
	for err == nil {
		var reply echopb.Message
		err = stream.Receive(&reply)
		view.Reply += reply.GetText()
	}
	if failure, ok := errors.AsType[*connect.Error](err); ok && !errors.Is(err, io.EOF) {
		view.Code, view.Message, view.Details = failure.Code().String(), failure.Message(), len(failure.Details())
		view.NotModified = connecthttp.IsNotModifiedError(err)
	} else if !errors.Is(err, io.EOF) {
		t.Fatalf("the call ended with %v", err)
	}
	if sc.code != "" && view.Code != sc.code {
		t.Errorf("the call ended with %s (%s), want %s", view.Code, view.Message, sc.code)
	}
	view.AtEnd, view.Header, view.Trailer = viewOf(info), headerOf(info.ResponseHeader(), "Date"), headerOf(info.ResponseTrailer(), "Date")
	if sc.cutShort && spec.StreamType != connect.StreamTypeUnary {
		view.AfterSend, view.AtEnd.Sent = sizes{}, sizes{}
	}
	if exchange, ok := connecthttp.ClientInfoForContext(ctx); ok {
		target := exchange.RequestURL()
		view.Method, view.Status, view.Proto = exchange.HTTPMethod(), exchange.ResponseStatus(), exchange.ResponseProto()
		view.URL = target.String()
		if state := exchange.TLS(); state != nil {
			view.TLS = tls.VersionName(state.Version)
		}
	}
	return view, info
}

// onEveryCall runs test for each protocol, method and scene.
func onEveryCall(t *testing.T, w way, wires []wire, test func(*testing.T, wire, connect.Spec, scene)) {
	for _, wire := range wires {
		for _, spec := range specsOn(w) {
			for _, sc := range scenes {
				if sc.duplex && w.httpMajor == 1 && spec.StreamType != connect.StreamTypeUnary {
					continue
				}
				name := wire.name + "/" + strings.TrimPrefix(spec.Procedure, servicePath) + "/" + sc.name
				t.Run(name, func(t *testing.T) { test(t, wire, spec, sc) })
			}
		}
	}
}
