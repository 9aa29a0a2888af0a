package webdiff_test

import (
	"context"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/internal/demo/echopb"
)

const servicePath = "/godwit.echo.v1.Echo/"

func newSpec(name protoreflect.Name, kind connect.StreamType, level connect.IdempotencyLevel) connect.Spec {
	schema := echopb.File_echopb_echo_proto.Services().Get(0).Methods().ByName(name)
	return connect.Spec{StreamType: kind, IdempotencyLevel: level, Schema: schema, Procedure: servicePath + string(name)}
}

var (
	unarySpec = newSpec("Unary", connect.StreamTypeUnary, connect.IdempotencyUnknown)
	getSpec   = newSpec("Get", connect.StreamTypeUnary, connect.IdempotencyNoSideEffects)
	// Only its Spec says that this method takes GET: protobuf's registry does not know it.
	declaredSpec = connect.Spec{IdempotencyLevel: connect.IdempotencyNoSideEffects, Schema: unarySpec.Schema, Procedure: servicePath + "Declared"}
	serverSpec   = newSpec("ServerStream", connect.StreamTypeServer, connect.IdempotencyUnknown)

	specs = []connect.Spec{
		unarySpec, getSpec, declaredSpec, serverSpec,
		newSpec("ClientStream", connect.StreamTypeClient, connect.IdempotencyUnknown),
		newSpec("Bidi", connect.StreamTypeBidi, connect.IdempotencyUnknown),
	}
)

// specsOn returns the methods that connect-go serves in an HTTP version.
func specsOn(w way) []connect.Spec {
	return slices.DeleteFunc(slices.Clone(specs), func(s connect.Spec) bool {
		return w.httpMajor == 1 && s.StreamType == connect.StreamTypeBidi
	})
}

// An infoView is the plain fields of a CallInfo.
type infoView struct {
	Procedure, PeerAddr, Protocol, Codec string
	RequestEncoding, ResponseEncoding    string
	Sent, Received                       sizes
}

// The stacks' compressors differ, so their outputs are compared only by their presence.
type sizes struct {
	Size       int
	Compressed bool
}

func sizesOf(stats connect.MessageStats) sizes { return sizes{stats.Size, stats.CompressedSize > 0} }

func viewOf(info *connect.CallInfo) infoView {
	return infoView{
		info.Spec.Procedure, info.PeerAddr, info.Protocol, info.Codec, info.RequestEncoding, info.ResponseEncoding,
		sizesOf(info.SendStats), sizesOf(info.ReceiveStats),
	}
}

func headerOf(header *connect.Header, without ...string) http.Header {
	copied := http.Header{}
	for key, values := range header.All() {
		if !slices.Contains(without, key) {
			copied[key] = slices.Clone(values)
		}
	}
	return copied
}

// A handlerView is all that a handler could see of its call.
type handlerView struct {
	AtStart, AtEnd          infoView
	Header                  http.Header
	Method, URL, Proto, TLS string
	Query                   map[string][]string
}

// A sighting is a handlerView with what the two stacks do not share.
type sighting struct {
	view           handlerView
	sent, received connect.MessageStats
	incoming       metadata.MD
}

// An echo serves every kind of call with one message each way.
type echo struct {
	clients sync.Map // the addresses of the site's own client
	last    atomic.Pointer[sighting]
}

// take returns what the latest handler saw, which is nothing if none has run since.
func (e *echo) take() sighting {
	if last := e.last.Swap(nil); last != nil {
		return *last
	}
	return sighting{}
}

func (e *echo) services() *connect.Server {
	services := connect.NewServer(e.watch)
	for _, spec := range specs {
		services.Register(connect.Method{Spec: spec, Handler: answer})
	}
	return services
}

// watch is an interceptor that looks at a call before and after its handler.
func (e *echo) watch(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		info, _ := connect.CallInfoForServerContext(ctx)
		view := handlerView{AtStart: viewOf(info), Header: headerOf(info.RequestHeader())}
		if request, ok := connecthttp.ServerInfoForContext(ctx); ok {
			target := request.RequestURL()
			view.Method, view.URL, view.Proto, view.Query = request.HTTPMethod(), target.String(), request.RequestProto(), request.HTTPGetQueryParams()
			if state := request.TLS(); state != nil {
				view.TLS = state.ServerName
			}
		}
		err := next(ctx, spec, stream)
		view.AtEnd = viewOf(info)
		if _, known := e.clients.Load(info.PeerAddr); known {
			view.AtStart.PeerAddr, view.AtEnd.PeerAddr = "the client", "the client"
		}
		incoming, _ := metadata.FromIncomingContext(ctx)
		e.last.Store(&sighting{view, info.SendStats, info.ReceiveStats, incoming})
		return err
	}
}

// noise is too long for a message, even when it is compressed.
var noise = func() string {
	data := make([]byte, maxMessage+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return hex.EncodeToString(data)
}()

const etag = `"v1"`

// answer returns its request, unless the header X-Act or If-None-Match asks for something else.
func answer(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
	info, _ := connect.CallInfoForServerContext(ctx)
	act := info.RequestHeader().Get("X-Act")
	header, trailer := info.ResponseHeader(), info.ResponseTrailer()
	trailer.SetValues("X-Many", []string{"1", "2, 3"})
	trailer.Set("X-Token-Bin", connect.EncodeBinaryHeader([]byte{0, 0xff}))
	trailer.Set("X-Town", "Malmö")
	trailer.Set("Grpc-Status", "7")
	if act == "fail bare" {
		return connect.NewError(connect.CodeAborted, "there is no header")
	}
	header.SetValues("Set-Cookie", []string{"a=1; Expires=Wed, 21 Oct 2099 07:28:00 GMT", "b=2; HttpOnly"})
	header.Set("Etag", etag)
	header.Set("Cache-Control", "max-age=60")
	header.Set("Vary", "Cookie")
	header.Set("X-Place", "Zürich")
	header.Set("Content-Encoding", "forged")
	if act == "refuse" {
		return connect.NewError(connect.CodeUnauthenticated, "who is there?")
	}
	if act == "greet" {
		if err := stream.SendHeaders(); err != nil {
			return err
		}
		header.Set("X-Late", "only a unary call still sends this")
	}

	message, err := receiveAll(stream)
	if err != nil {
		trailer.Set("X-Unread", "true")
		return connect.NewError(connect.CodeFailedPrecondition, "the request was not read").WithCause(err)
	}
	switch {
	case info.RequestHeader().Get("If-None-Match") == etag:
		return connecthttp.NewNotModifiedError()
	case act == "fail":
		detail, _ := connectproto.NewErrorDetail(message)
		return connect.NewError(connect.CodeNotFound, "gone").WithDetail(detail)
	case act == "overflow":
		message.Text = noise
	}
	err = stream.Send(message)
	if spec.StreamType&connect.StreamTypeServer == 0 {
		return err
	}
	trailer.Set("X-After", "the message")
	if act == "fail late" {
		return connect.NewError(connect.CodeAborted, "halfway")
	}
	return err
}

func receiveAll(stream connect.ServerStream) (*echopb.Message, error) {
	message := new(echopb.Message)
	if err := stream.Receive(message); err != nil {
		return nil, err
	}
	if err := stream.Receive(new(echopb.Message)); !errors.Is(err, io.EOF) {
		return nil, errors.Join(err, errors.New("the request did not end"))
	}
	return message, nil
}
