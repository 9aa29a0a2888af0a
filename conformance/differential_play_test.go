package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/demo/echopb"
)

// A play is one performance of a scenario on a stack, and its transcript.
type play struct {
	t        *testing.T
	scenario scenario
	stack    stack
	conn     client
	// cue lets one side of a scenario wait for the other.
	cue chan struct{}

	calls, conns atomic.Int32 // begun and not ended, by the stats handler's account

	mu    sync.Mutex
	lines map[string][]string // by witness; the order between witnesses is chance
}

// perform returns what the client, handlers, interceptors and stats handler saw.
func perform(t *testing.T, s scenario, on stack) string {
	t.Helper()
	p := &play{t: t, scenario: s, stack: on, cue: make(chan struct{}), lines: map[string][]string{}}
	server := on.newServer(p)
	p.register(server)
	address := serve(t, server)
	p.conn = on.dial(t, address, plaintext)
	s.client(testContext(t), p)
	eventually(t, "every call to end", func() bool { return p.calls.Load() == 0 })
	_ = p.conn.Close()
	server.GracefulStop()
	eventually(t, "every connection to end", func() bool { return p.conns.Load() == 0 })

	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.lines["client"]) == 0 || len(p.lines["connection"]) == 0 {
		t.Fatalf("the scenario observed nothing: %v", p.lines)
	}
	var transcript []string
	for _, witness := range slices.Sorted(maps.Keys(p.lines)) {
		for _, line := range p.lines[witness] {
			if line = witness + ": " + line; s.unstable == "" || !regexp.MustCompile(s.unstable).MatchString(line) {
				transcript = append(transcript, line)
			}
		}
	}
	return strings.ReplaceAll(strings.Join(transcript, "\n"), address, "ADDRESS")
}

func (p *play) log(witness string, values ...any) {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = show(value)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lines[witness] = append(p.lines[witness], strings.Join(words, " "))
}

func (p *play) await() {
	select {
	case <-p.cue:
	case <-testContext(p.t).Done():
		p.t.Error("the cue never came")
	}
}

// protobufSpace is the spacing that protobuf varies between binaries on purpose.
var protobufSpace = strings.NewReplacer("\u00a0", " ")

func show(value any) string {
	switch v := value.(type) {
	case *echopb.Message:
		return fmt.Sprintf("{%q %d, %d bytes %x}", v.GetText(), v.GetCount(), len(v.GetPayload()), crc32.ChecksumIEEE(v.GetPayload()))
	case *grpc.PreparedMsg:
		return "a prepared message"
	case metadata.MD:
		v = v.Copy()
		if len(v["user-agent"]) == 1 { // names the client, which is not under test
			v["user-agent"] = []string{"AGENT"}
		}
		return fmt.Sprintf("%q", map[string][]string(v))
	case error:
		st, ok := status.FromError(v)
		if !ok {
			return fmt.Sprintf("error(%v)", v)
		}
		text := fmt.Sprintf("%v(%q)", st.Code(), protobufSpace.Replace(st.Message()))
		for _, detail := range st.Proto().GetDetails() {
			text += fmt.Sprintf("+%s:%x", detail.GetTypeUrl(), detail.GetValue())
		}
		return text
	}
	return fmt.Sprint(value)
}

// describe shows all that a server's context says about its call.
func describe(ctx context.Context) string {
	method, _ := grpc.Method(ctx)
	md, _ := metadata.FromIncomingContext(ctx)
	_, hasDeadline := ctx.Deadline()
	_, hasOutgoing := metadata.FromOutgoingContext(ctx)
	from, _ := peer.FromContext(ctx)
	return fmt.Sprintf("%s %s deadline=%t outgoing=%t peer=%s->%v auth=%T tags=%v,%v", method, show(md), hasDeadline, hasOutgoing,
		from.Addr.Network(), from.LocalAddr, from.AuthInfo, ctx.Value(connTag{}), ctx.Value(callTag{}))
}

// register serves Echo's methods with the scenario's handlers.
func (p *play) register(s server) {
	desc := echopb.Echo_ServiceDesc
	desc.Streams = slices.Clone(desc.Streams)
	for i := range desc.Streams {
		desc.Streams[i].Handler = p.handleStream
	}
	s.RegisterService(&desc, playedEcho{p: p})
	info := s.GetServiceInfo()[desc.ServiceName]
	slices.SortFunc(info.Methods, func(a, b grpc.MethodInfo) int { return strings.Compare(a.Name, b.Name) })
	p.log("server", info)
}

type playedEcho struct {
	echopb.UnimplementedEchoServer
	p *play
}

func (e playedEcho) Unary(ctx context.Context, request *echopb.Message) (*echopb.Message, error) {
	e.p.log("handler", describe(ctx), request)
	if e.p.scenario.unary == nil {
		return request, nil
	}
	return e.p.scenario.unary(ctx, e.p, request)
}

func (p *play) handleStream(_ any, stream grpc.ServerStream) error {
	p.log("handler", describe(stream.Context()))
	if p.scenario.stream != nil {
		return p.scenario.stream(p, stream)
	}
	for {
		request := new(echopb.Message)
		err := stream.RecvMsg(request)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = stream.SendMsg(request)
		}
		if err != nil {
			return err
		}
	}
}

func (p *play) interceptUnary(name string) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		p.log("interceptor", name, info.FullMethod, fmt.Sprintf("%T", info.Server), request)
		reply, err := next(ctx, request)
		p.log("interceptor", name, "returns", reply, err)
		return reply, err
	}
}

func (p *play) interceptStream(name string) grpc.StreamServerInterceptor {
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
		p.log("interceptor", name, *info, fmt.Sprintf("%T", service))
		if name == "third" {
			stream = recordedStream{stream, p}
		}
		err := next(service, stream)
		p.log("interceptor", name, "returns", err)
		return err
	}
}

type recordedStream struct {
	grpc.ServerStream
	p *play
}

func (s recordedStream) RecvMsg(message any) error {
	err := s.ServerStream.RecvMsg(message)
	s.p.log("interceptor", "RecvMsg", message, err)
	return err
}

func (s recordedStream) SendMsg(message any) error {
	err := s.ServerStream.SendMsg(message)
	s.p.log("interceptor", "SendMsg", message, err)
	return err
}

type (
	connTag       struct{}
	callTag       struct{}
	statsRecorder struct{ p *play }
)

func (r statsRecorder) TagConn(ctx context.Context, info *stats.ConnTagInfo) context.Context {
	r.p.conns.Add(1)
	r.p.log("connection", "TagConn", info.LocalAddr, info.RemoteAddr.Network())
	return context.WithValue(ctx, connTag{}, "connection")
}

func (r statsRecorder) HandleConn(ctx context.Context, event stats.ConnStats) {
	r.p.log("connection", fmt.Sprintf("%T", event), event.IsClient(), ctx.Value(connTag{}))
	if _, ok := event.(*stats.ConnEnd); ok {
		r.p.conns.Add(-1)
	}
}

func (r statsRecorder) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	md, _ := metadata.FromIncomingContext(ctx)
	r.p.log("stats", "TagRPC", info.FullMethodName, info.FailFast, ctx.Value(connTag{}), md)
	return context.WithValue(ctx, callTag{}, "call")
}

func (r statsRecorder) HandleRPC(ctx context.Context, event stats.RPCStats) {
	log := func(values ...any) {
		r.p.log("stats", append([]any{fmt.Sprintf("%T", event), event.IsClient(), ctx.Value(callTag{})}, values...)...)
	}
	switch e := event.(type) {
	case *stats.InHeader:
		log(e.FullMethod, e.Compression, e.LocalAddr, e.RemoteAddr.Network(), e.Header, e.WireLength > 0)
	case *stats.Begin:
		r.p.calls.Add(1)
		log(e.IsClientStream, e.IsServerStream, e.BeginTime.IsZero())
	case *stats.InPayload:
		log(e.Payload, e.Length, e.CompressedLength, e.WireLength, e.RecvTime.IsZero())
	case *stats.OutHeader:
		log(e.Compression, e.Header)
	case *stats.OutPayload:
		log(e.Payload, e.Length, e.CompressedLength, e.WireLength, e.SentTime.IsZero())
	case *stats.OutTrailer:
		log(e.Trailer)
	case *stats.End:
		log(e.Error, e.BeginTime.IsZero(), e.EndTime.Before(e.BeginTime))
		r.p.calls.Add(-1)
	default:
		log()
	}
}

// invoke makes a unary call and logs its outcome.
func (p *play) invoke(ctx context.Context, method string, request any, options ...grpc.CallOption) {
	var header, trailer metadata.MD
	reply := new(echopb.Message)
	err := p.conn.Invoke(ctx, method, request, reply, append(options, grpc.Header(&header), grpc.Trailer(&trailer))...)
	p.log("client", reply, err, header, trailer)
}

// open starts a call on which the client may send and receive any number of messages.
func (p *play) open(ctx context.Context, method string, options ...grpc.CallOption) grpc.ClientStream {
	stream, err := p.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method, options...)
	if err != nil {
		p.t.Fatal(err)
	}
	return stream
}

// send ignores io.EOF, which depends on whether the server's answer has yet arrived.
func (p *play) send(stream grpc.ClientStream, requests ...*echopb.Message) {
	for _, request := range requests {
		if err := stream.SendMsg(request); err != nil && !errors.Is(err, io.EOF) {
			p.log("client", "SendMsg", err)
		}
	}
}

func (p *play) receive(stream grpc.ClientStream) bool {
	reply := new(echopb.Message)
	err := stream.RecvMsg(reply)
	p.log("client", "RecvMsg", reply, err)
	return err == nil
}

// drain logs the rest of a call.
func (p *play) drain(stream grpc.ClientStream) {
	for p.receive(stream) {
		continue
	}
	header, err := stream.Header()
	p.log("client", header, err, stream.Trailer())
}

// converse sends the requests, closes, and logs all that comes back.
func (p *play) converse(ctx context.Context, method string, requests []*echopb.Message, options ...grpc.CallOption) {
	stream := p.open(ctx, method, options...)
	p.send(stream, requests...)
	p.log("client", "CloseSend", stream.CloseSend())
	p.drain(stream)
}
