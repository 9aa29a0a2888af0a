package clientdiff_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit"
)

var hello = &message{Text: "hello"}

// renamed is protobuf under another name.
type renamed string

func (c renamed) Name() string                     { return string(c) }
func (c renamed) String() string                   { return string(c) }
func (renamed) Marshal(m any) ([]byte, error)      { return proto.Marshal(m.(proto.Message)) }
func (renamed) Unmarshal(data []byte, m any) error { return proto.Unmarshal(data, m.(proto.Message)) }

func annotated(handle func(grpc.ServerStream) error) func(grpc.ServerStream) error {
	return func(s grpc.ServerStream) error {
		s.SetTrailer(metadata.Pairs("t", "1", "t-bin", "\x00\xff"))
		return errors.Join(s.SetHeader(metadata.Pairs("h", "1", "h", "2", "h-bin", "\xfe")), handle(s))
	}
}

func TestUnary(t *testing.T) {
	compareAll(t, map[string]func(*play){
		"sizes": func(p *play) {
			cc := p.ready(annotated(echo))
			for _, size := range []int{0, 1, 16 << 10, 1 << 20} {
				p.unary(p.ctx, cc, &message{Payload: make([]byte, size)})
			}
			p.unary(p.ctx, cc, (*message)(nil))
		},
		"an untyped nil request": func(p *play) { p.unary(p.ctx, p.ready(echo), nil) },
		"statuses": func(p *play) {
			cc := p.ready(func(s grpc.ServerStream) error {
				var request message
				p.must(s.RecvMsg(&request))
				swallow(s)
				s.SetTrailer(metadata.Pairs("t", "1"))
				st := status.New(codes.Code(request.GetCount()), request.GetText())
				if request.GetCount()%2 == 0 {
					st, _ = st.WithDetails(&errdetails.ErrorInfo{Reason: "even"})
				}
				if request.GetCount()%3 == 0 {
					p.must(s.SendHeader(metadata.Pairs("h", "1")))
				}
				return st.Err()
			})
			for code := range uint32(18) {
				p.unary(p.ctx, cc, &message{Count: code + 1, Text: "100% \tnaïve\r\n😈"})
			}
		},
		"an error after the reply": func(p *play) {
			p.unary(p.ctx, p.ready(func(s grpc.ServerStream) error {
				p.must(echo(s))
				return status.Error(codes.Aborted, "late")
			}), hello)
		},
		"metadata": func(p *play) {
			cc := p.ready(p.watched(echo), option{grpc.WithUserAgent("app/1"), godwit.WithUserAgent("app/1")})
			for _, md := range []metadata.MD{
				{"a": {"1", "2"}, "empty": {""}, "none": {}, "x-bin": {"\x00\xff", ""}, "comma": {"a, b"}},
				{"content-type": {"x"}, "user-agent": {"x"}, "te": {"x"}, "grpc-timeout": {"1n"}, ":path": {"/x"}, ":authority": {"x"}, "grpc-other": {"x"}},
				{"long": {strings.Repeat("v", 40_000)}},
				{"bad key": {"x"}},
				{"": {"x"}},
				{"k": {"bad\nvalue"}},
				{"k": {"é"}},
			} {
				p.unary(metadata.AppendToOutgoingContext(metadata.NewOutgoingContext(p.ctx, md), "A", "3"), cc, hello)
			}
		},
		"deadlines": func(p *play) {
			cc := p.ready(p.watched(echo))
			for _, left := range []time.Duration{time.Hour, 1000 * time.Hour, -time.Second} {
				ctx, cancel := context.WithTimeout(context.Background(), left)
				p.unary(ctx, cc, hello)
				cancel()
				p.unary(ctx, cc, hello)
			}
		},
		"size limits": func(p *play) {
			cc := p.ready(echo)
			big := &message{Payload: make([]byte, 1000)}
			for _, opts := range [][]grpc.CallOption{
				{grpc.MaxCallSendMsgSize(1002)},
				{grpc.MaxCallRecvMsgSize(1002)},
				{grpc.MaxCallSendMsgSize(1003), grpc.MaxCallRecvMsgSize(1003)},
				{grpc.MaxCallSendMsgSize(100), grpc.UseCompressor("gzip")},
				{grpc.MaxCallRecvMsgSize(100), grpc.UseCompressor("gzip")},
			} {
				p.note(show(cc.Invoke(p.ctx, method, big, new(message), opts...)))
			}
			p.note(show(p.ready(func(s grpc.ServerStream) error {
				return s.SendMsg(&message{Payload: make([]byte, 4<<20)})
			}).Invoke(p.ctx, method, hello, new(message))))
		},
		"encodings": func(p *play) {
			cc := p.ready(p.watched(echo))
			for _, opts := range [][]grpc.CallOption{
				{grpc.UseCompressor("gzip")},
				{grpc.UseCompressor("identity")},
				{grpc.UseCompressor("zip")},
				{experimental.AcceptCompressors("gzip")},
				{experimental.AcceptCompressors("zip")},
				{grpc.CallContentSubtype("Proto")},
				{grpc.CallContentSubtype("xml")},
				{grpc.ForceCodec(renamed("Proto"))},
				{grpc.ForceCodec(renamed("other")), grpc.CallContentSubtype("proto")},
				{grpc.CallCustomCodec(renamed("other"))}, //nolint:staticcheck // deprecated, and still in use
			} {
				p.unary(p.ctx, cc, hello, opts...)
			}
		},
		"wrong types": func(p *play) {
			cc := p.ready(echo)
			p.note(show(cc.Invoke(p.ctx, method, "text", new(message))))
			p.note(show(cc.Invoke(p.ctx, method, &message{Text: "\xff"}, new(message))))
			p.note(show(cc.Invoke(p.ctx, method, hello, new(string))))
			used := &message{Count: 7}
			p.note(show(cc.Invoke(p.ctx, method, hello, used)), brief(used))
		},
		"peer and OnFinish": func(p *play) {
			cc := p.ready(echo)
			for _, request := range []any{hello, "text"} {
				finish := func(name string) grpc.CallOption { return grpc.OnFinish(func(err error) { p.note(name, show(err)) }) }
				p.note(show(cc.Invoke(p.ctx, method, request, new(message), finish("first"), finish("second"))))
			}
			var server peer.Peer
			p.must(cc.Invoke(p.ctx, method, hello, new(message), grpc.Peer(&server)))
			p.note(server.Addr, server.LocalAddr.Network(), server.AuthInfo.AuthType())
		},
	})
}

func TestStreams(t *testing.T) {
	compareAll(t, map[string]func(*play){
		"ping-pong": func(p *play) {
			s := p.stream(p.ctx, p.ready(p.watched(annotated(echo))), true, true)
			for range 2 {
				var reply message
				p.note(show(s.SendMsg(hello)), show(s.RecvMsg(&reply)), brief(&reply))
			}
			server, _ := peer.FromContext(s.Context())
			p.note(server.Addr, s.Context().Err(), s.CloseSend(), s.CloseSend())
			p.drain(s)
			p.drain(s)
		},
		"no messages": func(p *play) {
			for _, handle := range []func(grpc.ServerStream) error{echo, annotated(echo)} {
				s := p.stream(p.ctx, p.ready(handle), true, true)
				p.note(s.CloseSend())
				p.drain(s)
			}
		},
		"the server speaks first": func(p *play) {
			s := p.stream(p.ctx, p.ready(func(s grpc.ServerStream) error {
				return errors.Join(s.SendHeader(metadata.Pairs("h", "1")), echo(s))
			}), true, true)
			header, err := s.Header()
			p.note(showMD(header), err, s.CloseSend())
			p.drain(s)
		},
		"upload": func(p *play) {
			var header, trailer metadata.MD
			s := p.stream(p.ctx, p.ready(annotated(func(s grpc.ServerStream) error {
				return s.SendMsg(&message{Count: swallow(s)})
			})), true, false, grpc.Header(&header), grpc.Trailer(&trailer))
			for range 5 {
				p.note(s.SendMsg(&message{Payload: make([]byte, 100_000)}))
			}
			p.note(s.CloseSend())
			p.drain(s)
			p.note(showMD(header), showMD(trailer))
		},
		"download that fails": func(p *play) {
			s := p.stream(p.ctx, p.ready(func(s grpc.ServerStream) error {
				swallow(s)
				p.must(errors.Join(s.SendMsg(hello), s.SendMsg(hello)))
				return status.Error(codes.DataLoss, "torn")
			}), false, true)
			p.note(s.SendMsg(hello), s.CloseSend())
			p.drain(s)
			p.drain(s)
		},
		"refused while sending": func(p *play) {
			s := p.stream(p.ctx, p.ready(func(grpc.ServerStream) error { return status.Error(codes.PermissionDenied, "no") }), true, true)
			err := s.SendMsg(hello)
			for err == nil {
				err = s.SendMsg(&message{Payload: make([]byte, 10_000)})
			}
			p.note(err == io.EOF) //nolint:errorlint // users compare it so
			p.drain(s)
		},
		"header of a refusal": func(p *play) {
			s := p.stream(p.ctx, p.ready(func(grpc.ServerStream) error { return status.Error(codes.PermissionDenied, "no") }), true, true)
			header, err := s.Header()
			p.note(header == nil, err)
			p.drain(s)
		},
		"misuse": func(p *play) {
			cc := p.ready(func(s grpc.ServerStream) error { <-s.Context().Done(); return nil })
			for _, misuse := range []func(grpc.ClientStream) error{
				func(s grpc.ClientStream) error { p.must(s.CloseSend()); return s.SendMsg(hello) },
				func(s grpc.ClientStream) error { return s.SendMsg("text") },
				func(s grpc.ClientStream) error { return s.SendMsg(&message{Payload: make([]byte, 100)}) },
			} {
				s := p.stream(p.ctx, cc, true, true, grpc.MaxCallSendMsgSize(50))
				p.note(show(misuse(s)))
				p.drain(s)
			}
		},
		"cancelled": func(p *play) {
			ctx, cancel := context.WithCancel(p.ctx)
			defer cancel()
			finished := make(chan error, 1)
			s := p.stream(ctx, p.ready(annotated(echo)), true, true, grpc.OnFinish(func(err error) { finished <- err }))
			p.must(errors.Join(s.SendMsg(hello), s.RecvMsg(new(message))))
			cancel()
			p.note(show(<-finished), s.SendMsg(hello), s.CloseSend())
			p.drain(s)
			_, err := p.ready(echo).NewStream(ctx, new(grpc.StreamDesc), method)
			p.note(show(err))
		},
		"expired": func(p *play) {
			over := make(chan struct{})
			defer close(over)
			cc := p.ready(func(grpc.ServerStream) error { <-over; return nil })
			ctx, cancel := context.WithTimeout(p.ctx, 20*time.Millisecond)
			defer cancel()
			s, err := cc.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
			if err == nil {
				err = s.RecvMsg(new(message))
			}
			p.note(status.Code(err)) // the words depend on whose timer fires first
		},
	})
}
